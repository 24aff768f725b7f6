//! Keeps the sets that rules read: the indexes behind `find` and `members`, and the tallies of rollups.
//!
//! Each contributor has a cell that holds its own part. When that changes, the old part is taken out of the set and
//! the new one put in, so the cost does not grow with the set. An index's readers hang on a stub row for each key.

use super::Space;
use super::catalog::NodeId;
use super::evaluate::write_stop;
use super::refresh::Halt;
use super::row::{Output, Slot, Span, Tally, is_own_failure, read_failure};
use crate::model::{Id, Name, digest, json, number, packed};
use crate::rules::{Column, Failure, Kind, Share, Total, Value};
use crate::store::{StoreError, key};
use std::borrow::Cow;
use std::fmt::Write;

/// The column of a tally that counts the contributors that failed.
const FAILURES: u32 = u32::MAX;
/// The longest index key that is stored as it is.
const KEY_BYTES: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    In,
    Out,
}

/// Packs a share: its targets, and then its failure or, after an empty text, its values as JSON.
pub fn write_share(out: &mut String, share: &Share, entity: &Id, rule: Name) {
    if share.targets.is_empty() {
        return;
    }
    packed::put_number(out, share.targets.len() as u64);
    share.targets.iter().for_each(|target| packed::put_text(out, target.as_str()));
    match &share.values {
        Err(stop) => {
            let mut failure = String::new();
            write_stop(&mut failure, stop, entity, rule);
            packed::put_text(out, &failure);
        }
        Ok(values) => {
            packed::put_text(out, "");
            out.push('[');
            for value in values {
                json::separate(out);
                match value {
                    Value::Null => out.push_str("null"),
                    Value::Number(value) => number::write(out, *value),
                    Value::Text(text) => json::write_text(out, text),
                    _ => out.push_str("true"),
                }
            }
            out.push(']');
        }
    }
}

fn short(key: &str) -> Cow<'_, str> {
    if key.len() <= KEY_BYTES {
        key.into()
    } else {
        [&key[..key.floor_char_boundary(KEY_BYTES)], &digest(key.as_bytes())].concat().into()
    }
}

/// A key that sorts first for the least value, or for the greatest, and then by contributor.
fn candidate(value: &str, column: Column, contributor: &Id) -> String {
    // Text ends in a zero that sorts before any of its bytes, which are each written as one more than they are.
    let digits: Vec<u16> = match json::as_text(value) {
        Some(text) => [1].into_iter().chain(text.bytes().map(|byte| u16::from(byte) + 1)).chain([0]).collect(),
        None => {
            [0].into_iter().chain(number::sortable(number::parse(value).unwrap_or_default()).map(u16::from)).collect()
        }
    };
    let mut key = String::new();
    for digit in digits {
        let _ = write!(key, "{:02x}", if column == Column::Max { 0xff - digit } else { digit });
    }
    key + contributor.as_str()
}

impl Space {
    /// Halts unless all the work that could move what `feeder` gathers has been done.
    pub(super) fn await_set(&self, feeder: NodeId) -> Result<(), Halt> {
        if self.backlog.may_move(feeder) { Err(Halt::Blocked) } else { Ok(()) }
    }

    /// The id of the stub row for one key of a set or, with no key, for the failures that spoil all of it.
    ///
    /// It holds the set's name and not its node, so that readers stay attached when the definition changes.
    pub(super) fn set_id(&self, feeder: NodeId, key: Option<&str>) -> String {
        let mut id = String::from(if key.is_some() { "\u{1}" } else { "\u{2}" });
        packed::put_number(&mut id, self.catalog.entry(feeder).path.into());
        id + &short(key.unwrap_or_default())
    }

    /// Replaces an entity's part in a set. Nodes that feed no set have none.
    pub(super) fn feed(&mut self, slot: Slot, old: Output, new: Output) -> Result<(), StoreError> {
        let (node, definition) = (new.node, self.catalog.definition(new.node));
        if !definition.feeds_a_set() {
            return Ok(());
        }
        let (id, is_index) = (self.rows[slot].id.clone(), matches!(definition.kind, Kind::Index { .. }));
        for (output, other, side) in [(old, new, Side::Out), (new, old, Side::In)] {
            // After reading a failed rule there is no telling where the entity belongs, so every reader fails.
            if self.rows.arena.get(output.failure).is_some_and(|failure| !is_own_failure(failure)) {
                let all = self.load(&self.set_id(node, None))?;
                self.count_failure(all, node, &id, output.failure, side);
                self.touch_set(all, node)?;
            }
            if is_index {
                self.index(node, &id, output.value, other.value, side)?;
            } else if !output.value.is_empty() {
                self.share(node, &id, output.value, side)?;
            }
        }
        Ok(())
    }

    fn touch_set(&mut self, slot: Slot, feeder: NodeId) -> Result<(), StoreError> {
        let set = self.catalog.entry(feeder).path;
        self.touch(slot, |path, _, _, _| path == set)
    }

    /// Puts an entity under, or takes it from, each of `keys` that is not also in `others`.
    fn index(&mut self, node: NodeId, id: &Id, keys: Span, others: Span, side: Side) -> Result<(), StoreError> {
        let texts = |span| json::elements(&self.rows.arena[span]).filter_map(json::as_text);
        let others: hashbrown::HashSet<_> = texts(others).collect();
        let keys: Vec<String> = texts(keys).filter(|key| !others.contains(key)).map(Cow::into_owned).collect();
        drop(others);
        for key in keys {
            let entry = key::members(node, &short(&key)) + id.as_str();
            self.cache.put_ordered(&entry, if side == Side::In { "1" } else { "" });
            let set = self.load(&self.set_id(node, Some(&key)))?;
            self.touch_set(set, node)?;
        }
        Ok(())
    }

    pub(super) fn members(&self, node: NodeId, key: &str) -> Result<Vec<Id>, StoreError> {
        let members = self.cache.scan(&key::members(node, &short(key)), "", usize::MAX)?;
        Ok(members.iter().map(|(id, _)| Id::trusted(id)).collect())
    }

    fn share(&mut self, node: NodeId, id: &Id, share: Span, side: Side) -> Result<(), StoreError> {
        let mut text = std::mem::take(&mut self.scratch);
        text.clear();
        text.push_str(&self.rows.arena[share]);
        let mut targets = packed::Reader::new(&text);
        let count = targets.number().unwrap_or_default();
        let mut rest = targets.clone();
        let failure = (0..=count).filter_map(|_| rest.text()).last().unwrap_or_default();
        let (failure, values) = (self.rows.arena.push(failure), &text[rest.position()..]);
        for target in (0..count).filter_map(|_| targets.text()) {
            let slot = self.load(target)?;
            if !failure.is_empty() {
                self.count_failure(slot, node, id, failure, side);
            }
            for (column, value) in (0..).zip(json::elements(values)).filter(|(_, value)| *value != "null") {
                self.count_value(slot, node, column, id, value, side);
            }
            self.touch_set(slot, node)?;
        }
        self.scratch = text;
        Ok(())
    }

    fn columns(&self, node: NodeId) -> &[Column] {
        if let Kind::Share { columns, .. } = &self.catalog.definition(node).kind { columns } else { &[] }
    }

    fn count_value(&mut self, slot: Slot, node: NodeId, column: u32, id: &Id, value: &str, side: Side) {
        let at = self.tally(slot, node, column);
        match self.columns(node).get(column as usize) {
            Some(Column::Sum) => {
                let term = number::parse(value).unwrap_or_default();
                self.rows[slot].tallies[at].sum.add(if side == Side::In { term } else { -term });
            }
            Some(&kind @ (Column::Min | Column::Max)) => {
                let (candidate, tally) = (candidate(value, kind, id), self.rows[slot].tallies[at]);
                let key = key::extremes(node, column, self.rows[slot].id.as_str()) + &candidate;
                self.cache.put_ordered(&key, if side == Side::In { value } else { "" });
                if tally.count == 0 || *candidate < self.rows.arena[tally.floor] {
                    self.rows[slot].tallies[at].floor = self.rows.arena.push(&candidate);
                }
            }
            Some(Column::Count) | None => {}
        }
        self.count(slot, at, side);
    }

    fn count_failure(&mut self, slot: Slot, node: NodeId, id: &Id, failure: Span, side: Side) {
        let key = key::failures(node, self.rows[slot].id.as_str()) + id.as_str();
        self.cache.put_ordered(&key, if side == Side::In { &self.rows.arena[failure] } else { "" });
        let at = self.tally(slot, node, FAILURES);
        self.count(slot, at, side);
    }

    #[inline]
    fn find_tally(&self, slot: Slot, node: NodeId, column: u32) -> Option<usize> {
        self.rows[slot].tallies.iter().position(|tally| (tally.node, tally.column) == (node, column))
    }

    /// The place of a tally among its row's, which is made if need be.
    #[inline]
    fn tally(&mut self, slot: Slot, node: NodeId, column: u32) -> usize {
        self.find_tally(slot, node, column).unwrap_or_else(|| {
            self.rows[slot].tallies.push(Tally { node, column, ..Tally::default() });
            self.rows[slot].tallies.len() - 1
        })
    }

    #[inline]
    fn count(&mut self, slot: Slot, at: usize, side: Side) {
        let row = &mut self.rows[slot];
        row.is_modified = true;
        row.tallies[at].count = row.tallies[at].count.saturating_add_signed(if side == Side::In { 1 } else { -1 });
        if row.tallies[at].count == 0 {
            row.tallies.swap_remove(at);
        }
    }

    /// The failure of the least contributor that failed what `node` gathers in a row.
    pub(super) fn first_failure(&self, slot: Slot, node: NodeId) -> Result<Option<Failure>, StoreError> {
        if self.find_tally(slot, node, FAILURES).is_none() {
            return Ok(None);
        }
        let first = self.cache.scan(&key::failures(node, self.rows[slot].id.as_str()), "", 1)?;
        Ok(first.first().map(|(_, failure)| read_failure(failure)))
    }

    pub(super) fn totals(&mut self, slot: Slot, node: NodeId) -> Result<Vec<Total>, StoreError> {
        (0..self.columns(node).len() as u32).map(|column| self.total(slot, node, column)).collect()
    }

    fn total(&mut self, slot: Slot, node: NodeId, column: u32) -> Result<Total, StoreError> {
        let Some(at) = self.find_tally(slot, node, column) else { return Ok(Total::default()) };
        let Tally { count, sum, floor, .. } = self.rows[slot].tallies[at];
        let mut extreme = None;
        if let Some(floor) = self.rows.arena.get(floor) {
            let prefix = key::extremes(node, column, self.rows[slot].id.as_str());
            let (candidate, value) =
                self.cache.scan(&prefix, floor, 1)?.pop().ok_or_else(|| StoreError::damaged(&prefix))?;
            self.rows[slot].tallies[at].floor = self.rows.arena.push(&candidate);
            extreme = Value::from_json(&value).ok();
        }
        Ok(Total { count, sum, extreme })
    }
}
