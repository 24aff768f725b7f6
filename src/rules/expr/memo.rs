//! The answers that a long evaluation has had from the view.
//!
//! The view finds a field by passing those before it, so a loop that reads a wide entity would take time that no step
//! pays for. That cannot be charged: a rule would then fail over fields that it never read.

use super::budget::{Budget, VALUE_BYTES, owned_bytes};
use crate::model::{Id, Name, limits};
use crate::rules::{Found, Map, Stop, Value, View};
use hashbrown::HashMap;
use smallvec::SmallVec;

/// Past this, it starts again.
const HELD_BYTES: usize = 32 << 20;
const ENTRY_BYTES: usize = 4 * VALUE_BYTES;

#[derive(Default)]
pub struct Memo {
    paths: HashMap<(Id, SmallVec<[Name; 2]>), Found>,
    /// `None` if a field cannot be read as a value, so that each must be asked for alone.
    fields: HashMap<Id, Option<Map>>,
    bytes: usize,
}

impl Memo {
    pub fn read(
        &mut self,
        view: &mut dyn View,
        entity: &Id,
        path: &[Name],
        budget: &mut Budget,
    ) -> Result<Found, Stop> {
        let key = (entity.clone(), path.into());
        if let Some(found) = self.paths.get(&key) {
            return Ok(found.clone());
        }
        let found = view.read(entity, path)?;
        self.make_room(found.value().map_or(0, owned_bytes), budget)?;
        self.paths.insert(key, found.clone());
        Ok(found)
    }

    /// A computed name depends on all of the entity's fields, so their size may be charged.
    pub fn field(
        &mut self,
        view: &mut dyn View,
        entity: &Id,
        name: &str,
        budget: &mut Budget,
    ) -> Result<Option<Value>, Stop> {
        if !self.fields.contains_key(entity) {
            let all = match view.fields(entity) {
                Err(Stop::Invalid(_)) => Value::Null,
                all => all?,
            };
            self.make_room(owned_bytes(&all), budget)?;
            self.fields.insert(entity.clone(), if let Value::Map(all) = all { Some(all) } else { None });
        }
        match &self.fields[entity] {
            Some(all) => Ok(all.get(&name.into()).cloned()),
            None => budget.scan(limits::VALUE_BYTES).and_then(|()| view.field(entity, name)),
        }
    }

    fn make_room(&mut self, bytes: usize, budget: &mut Budget) -> Result<(), Stop> {
        if self.bytes > HELD_BYTES {
            *self = Self::default();
        }
        self.bytes += ENTRY_BYTES + bytes;
        budget.scan(bytes)
    }
}
