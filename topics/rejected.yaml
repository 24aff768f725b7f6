# <space>.rejected: the original bytes of each rejected record, with the reason in headers.
defaults:
  retention.ms: "2592000000" # 30 days
required:
  cleanup.policy: delete # a compacted topic refuses a record that has no key
