//! How a worker fails, and which failures it recovers from by itself.

use crate::engine::EngineError;
use crate::log::LogError;
use crate::store::StoreError;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Engine(EngineError),
    #[error("{0}; if the disk is sound and has room, delete the data directory, which is then restored from Kafka")]
    Store(#[from] StoreError),
    #[error("cannot use the data directory {}: {cause}", .path.display())]
    DataDir { path: PathBuf, cause: String },
    #[error("{place} has format {found}, and this program reads up to {}; run a newer one", super::FORMAT)]
    NewerFormat { place: String, found: u32 },
    #[error("{0}")]
    Settings(String),
    #[error(
        "{topic} ends at transaction {logged}, but the state is at {head}: a topic was deleted, cut short or written \
         by something else. Nothing more is committed; restore the topics from one backup, or name another space"
    )]
    Diverged { topic: String, logged: String, head: u64 },
    #[error(
        "{topic} was deleted and made again, and lacks the events that were published. Nothing more is committed; \
         restore all the topics from one backup, or load another space"
    )]
    EventsLost { topic: String },
    #[error(
        "input was lost: {topic} partition {partition} was read up to offset {cursor}, and now holds offsets {start} \
         to {end}. To go on without what is missing, run `settled run --accept-gap {topic}:{partition}:{resume}`"
    )]
    Gap { topic: String, partition: u32, cursor: i64, start: i64, end: i64, resume: i64 },
    #[error(
        "the shards are moving to generation {generation} of the state topic; \
         if `settled reshard` was interrupted, run it again, and then start this instance"
    )]
    Sealed { generation: u32 },
    #[error(transparent)]
    Reshard(#[from] super::ReshardError),
    /// Not a failure of anything, but what is in hand must be dropped as after one.
    #[error("{0}")]
    Restart(String),
    #[error("cannot register the metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
    #[error("a thread of shard {0} panicked")]
    Panicked(u32),
}

impl From<EngineError> for WorkerError {
    fn from(error: EngineError) -> Self {
        match error {
            EngineError::Store(error) => Self::Store(error),
            other => Self::Engine(other),
        }
    }
}

impl WorkerError {
    /// Whether to fence, restore and go on. Any other failure needs a person, and stops the instance.
    pub fn is_recoverable(&self) -> bool {
        matches!(self, Self::Log(_) | Self::Restart(_)) && !matches!(self, Self::Log(LogError::Resharded))
    }
}
