# <space>.projection.<name>: each entity's newest record, and a tombstone when it leaves.
defaults:
  delete.retention.ms: "604800000" # 7 days
required:
  cleanup.policy: compact
