//! One shard's process, whose stages take turns as its threads might.

use crate::disk::{Fuse, SimulatedDisk};
use jiff::Timestamp;
use prometheus::Registry;
use settled::log::{Fault, Layout, MemoryLog, Outbox};
use settled::worker::{Committer, Metrics, Need, Options, Save, Shard, Step, Stepper, WorkerError};
use std::cell::OnceCell;
use std::collections::VecDeque;
use std::sync::Arc;

/// Where a process dies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Point {
    MidStep,
    BeforeCommit,
    /// The outcome is unknown, and the transaction was aborted.
    CommitAborted,
    /// The outcome is unknown, and the transaction committed.
    AnswerLost,
    /// Before the step's watermark and its checkpoint.
    AfterCommit,
    MidCheckpoint,
    BeforePosition,
    BeforeFlush,
    MidRestore,
    /// No crash: the last step is committed and saved.
    CleanStop,
}

impl Point {
    pub const ALL: [Self; 10] = [
        Self::MidStep,
        Self::BeforeCommit,
        Self::CommitAborted,
        Self::AnswerLost,
        Self::AfterCommit,
        Self::MidCheckpoint,
        Self::BeforePosition,
        Self::BeforeFlush,
        Self::MidRestore,
        Self::CleanStop,
    ];

    pub fn fault(self) -> Option<Fault> {
        match self {
            Self::CommitAborted => Some(Fault::Aborted),
            Self::AnswerLost => Some(Fault::AnswerLost),
            _ => None,
        }
    }

    pub fn fuse(self, changes: usize) -> Option<Fuse> {
        match self {
            Self::MidCheckpoint | Self::MidRestore => Some(Fuse::AfterChanges(changes)),
            Self::BeforePosition => Some(Fuse::AtPosition),
            Self::BeforeFlush => Some(Fuse::AtFlush),
            _ => None,
        }
    }
}

pub struct Node<'a> {
    pub shard: &'a Shard,
    pub disk: Arc<SimulatedDisk>,
    registry: Registry,
    /// `None` until it has recovered.
    stages: Option<(Stepper<'a>, Committer<'a>)>,
    /// The step that waits for the committer, with the caller's note on it.
    closed: Option<(Step, Option<usize>)>,
    saves: VecDeque<Save>,
}

pub type Outcome<T = ()> = Result<T, WorkerError>;

impl<'a> Node<'a> {
    /// The stages borrow their shard, so it lives in `home`, which outlives the process.
    pub fn start(
        home: &'a OnceCell<Shard>,
        log: &MemoryLog,
        disk: SimulatedDisk,
        (index, layout): (u32, Layout),
        options: &Options,
    ) -> Self {
        let (disk, registry) = (Arc::new(disk), Registry::new());
        let metrics = Metrics::register(&registry).unwrap();
        // It reads /proc each time that the metrics are gathered.
        #[cfg(target_os = "linux")]
        let _ = registry.unregister(Box::new(prometheus::process_collector::ProcessCollector::new(0, "settled")));
        let shard = Shard::new(Arc::new(log.clone()), disk.clone(), index, layout, options.clone(), metrics);
        Self { shard: home.get_or_init(|| shard), disk, registry, stages: None, closed: None, saves: VecDeque::new() }
    }

    pub fn is_running(&self) -> bool {
        self.stages.is_some()
    }

    pub fn has_closed_step(&self) -> bool {
        self.closed.is_some()
    }

    /// As of its last commit.
    pub fn has_backlog(&self) -> bool {
        let family = self.registry.gather().into_iter().find(|family| family.name() == "settled_backlog");
        family.is_some_and(|family| family.get_metric()[0].get_gauge().get_value() > 0.0)
    }

    pub fn recover(&mut self, now: Timestamp) -> Outcome {
        self.stages = self.shard.recover(now, || true)?;
        Ok(())
    }

    /// What a process does after a failure that it survives.
    pub fn start_over(&mut self) -> Outcome {
        (self.stages, self.closed) = (None, None);
        while self.save()? {}
        Ok(())
    }

    pub fn take(&mut self, now: Timestamp) -> Outcome<Need> {
        self.stages.as_mut().unwrap().0.take(now)
    }

    pub fn close(&mut self, now: Timestamp, is_last: bool, note: Option<usize>) -> Outcome {
        let stepper = &mut self.stages.as_mut().unwrap().0;
        assert!(self.closed.replace((stepper.close(now, is_last)?, note)).is_none());
        stepper.reopen(Outbox::default());
        Ok(())
    }

    /// Commits the closed step, and gives its note.
    pub fn commit(&mut self, now: Timestamp) -> Outcome<Option<usize>> {
        let Some((step, note)) = self.closed.take() else { return Ok(None) };
        self.saves.extend(self.stages.as_mut().unwrap().1.commit(step, now)?.1);
        Ok(note)
    }

    /// Commits the watermarks that are due. Says whether any were waiting.
    pub fn idle(&mut self, now: Timestamp) -> Outcome<bool> {
        let committer = &mut self.stages.as_mut().unwrap().1;
        let were_waiting = committer.until_watermarks(now).is_some();
        committer.idle(now).map(|()| were_waiting)
    }

    /// Writes the oldest checkpoint, if there is one.
    pub fn save(&mut self) -> Outcome<bool> {
        self.saves.pop_front().map_or(Ok(false), |save| save.write(self.shard).map(|()| true))
    }

    pub fn stop(&mut self, now: Timestamp) -> Outcome {
        self.commit(now)?;
        self.close(now, true, None)?;
        self.commit(now)?;
        self.stages.take().unwrap().1.finish(now)?;
        self.start_over()
    }
}
