# Who may read a document, where groups hold groups and folders hold folders.
rules:
  - context: suspended
    for: user
    when: reached(self.?suspendedFrom.orValue('9999-01-01T00:00:00Z'))

  # Every group that a user is in, however deep. Groups may form a loop.
  - calculate: access
    for: user
    fields:
      groups: "inContext(self, 'suspended') ? [] : reachable(self, 'groups')"

  # A folder is shared with its own groups and with those of the folders above it.
  - calculate: sharing
    for: folder
    fields:
      groups: (self.?sharedWith.orValue([]) + self.?parent.?sharing.?groups.orValue([])).distinct()

  # If a user's `suspended` fails, so does this: a failure never grants access.
  - calculate: readers
    for: document
    fields:
      users: >
        self.folder.sharing.groups
          .map(group, find('user', 'access.groups', group)).flatten()
          .map(user, key(user)).distinct().sort()

  # One record a document and reader, keyed document/plan@ada, for a gateway to look up.
  - project: grants
    for: document
    each: self.readers.users
    fields: {user: item, title: self.title}
