# A bill of materials. A usage says that an assembly takes some quantity of a part, which may be an assembly itself.
rules:
  - rollup: materials
    for: part
    from: usage
    by: self.assembly
    fields:
      cost: sum(self.quantity * self.part.total.cost)
      days: max(self.part.total.days)

  # A part's own cost and lead time, on top of those of its materials.
  - calculate: total
    for: part
    fields:
      cost: self.cost + self.materials.cost
      days: self.days + self.materials.?days.orValue(0)

  - calculate: usedIn
    for: part
    fields:
      assemblies: find('usage', 'part', self).map(usage, key(usage.assembly))
