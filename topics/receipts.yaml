# <space>.receipts: outcomes, by request id.
defaults:
  cleanup.policy: delete
  retention.ms: "604800000" # 7 days
