//! What a running instance tells its probes.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

#[derive(Default)]
pub struct Status {
    ready: AtomicBool,
    failed: AtomicBool,
    /// By shard, for those that this instance runs.
    rules: Mutex<BTreeMap<u32, String>>,
}

impl Status {
    /// Whether the instance has joined the others, and has restored each shard that it runs or stands by for.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Relaxed)
    }

    /// False only after a failure that waiting cannot mend. It does not depend on the brokers.
    pub fn is_healthy(&self) -> bool {
        !self.failed.load(Relaxed)
    }

    /// The text of the committed rules, which only an instance that runs a shard knows.
    pub fn rules(&self) -> Option<String> {
        self.rules.lock().unwrap_or_else(PoisonError::into_inner).values().next().cloned()
    }

    pub(super) fn set_ready(&self, ready: bool) {
        self.ready.store(ready, Relaxed);
    }

    pub(super) fn set_failed(&self) {
        self.failed.store(true, Relaxed);
    }

    pub(super) fn set_rules(&self, shard: u32, text: Option<String>) {
        let mut rules = self.rules.lock().unwrap_or_else(PoisonError::into_inner);
        rules.remove(&shard);
        rules.extend(text.map(|text| (shard, text)));
    }
}
