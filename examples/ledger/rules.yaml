# Transfers among accounts. Money only moves, so the bank's total is 0 at every moment.
rules:
  - rollup: credits
    for: account
    from: transfer
    by: self.to
    fields: {amount: sum(self.amount)}

  - rollup: debits
    for: account
    from: transfer
    by: self.from
    fields: {amount: sum(self.amount)}

  - calculate: balance
    for: account
    fields: {amount: self.credits.amount - self.debits.amount}

  - rollup: books
    for: bank
    from: account
    by: self.bank
    fields: {total: sum(self.balance.amount), volume: sum(self.credits.amount)}

  - context: overdrawn
    for: account
    when: self.balance.amount < -self.?limit.orValue(0)
