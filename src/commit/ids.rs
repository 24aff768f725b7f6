//! Turns the ids that a patch spells into real ones, allocating for its temporary names.

use super::rejection::{Code, Rejection};
use crate::model::Id;
use std::collections::BTreeMap;

const TEMPORARY: &str = "#_";
/// The temporary name of the transaction's own entity.
pub const TX: &str = "#_tx";

pub struct Ids {
    tx: u64,
    /// How many ids had been allocated before this patch.
    allocated: u64,
    pub temporary: BTreeMap<String, Id>,
}

impl Ids {
    pub fn new(tx: u64, allocated: u64) -> Self {
        Self { tx, allocated, temporary: BTreeMap::new() }
    }

    /// The entity that a key of the patch names.
    pub fn entity(&mut self, text: &str) -> Result<Id, Rejection> {
        if text.strip_prefix(TEMPORARY).is_some_and(|name| !name.is_empty()) {
            let next = Id::allocated(self.allocated + self.temporary.len() as u64 + 1);
            return Ok(self.temporary.entry(text.into()).or_insert(next).clone());
        }
        let id = self.existing(text)?;
        id.kind().map_or(Ok(()), check_not_reserved).map_err(|rejection| rejection.at(&id))?;
        Ok(id)
    }

    /// The entity that a link names. Call it once all the patch's keys have been through [`Self::entity`].
    pub fn target(&self, text: &str) -> Result<Id, Rejection> {
        if text == TX {
            Ok(Id::trusted(&format!("tx/{}", self.tx)))
        } else if text.starts_with(TEMPORARY) {
            let unknown = || Code::UnknownId.because(format!("{text:?} names no entity of this patch"));
            self.temporary.get(text).cloned().ok_or_else(unknown)
        } else {
            self.existing(text)
        }
    }

    /// Only the patch that allocates a decimal id can create its entity, so the id never comes to mean another.
    #[inline]
    pub fn check_creatable(&self, id: &Id) -> Result<(), Rejection> {
        if id.number().is_some_and(|number| number <= self.allocated) {
            let hint = "a decimal id is never used again, so write #_name to have a new one allocated";
            return Err(Code::UnknownId.because(format!("the entity {id} was deleted or never given a field: {hint}")));
        }
        Ok(())
    }

    fn existing(&self, text: &str) -> Result<Id, Rejection> {
        let id = Id::parse(text).map_err(|error| Code::InvalidId.because(error.to_string()))?;
        if id.number().is_some_and(|number| number > self.allocated) {
            let hint = "write type/key to choose an id, or #_name to have one allocated";
            return Err(Code::UnknownId.because(format!("the id {id} was never allocated: {hint}")));
        }
        Ok(id)
    }
}

pub fn check_not_reserved(kind: &str) -> Result<(), Rejection> {
    if matches!(kind, "tx" | "settled") {
        return Err(Code::ReservedType.because(format!("the type {kind} is Settled's own, and cannot be patched")));
    }
    Ok(())
}
