//! Settled: JSON patches in, settled events out.

pub mod engine;
pub mod kafka;
pub mod local;
pub mod log;
pub mod model;
pub mod rules;
pub mod store;
pub mod worker;
