//! Ids, values, patches and limits: the words that every other module shares.

pub mod fields;
mod id;
pub mod json;
pub mod limits;
mod name;
pub mod number;
pub mod packed;

pub use id::Id;
pub use name::Name;
