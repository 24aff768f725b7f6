# <space>.patches: requested patches. Those with one key keep their order.
defaults:
  retention.ms: "604800000" # 7 days
required:
  cleanup.policy: delete # compaction would drop patches that share a key
