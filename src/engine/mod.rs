//! The two state machines as one: records in, state and events out. It has no clock, thread or I/O of its own.
//!
//! A step is any number of calls that take input, and then [`Engine::finish`]. All of them write to one [`Outbox`],
//! which must be committed whole. If it is not, or a call fails, drop the engine and open another on a restored store.

use crate::log::{Input, Outbox};
use crate::model::Name;
use crate::rules::Extensions;
use crate::store::{Checkpoint, Store, StoreError};
use jiff::Timestamp;
use std::sync::Arc;

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the stored rules do not compile in this program: {0}")]
    Rules(crate::rules::RulesError),
    #[error("the changelog cannot be followed at {origin}: {reason}")]
    Changelog { origin: String, reason: String },
}

/// Which entities an engine publishes: those whose event partition, modulo `count`, is `index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
    pub partitions: u32,
}

impl Shard {
    pub const ONLY: Self = Self { index: 0, count: 1, partitions: 1 };
}

#[derive(Clone)]
pub struct Options {
    pub extensions: Extensions,
    pub shard: Shard,
    /// For the row cache and one step's working rows.
    pub memory_bytes: usize,
    /// How many readers of one path stay in the row that they read, and how many fit each further page.
    pub inline_readers: usize,
    pub page_readers: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            extensions: Extensions::default(),
            shard: Shard::ONLY,
            memory_bytes: 512 << 20,
            inline_readers: 8,
            page_readers: 128,
        }
    }
}

/// How much a step may do beyond settling the entities that it wrote. What is left joins the durable backlog.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Entities taken from the backlog: fan-outs, due timers, rule changes and owed projection records.
    pub backlog: usize,
    /// Further entities that the step's changes reach through small sets of readers.
    pub cascade: usize,
}

/// A transaction and its `committedAt`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub tx: u64,
    pub at: Timestamp,
}

/// How a step ended.
pub struct Progress {
    /// Every event up to the head is out, so that a watermark may name it.
    pub settled: bool,
    /// Another step has work to do even if no input comes.
    pub has_backlog: bool,
    pub checkpoint: Option<Checkpoint>,
    pub counts: Counts,
}

/// What happened in one step.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub committed: u64,
    pub unchanged: u64,
    pub rejected: u64,
    /// Retries that were answered with their first receipt.
    pub repeated: u64,
    pub rules: Vec<RuleCount>,
}

#[derive(Clone, Debug)]
pub struct RuleCount {
    pub rule: Name,
    pub evaluations: u64,
    pub errors: u64,
}

/// A projection that is in the rules, or that has left them and is still being retracted.
#[derive(Clone, Copy, Debug)]
pub struct Projection {
    pub name: Name,
    pub parked: bool,
    /// It has records that wait in the store, so its watermark must not move.
    pub owes: bool,
}

pub struct Engine {}

#[allow(unused_variables)]
impl Engine {
    pub fn open(store: Arc<dyn Store>, options: Options) -> Result<Self, EngineError> {
        todo!()
    }

    /// Takes a record of the patches topic. A bad one is rejected through the outbox, and is no error here.
    pub fn patch(&mut self, input: &Input<'_>, now: Timestamp, out: &mut Outbox) -> Result<(), EngineError> {
        todo!()
    }

    /// Takes a record of the control topic: `{"rules": "<the file's text>"}`, answered as a patch is,
    /// or `{"tick": "<RFC 3339>"}`, by which another shard asks for the clock to move if it is short of that time.
    pub fn control(&mut self, input: &Input<'_>, now: Timestamp, out: &mut Outbox) -> Result<(), EngineError> {
        todo!()
    }

    /// Takes the next record of the changelog: the only input of a shard other than 0.
    pub fn follow(&mut self, input: &Input<'_>, out: &mut Outbox) -> Result<(), EngineError> {
        todo!()
    }

    /// Commits a transaction that changes only the clock, if [`Self::next_due`] has come.
    pub fn tick(&mut self, now: Timestamp, out: &mut Outbox) -> Result<(), EngineError> {
        todo!()
    }

    /// When a tick is next needed.
    pub fn next_due(&self) -> Option<Timestamp> {
        todo!()
    }

    /// Stores a record of the caller's own with this step. Keys that start with `.` are the engine's.
    pub fn keep(&mut self, key: &str, value: &str, out: &mut Outbox) {
        todo!()
    }

    /// Settles and publishes. The progress holds a checkpoint if one is asked for, or if memory needs one.
    pub fn finish(&mut self, budget: Budget, checkpoint: bool, out: &mut Outbox) -> Result<Progress, EngineError> {
        todo!()
    }

    /// Whether this step has used its share of memory, and should take no more input.
    pub fn is_full(&self, out: &Outbox) -> bool {
        todo!()
    }

    /// Whether the cache is past its budget until the checkpoints handed out are written. Start no step meanwhile.
    pub fn awaits_checkpoint(&self) -> bool {
        todo!()
    }

    pub fn head(&self) -> Head {
        todo!()
    }

    /// The text of the rules in force.
    pub fn rules(&self) -> &str {
        todo!()
    }

    pub fn projections(&self) -> Vec<Projection> {
        todo!()
    }

    /// While a projection is parked its records wait in the store. The flag itself is not stored: an engine opens
    /// with those parked that owe records.
    pub fn set_parked(&mut self, projection: Name, parked: bool) {
        todo!()
    }
}
