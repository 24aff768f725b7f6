//! Fetches rows shortly before they are needed. Nothing here changes a result.
//!
//! A step's rows are far more than the processor's cache holds, and one fetched on demand stalls the thread several
//! times over. Fetched in groups, their waits overlap.

use super::row::Slot;
use super::{Space, link};
use crate::model::prefetch;
use crate::store::{StoreError, key};
use smallvec::SmallVec;

/// How many rows are fetched together.
pub const GROUP: usize = 32;

impl Space {
    /// Loads the rows that the next transactions are likely to write, and fetches those that read them.
    pub fn expect(&mut self, ids: &[&str]) -> Result<(), StoreError> {
        let bytes_limit = self.rows.bytes() + self.options.step_bytes / 16;
        for group in ids.chunks(GROUP) {
            self.cache.warm(key::ROW, group.iter().copied());
            let first = self.rows.count();
            for id in group {
                if self.rows.bytes() >= bytes_limit {
                    return Ok(());
                }
                self.load(id)?;
            }
            let readers = (first..self.rows.count()).flat_map(|slot| &self.rows[slot].readers);
            self.cache.warm(key::ROW, readers.flat_map(|readers| link::ids(&self.rows.arena[readers.inline])));
        }
        Ok(())
    }

    /// Fetches rows of this step that it is coming back to.
    #[inline]
    pub(super) fn revisit(&self, slots: impl Iterator<Item = Slot>) {
        let rows: SmallVec<[_; GROUP]> = slots.map(|slot| &self.rows[slot]).collect();
        rows.iter().for_each(|&row| prefetch(std::slice::from_ref(row)));
        rows.iter().for_each(|row| prefetch(&row.cells));
        for row in rows {
            let cells = row.cells.iter().flat_map(|cell| [cell.output.value, cell.reads]);
            for span in cells.chain([row.facts]) {
                prefetch(self.rows.arena.0.as_bytes().get(span.start..span.end).unwrap_or_default());
            }
        }
    }
}
