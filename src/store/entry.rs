//! A key and its value in one allocation, which the cache and a checkpoint share.

use crate::model::{packed, prefetch};
use std::borrow::Borrow;
use std::cmp::Ordering;
use std::sync::Arc;

/// Entries compare by key alone.
#[derive(Clone)]
pub struct Entry(Arc<str>);

impl Entry {
    /// The value is what `write` appends. An empty one deletes the key.
    #[inline]
    pub(super) fn new(scratch: &mut String, key: &str, write: impl FnOnce(&mut String)) -> Self {
        scratch.clear();
        packed::put_text(scratch, key);
        write(scratch);
        Self(scratch.as_str().into())
    }

    #[inline]
    pub fn key(&self) -> &str {
        packed::Reader::new(&self.0).text().unwrap_or_default()
    }

    #[inline]
    pub fn value(&self) -> Option<&str> {
        let mut reader = packed::Reader::new(&self.0);
        reader.text()?;
        Some(&self.0[reader.position()..]).filter(|value| !value.is_empty())
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        prefetch(self.0.as_bytes());
    }

    /// The memory that it takes, with its counts and the allocator's rounding.
    pub(super) fn bytes(&self) -> usize {
        self.0.len() + self.0.len() / 8 + 24
    }
}

impl Borrow<str> for Entry {
    fn borrow(&self) -> &str {
        self.key()
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(other.key())
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Entry {}
