//! Runs a space on a log.

mod client;
mod options;
mod restore;
mod status;

pub use client::{Client, ClientError, Feed, Received};
pub use options::Options;
pub use status::Status;

use crate::log::{Log, LogError};
use std::sync::Arc;

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error(transparent)]
    Log(#[from] LogError),
}

/// Creates or checks the topics, and runs this instance's share of the shards until `options.stop` is set.
pub fn run(log: Arc<dyn Log>, options: Options) -> Result<(), WorkerError> {
    log.init(options.wanted)?;
    options.status.set_ready(false);
    options.status.set_rules(String::new());
    options.status.set_failed();
    todo!()
}
