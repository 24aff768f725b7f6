//! CEL expressions, compiled to closures.
//!
//! A [`Scope`] holds what one rule's expressions may name. It compiles each to an [`Expression`], whose [`Facts`] say
//! what it may read. An evaluation makes one [`Frame`] and runs any of that scope's expressions in it.

mod budget;
mod facts;
mod frame;
mod scope;
mod sets;

pub use facts::{Facts, Find, Place, Selection};
pub use frame::Frame;
pub use scope::{Aggregate, CompileError, Expression, Function, Native, Scope, Setting};
pub use sets::{context_node, find_node, index_keys, members_node};
