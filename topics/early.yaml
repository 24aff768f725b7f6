# <space>.early: an event for each entity that a transaction wrote.
defaults:
  cleanup.policy: delete
  retention.ms: "604800000" # 7 days
