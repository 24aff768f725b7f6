//! A committed transaction, as the committer hands it on in memory.

use super::Id;
use jiff::Timestamp;
use std::ops::Range;

/// A transaction and its `committedAt`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub tx: u64,
    /// In whole milliseconds, and not before 1970.
    pub at: Timestamp,
}

impl Head {
    /// `at` as records spell it.
    pub fn at_text(self) -> String {
        format!("{:.3}", self.at)
    }

    pub fn at_ms(self) -> u64 {
        self.at.as_millisecond().unsigned_abs()
    }
}

/// The real differences that one patch made. Its buffers are used again for the next.
#[derive(Default)]
pub struct Transaction {
    pub head: Head,
    /// `head.at` as records spell it.
    pub at_text: String,
    pub writes: Vec<Write>,
    /// Packed [`super::fields`] for each write: what changed, with `null` for a retraction.
    pub changes: String,
    /// Packed [`super::fields`] for each write: all that the entity now has.
    pub facts: String,
    /// Each write's changes as the changelog and early events spell them.
    pub json: String,
}

/// One entity's part in a transaction. If it is left with no facts, it is deleted.
pub struct Write {
    pub id: Id,
    pub changes: Range<usize>,
    pub facts: Range<usize>,
    pub json: Range<usize>,
}

impl Transaction {
    /// Starts the transaction after `head`, at `now` unless that is earlier.
    pub fn begin(&mut self, head: Head, now: Timestamp) {
        let at = Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now).max(head.at);
        let last = std::mem::replace(&mut self.head, Head { tx: head.tx + 1, at });
        if at != last.at || self.at_text.is_empty() {
            self.at_text = self.head.at_text();
        }
        self.writes.clear();
        self.changes.clear();
        self.facts.clear();
        self.json.clear();
    }

    /// Adds a write whose changes and facts have been appended from these places on.
    pub fn add_write(&mut self, id: Id, changes_start: usize, facts_start: usize) {
        let (changes, facts, start) =
            (changes_start..self.changes.len(), facts_start..self.facts.len(), self.json.len());
        if facts.is_empty() {
            self.json.push_str("null");
        } else {
            super::fields::write_json(&mut self.json, &self.changes[changes.clone()]);
        }
        self.writes.push(Write { id, changes, facts, json: start..self.json.len() });
    }

    pub fn changes_json(&self, write: &Write) -> &str {
        &self.json[write.json.clone()]
    }
}
