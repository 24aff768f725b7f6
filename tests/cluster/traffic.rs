//! An endless seeded history for the oracle, sent at a steady pace while a test disturbs the space.

use crate::support::Space;
use crate::support::oracle::history::{self, Step};
use jiff::Timestamp;
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

/// A history's schedules are near its start, so short ones keep some falling due.
const PART_STEPS: usize = 40;
/// The oracle's time grows with the number of entities.
const MOST_ALLOCATIONS: usize = 10;
const EVERY: Duration = Duration::from_millis(80);

pub struct Traffic<'a> {
    space: &'a Space,
    script: Mutex<Script>,
}

struct Script {
    seeds: fastrand::Rng,
    steps: Vec<Step>,
    sent: usize,
    allocations: usize,
}

impl<'a> Traffic<'a> {
    pub fn new(space: &'a Space, seed: u64) -> Self {
        let script = Script { seeds: fastrand::Rng::with_seed(seed), steps: Vec::new(), sent: 0, allocations: 0 };
        Self { space, script: script.into() }
    }

    /// Queues this many more requests.
    pub fn send(&self, count: usize) {
        let script = &mut *self.script.lock().unwrap();
        while script.steps.len() < script.sent + count {
            script.draw();
        }
        script.steps[script.sent..][..count].iter().for_each(|step| self.space.producer().step(step));
        script.sent += count;
    }

    /// Keeps sending while `work` runs.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            let (_working, ended) = channel::<()>();
            scope.spawn(move || {
                while ended.recv_timeout(EVERY) == Err(RecvTimeoutError::Timeout) {
                    self.send(1);
                }
            });
            work()
        })
    }

    pub fn sent(&self) -> Vec<Step> {
        let script = self.script.lock().unwrap();
        script.steps[..script.sent].to_vec()
    }
}

impl Script {
    fn draw(&mut self) {
        let part = self.steps.len();
        for mut step in history::draw(self.seeds.u64(..), PART_STEPS, Timestamp::now()) {
            let allocates = step.body().contains("#_new");
            self.allocations += usize::from(allocates);
            if let Step::Patch { request_id, .. } | Step::Rules { request_id, .. } = &mut step
                && (!allocates || self.allocations <= MOST_ALLOCATIONS)
            {
                *request_id = format!("{part}-{request_id}");
                self.steps.push(step);
            }
        }
    }
}
