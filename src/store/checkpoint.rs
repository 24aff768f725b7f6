//! What the cache has changed since it last wrote to the store.

use super::{Store, StoreError};

/// Every state change up to the end of one step that the store does not have yet.
pub struct Checkpoint {}

impl Checkpoint {
    /// Writes the changes, and lets the cache forget them. Call it only once the step has committed, and for each
    /// checkpoint in turn. It is slow, so a worker calls it off the engine's thread.
    pub fn write(self, _store: &dyn Store) -> Result<(), StoreError> {
        todo!()
    }
}
