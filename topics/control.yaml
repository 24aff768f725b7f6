# <space>.control: rules and clock ticks, apart from patches so that ACLs can guard them.
defaults:
  retention.ms: "604800000" # 7 days
required:
  cleanup.policy: delete
