# <space>.changelog: committed differences, one record a transaction, for ever.
defaults:
  # With these two the broker refuses a host whose clock is ahead, before it can move committedAt.
  message.timestamp.type: CreateTime
  message.timestamp.after.max.ms: "60000"
required:
  cleanup.policy: delete
  retention.ms: "-1"
  retention.bytes: "-1"
