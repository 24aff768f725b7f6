//! Marks the readers of what changed as stale.
//!
//! A row's own cells and its inline readers are marked at once. Its pages become a fan-out: one task in the backlog,
//! and a stamp by which a reader that is needed sooner can tell that it is stale.

use super::Space;
use super::backlog::Task;
use super::catalog::{NodeId, Standing};
use super::link;
use super::paths::{PathId, Paths};
use super::row::{Arena, Phase, Read, Row, Slot};
use crate::model::Id;
use crate::store::StoreError;
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// When a cell is settled: by its node's rank, and then by its height.
pub type Turn = (u32, u32);

/// The height at which a cell that has never been evaluated waits. Whatever read its absence goes first, so by its
/// turn every other cell of its rank can be trusted.
const NEW_HEIGHT: u32 = u32::MAX;

/// The stale cells that this step has still to settle.
#[derive(Default)]
pub struct Queue {
    turns: BTreeMap<Turn, Vec<(Slot, NodeId)>>,
}

impl Queue {
    /// The cells of the earliest turn, unless that is past `rank`.
    pub fn pop(&mut self, rank: u32) -> Option<(Turn, Vec<(Slot, NodeId)>)> {
        Some(self.turns.first_entry().filter(|first| first.key().0 <= rank)?.remove_entry())
    }

    /// Takes every cell, in no order.
    pub fn take(&mut self) -> impl Iterator<Item = (Slot, NodeId)> + use<> {
        std::mem::take(&mut self.turns).into_values().flatten()
    }
}

impl Space {
    /// Marks whatever read a path of this row for which `has_moved` holds.
    #[inline]
    pub(super) fn touch(
        &mut self,
        slot: Slot,
        has_moved: impl Fn(PathId, &Paths, &Arena, &Row) -> bool,
    ) -> Result<(), StoreError> {
        let moved = |space: &Self, path| has_moved(path, &space.paths, &space.rows.arena, &space.rows[slot]);
        for at in 0..self.rows[slot].cells.len() {
            let cell = &self.rows[slot].cells[at];
            let is_open = !cell.is_stale && cell.phase != Phase::Settled;
            if is_open
                && Read::all(&self.rows.arena[cell.reads]).any(|read| read.target.is_none() && moved(self, read.path))
            {
                self.mark(slot, cell.output.node);
            }
        }
        for at in 0..self.rows[slot].readers.len() {
            if moved(self, self.rows[slot].readers[at].path) {
                self.tell_readers(slot, at)?;
            }
        }
        Ok(())
    }

    fn tell_readers(&mut self, slot: Slot, at: usize) -> Result<(), StoreError> {
        let readers = self.rows[slot].readers[at];
        if self.catalog.entry(readers.node).standing != Standing::InForce {
            return Ok(());
        }
        let inline: SmallVec<[Id; 2]> = link::ids(&self.rows.arena[readers.inline]).map(Id::trusted).collect();
        for id in &inline {
            let reader = self.load(id.as_str())?;
            self.mark(reader, readers.node);
        }
        if readers.pages > 0 {
            let row = &mut self.rows[slot];
            (row.readers[at].untold_pages, row.readers[at].moved_tx) = (readers.pages, self.head.tx);
            row.is_modified = true;
            if readers.untold_pages == 0 {
                let task = Task::FanOut { target: row.id.clone(), path: readers.path, rest: None };
                self.backlog.push(readers.node, task, &self.catalog);
            }
        }
        Ok(())
    }

    /// Marks a cell as stale, unless this step has settled it: then it has already seen all that is true at the head.
    #[inline]
    pub(super) fn mark(&mut self, slot: Slot, node: NodeId) {
        if let Some(cell) = self.rows[slot].cells.iter_mut().find(|cell| cell.output.node == node)
            && cell.phase != Phase::Settled
            && !std::mem::replace(&mut cell.is_stale, true)
        {
            self.enqueue(slot, node);
        }
    }

    /// Gives a stale cell its turn.
    #[inline]
    pub(super) fn enqueue(&mut self, slot: Slot, node: NodeId) {
        if let Some(cell) = self.rows[slot].cells.iter().find(|cell| cell.output.node == node && cell.is_stale) {
            let height = if cell.evaluated_tx == 0 { NEW_HEIGHT } else { cell.height };
            self.queue.turns.entry((self.catalog.entry(node).rank, height)).or_default().push((slot, node));
        }
    }
}
