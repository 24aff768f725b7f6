//! A space as commands and tests see it: records in, receipts and events out, all through the log.

use super::{Feed, Received};
use crate::log::{Edge, Header, Input, Log, LogError, Offsets, Topic, Watermark};
use crate::model::Name;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

const REQUEST_ID: &str = "request-id";
/// How long a read to the end waits for a transaction that was open when it began.
const OPEN_TRANSACTION: Duration = Duration::from_secs(1);
const MARKER_POLL: Duration = Duration::from_millis(5);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(
        "no receipt came within {timeout:?}; is `settled run` running for the space {space}? \
         The request {request_id} is in Kafka, and is taken when an instance reaches it"
    )]
    NoReceipt { space: String, request_id: String, timeout: Duration },
    #[error(
        "the {consumer} watermarks did not reach transaction {tx} within {timeout:?}; \
         is `settled run` running for every shard of the space {space}?"
    )]
    NotSettled { space: String, consumer: String, tx: u64, timeout: Duration },
}

#[derive(Clone)]
pub struct Client {
    log: Arc<dyn Log>,
}

impl Client {
    pub fn new(log: Arc<dyn Log>) -> Self {
        Self { log }
    }

    /// For `init`, `create_projection`, and `append`, which sends a record without waiting for a receipt.
    pub fn log(&self) -> &dyn Log {
        &*self.log
    }

    /// Sends a record to [`Topic::Patches`] or [`Topic::Control`], and returns its receipt's JSON.
    /// It gets a new `request-id` header unless it has one.
    pub fn request(
        &self,
        topic: Topic,
        key: Option<&[u8]>,
        value: &[u8],
        headers: &[Header<'_>],
        timeout: Duration,
    ) -> Result<String, ClientError> {
        let new_id = format!("{:032x}", fastrand::u128(..));
        let given_id = Input { headers, ..Input::default() }.header(REQUEST_ID);
        let added = given_id.is_none().then_some((REQUEST_ID, new_id.as_bytes()));
        let request_id = given_id.unwrap_or(new_id.as_bytes());

        let mut receipts = self.read(Topic::Receipts, Edge::End)?;
        self.log.append(topic, key, value, &headers.iter().copied().chain(added).collect::<Vec<_>>())?;
        let started = Instant::now();
        while let Some(left) = timeout.checked_sub(started.elapsed()) {
            if let Some(receipt) = receipts.next(left)?.filter(|receipt| receipt.key.as_deref() == Some(request_id)) {
                return Ok(receipt.text());
            }
        }
        let request_id = String::from_utf8_lossy(request_id).into_owned();
        Err(ClientError::NoReceipt { space: self.log.space().into(), request_id, timeout })
    }

    /// Waits until every shard has published all consistent events up to `tx`.
    pub fn wait_settled(&self, tx: u64, timeout: Duration) -> Result<(), ClientError> {
        self.wait_for(Watermark::EVENTS, tx, timeout)
    }

    /// Waits until every shard's watermark for `consumer` has reached `tx`, and what they cover can be read.
    pub fn wait_for(&self, consumer: &str, tx: u64, timeout: Duration) -> Result<(), ClientError> {
        let shards = self.log.describe(Topic::State)?.partitions;
        let mut behind: Vec<u32> = (0..shards).filter(|_| tx > 0).collect();
        let mut ends = Offsets::new();
        let mut note = |mark: Watermark, behind: &mut Vec<u32>| {
            if mark.consumer == consumer && mark.tx >= tx && behind.contains(&mark.shard) {
                behind.retain(|&shard| shard != mark.shard);
                for (partition, offset) in mark.offsets {
                    ends.entry(partition).and_modify(|end| *end = offset.max(*end)).or_insert(offset);
                }
            }
        };
        let late =
            || ClientError::NotSettled { space: self.log.space().into(), consumer: consumer.into(), tx, timeout };
        // Only a shard's newest watermark matters, so look back from the end in ever longer stretches.
        let (start, end) = (self.edge(Topic::Watermarks, Edge::Start)?, self.edge(Topic::Watermarks, Edge::Stable)?);
        let (mut unseen, mut stretch, started) = (behind.clone(), 64_i64, Instant::now());
        let mut feed = loop {
            let from = end.saturating_sub(stretch).max(start);
            let mut feed = self.read_from(Topic::Watermarks, &[(0, from)].into())?;
            feed.read_to(&[(0, end)].into(), |record| {
                if let Some(mark) = record.watermark().filter(|mark| mark.consumer == consumer) {
                    unseen.retain(|&shard| shard != mark.shard);
                    note(mark, &mut behind);
                }
            })?;
            if unseen.is_empty() || from == start {
                break feed;
            }
            stretch = stretch.saturating_mul(16);
        };
        while !behind.is_empty() {
            let left = timeout.checked_sub(started.elapsed()).ok_or_else(late)?;
            if let Some(mark) = feed.next(left)?.and_then(|record| record.watermark()) {
                note(mark, &mut behind);
            }
        }
        // A watermark can show a moment before the markers of the transaction that it covers.
        let projection = consumer.strip_prefix("projection.").map(|name| Topic::Projection(Name::new(name)));
        while !self.is_readable(projection.unwrap_or(Topic::Consistent), &ends)? {
            timeout.checked_sub(started.elapsed()).ok_or_else(late)?;
            std::thread::sleep(MARKER_POLL);
        }
        Ok(())
    }

    /// Whether no transaction is open before these offsets. A principal that may not see the topic reads nothing there.
    fn is_readable(&self, topic: Topic, ends: &Offsets) -> Result<bool, LogError> {
        match self.log.offsets(topic, Edge::Stable) {
            Err(LogError::Denied(_)) => Ok(true),
            stable => stable.map(|stable| ends.iter().all(|(partition, end)| stable.get(partition) >= Some(end))),
        }
    }

    /// The newest watermark of each consumer and shard.
    pub fn watermarks(&self) -> Result<Vec<Watermark>, LogError> {
        let (mut newest, shards) = (BTreeMap::new(), self.log.describe(Topic::State)?.partitions);
        self.scan(Topic::Watermarks, |record| newest.extend(record.watermark().map(|mark| (mark.key(), mark))))?;
        // A reshard leaves those of the shards that it removed.
        Ok(newest.into_values().filter(|mark| mark.shard < shards).collect())
    }

    /// The text of the rules in force, which is empty if none were ever applied.
    pub fn rules(&self) -> Result<String, LogError> {
        let mut text = String::new();
        self.scan(Topic::Rules, |record| text = record.text())?;
        Ok(text)
    }

    /// Follows a topic from [`Edge::Start`], or from now on with [`Edge::End`].
    pub fn read(&self, topic: Topic, from: Edge) -> Result<Feed, LogError> {
        self.read_from(topic, &self.log.offsets(topic, from)?)
    }

    pub fn read_from(&self, topic: Topic, from: &Offsets) -> Result<Feed, LogError> {
        Feed::open(&*self.log, topic, from)
    }

    /// Visits everything that a topic has committed by now.
    pub fn scan(&self, topic: Topic, mut visit: impl FnMut(Received)) -> Result<(), LogError> {
        let (stable, end) = (self.log.offsets(topic, Edge::Stable)?, self.log.offsets(topic, Edge::End)?);
        let mut feed = self.read(topic, Edge::Start)?;
        feed.read_to(&stable, &mut visit)?;
        // A commit shows in one topic before another, so a transaction that looks open may be one already answered.
        while let Some(record) = feed.next_before(&end, OPEN_TRANSACTION)? {
            visit(record);
        }
        Ok(())
    }

    /// That edge of a topic with one partition.
    fn edge(&self, topic: Topic, edge: Edge) -> Result<i64, LogError> {
        Ok(self.log.offsets(topic, edge)?.get(&0).copied().unwrap_or_default())
    }
}
