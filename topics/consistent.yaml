# <space>.consistent: every settled event for 7 days, and then each entity's newest.
defaults:
  min.compaction.lag.ms: "604800000" # 7 days
required:
  cleanup.policy: compact # a new reader must get every entity
