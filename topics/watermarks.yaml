# <space>.watermarks: each consumer's progress for 7 days, and then its newest.
defaults:
  min.compaction.lag.ms: "604800000" # 7 days
required:
  cleanup.policy: compact
