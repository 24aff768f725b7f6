//! The record of the watermarks topic.

use super::Offsets;
use serde::{Deserialize, Serialize};

/// One shard has delivered everything up to `tx` to one consumer's topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watermark {
    /// `events`, or `projection.<name>`.
    pub consumer: String,
    pub shard: u32,
    pub shards: u32,
    pub tx: u64,
    pub at: String,
    /// For each partition that the shard has written, the offset after its last record.
    pub offsets: Offsets,
}

impl Watermark {
    /// The consumer whose topic holds the consistent events.
    pub const EVENTS: &str = "events";

    pub fn key(&self) -> String {
        format!("{}/{}", self.consumer, self.shard)
    }
}
