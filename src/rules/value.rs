//! The values that rules compute with.

use super::Stop;
use crate::model::Id;
use compact_str::CompactString;
use rust_decimal::Decimal;

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    Number(Decimal),
    Text(CompactString),
    Entity(Id),
}

impl Value {
    /// Reads canonical JSON. Links become entities.
    pub fn from_json(_canonical: &str) -> Result<Self, Stop> {
        todo!()
    }

    /// Reads packed [`crate::model::fields`] as a map.
    pub fn from_fields(_fields: &str) -> Result<Self, Stop> {
        todo!()
    }
}
