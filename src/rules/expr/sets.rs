//! The names of the hidden nodes behind `find`, `members` and `inContext`, and the keys of their indexes.

use crate::model::Name;
use crate::rules::{Stop, Value};

/// The index that `find(entity_type, path, _)` looks in.
pub fn find_node(entity_type: &str, path: &str) -> Name {
    Name::hidden(&format!("find:{entity_type}:{path}"))
}

/// The index of the contexts with this base name, or of all. Its keys are whole context names, such as `sale:dk`.
pub fn members_node(base: Option<&str>) -> Name {
    Name::hidden(&format!("members:{}", base.unwrap_or("*")))
}

/// The value of a context rule: an array of the whole names of the contexts that the entity is in.
pub fn context_node(base: &str) -> Name {
    Name::hidden(&format!("context:{base}"))
}

/// The keys under which `find` looks for a stored value: its own, or each element's of a list. Sorted and distinct.
pub fn index_keys(_stored: &Value) -> Result<Vec<String>, Stop> {
    todo!()
}
