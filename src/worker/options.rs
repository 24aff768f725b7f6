//! How an instance is run.

use super::Status;
use crate::log::Wanted;
use crate::rules::Extensions;
use prometheus::Registry;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

#[derive(Clone)]
pub struct Options {
    /// `None` keeps the state in memory, as the demo does.
    pub data_dir: Option<PathBuf>,
    /// For a space that does not exist yet. One that does must agree.
    pub wanted: Wanted,
    /// For the whole process.
    pub memory_bytes: usize,
    pub extensions: Extensions,
    /// Patches wait while there is a backlog and the watermark is older than this.
    pub max_watermark_age: Duration,
    /// The values of `--accept-gap`: each is a `topic:partition:offset` at which to go on after lost input.
    pub accepted_gaps: Vec<String>,
    /// Set it to stop cleanly.
    pub stop: Arc<AtomicBool>,
    pub status: Arc<Status>,
    /// Gets the instance's metrics, and the process's.
    pub registry: Registry,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            data_dir: None,
            wanted: Wanted::default(),
            memory_bytes: 1 << 30,
            extensions: Extensions::default(),
            max_watermark_age: Duration::from_secs(30),
            accepted_gaps: Vec::new(),
            stop: Arc::default(),
            status: Arc::default(),
            registry: Registry::new(),
        }
    }
}
