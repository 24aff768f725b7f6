//! A disk that can stop in the middle of a write, and lose what was not flushed.

use fastrand::Rng;
use settled::store::{Change, MemoryStore, Store, StoreError};
use settled::worker::Disk;
use std::sync::Mutex;

const POSITION_KEY: &[u8] = b"local/position";

/// What a crash leaves of a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Kept,
    Lost,
    /// All that was flushed, and the first of the changes since.
    Prefix,
}

impl Fate {
    pub const ALL: [Self; 3] = [Self::Kept, Self::Lost, Self::Prefix];
}

/// Where the process dies.
#[derive(Clone, Copy)]
pub enum Fuse {
    AfterChanges(usize),
    AtPosition,
    AtFlush,
}

#[derive(Default)]
pub struct SimulatedDisk {
    store: MemoryStore,
    journal: Mutex<Journal>,
}

#[derive(Default)]
struct Journal {
    changes: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    flushed: usize,
    fuse: Option<Fuse>,
}

fn dead() -> StoreError {
    StoreError::Io("the process died".into())
}

impl SimulatedDisk {
    pub fn set_fuse(&self, fuse: Option<Fuse>) {
        self.journal.lock().unwrap().fuse = fuse;
    }

    /// The disk that the next process finds.
    pub fn after_crash(&self, fate: Fate, rng: &mut Rng) -> Self {
        let (journal, next) = (self.journal.lock().unwrap(), Self::default());
        let left = match fate {
            Fate::Kept => journal.changes.len(),
            Fate::Lost => 0,
            Fate::Prefix => rng.usize(journal.flushed..=journal.changes.len()),
        };
        next.write(&mut journal.changes[..left].iter().map(|(key, value)| (&**key, value.as_deref()))).unwrap();
        next.flush().unwrap();
        next
    }

    /// All that it has of the state topic.
    pub fn contents(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let mut contents = Vec::new();
        let mut keep = |key: &[u8], value: &[u8]| {
            contents.extend((key != POSITION_KEY).then(|| (key.to_vec(), value.to_vec())));
            true
        };
        self.store.scan(b"", b"\xff", &mut keep).unwrap();
        contents
    }
}

impl Store for SimulatedDisk {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.store.get(key)
    }

    fn scan(&self, from: &[u8], to: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<(), StoreError> {
        self.store.scan(from, to, visit)
    }

    fn write(&self, changes: &mut dyn Iterator<Item = Change<'_>>) -> Result<(), StoreError> {
        let mut journal = self.journal.lock().unwrap();
        for (key, value) in changes {
            match &mut journal.fuse {
                Some(Fuse::AfterChanges(0)) => return Err(dead()),
                Some(Fuse::AfterChanges(left)) => *left -= 1,
                Some(Fuse::AtPosition) if key == POSITION_KEY => return Err(dead()),
                _ => {}
            }
            self.store.write(&mut std::iter::once((key, value)))?;
            journal.changes.push((key.into(), value.map(Vec::from)));
        }
        Ok(())
    }
}

impl Disk for SimulatedDisk {
    fn flush(&self) -> Result<(), StoreError> {
        let mut journal = self.journal.lock().unwrap();
        if matches!(journal.fuse, Some(Fuse::AtFlush)) {
            return Err(dead());
        }
        journal.flushed = journal.changes.len();
        Ok(())
    }

    fn clear(&self) -> Result<(), StoreError> {
        let mut journal = self.journal.lock().unwrap();
        *journal = Journal { fuse: journal.fuse, ..Journal::default() };
        self.store.clear()
    }

    fn bytes(&self) -> u64 {
        0
    }
}
