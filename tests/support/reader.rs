//! A `read_committed` consumer such as a user's program has.

use super::{PATIENCE, Space, eventually};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message as _, Offset, TopicPartitionList};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub partition: i32,
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    /// `None` is a tombstone.
    pub value: Option<Vec<u8>>,
    pub headers: BTreeMap<String, String>,
}

impl Message {
    pub fn key(&self) -> &str {
        std::str::from_utf8(self.key.as_deref().unwrap_or_default()).unwrap()
    }

    /// A tombstone is null.
    pub fn json(&self) -> Value {
        self.value.as_ref().map_or(Value::Null, |value| serde_json::from_slice(value).unwrap())
    }

    fn from(message: &BorrowedMessage<'_>) -> Self {
        let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            partition: message.partition(),
            offset: message.offset(),
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            headers: headers.map(|header| (header.key.into(), text(header.value))).collect(),
        }
    }
}

pub struct Reader {
    /// `None` only while it is dropped.
    consumer: Option<BaseConsumer>,
    /// The partitions whose end has not been seen.
    unfinished: BTreeSet<i32>,
}

impl Space {
    /// All that a topic has committed, each partition's in order.
    pub fn read(&self, topic: &str) -> Vec<Message> {
        self.await_markers(topic);
        let (mut reader, mut messages, mut moved) = (self.follow(topic), Vec::new(), Instant::now());
        while !reader.unfinished.is_empty() {
            assert!(moved.elapsed() < PATIENCE, "cannot read {topic} to its end");
            messages.extend(reader.poll(Duration::from_millis(100)).inspect(|_| moved = Instant::now()));
        }
        messages
    }

    /// A watermark can show a moment before the transaction that it follows does. One that stays open is left so.
    fn await_markers(&self, topic: &str) {
        let (ends, name, started) = (self.ends(topic), self.topic(topic), Instant::now());
        let consumer: BaseConsumer = self.config().set("isolation.level", "read_committed").create().unwrap();
        for (partition, end) in (0..).zip(ends) {
            while end_of(&consumer, &name, partition) < end && started.elapsed() < Duration::from_secs(5) {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
    }

    /// The values alone.
    pub fn values(&self, topic: &str) -> Vec<Value> {
        self.read(topic).iter().map(Message::json).collect()
    }

    pub fn follow(&self, topic: &str) -> Reader {
        self.reader(topic, |_, _| Offset::Beginning)
    }

    /// Gives what comes after this call.
    pub fn follow_from_end(&self, topic: &str) -> Reader {
        let name = self.topic(topic);
        self.reader(topic, |consumer, partition| Offset::Offset(end_of(consumer, &name, partition)))
    }

    /// Where each partition ends, open and aborted transactions included.
    pub fn ends(&self, topic: &str) -> Vec<i64> {
        let consumer: BaseConsumer = self.config().set("isolation.level", "read_uncommitted").create().unwrap();
        let name = self.topic(topic);
        let end = |partition| end_of(&consumer, &name, partition);
        (0..partitions(&consumer, &name)).map(end).collect()
    }

    pub fn partitions(&self, topic: &str) -> i32 {
        partitions(&self.config().create().unwrap(), &self.topic(topic))
    }

    fn reader(&self, topic: &str, start: impl Fn(&BaseConsumer, i32) -> Offset) -> Reader {
        let mut config = self.config();
        let own = [
            ("isolation.level", "read_committed"),
            // librdkafka assigns partitions only in a group, which is never joined.
            ("group.id", "settled-tests"),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("fetch.wait.max.ms", "20"),
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.error.backoff.ms", "20"),
        ];
        config.extend(own.map(|(key, value)| (key.into(), value.into())));
        let (consumer, name, mut assignment) = (config.create().unwrap(), self.topic(topic), TopicPartitionList::new());
        let unfinished: BTreeSet<_> = (0..partitions(&consumer, &name)).collect();
        for &partition in &unfinished {
            assignment.add_partition_offset(&name, partition, start(&consumer, partition)).unwrap();
        }
        consumer.assign(&assignment).unwrap();
        Reader { consumer: Some(consumer), unfinished }
    }
}

fn partitions(consumer: &BaseConsumer, name: &str) -> i32 {
    let count =
        || consumer.fetch_metadata(Some(name), PATIENCE).ok().map(|it| it.topics()[0].partitions().len() as i32);
    super::eventually(&format!("the topic {name}"), || count().filter(|count| *count > 0))
}

impl Reader {
    pub fn poll(&mut self, timeout: Duration) -> Option<Message> {
        match self.consumer.as_ref()?.poll(timeout)? {
            Ok(message) => return Some(Message::from(&message)),
            Err(KafkaError::PartitionEOF(partition)) => drop(self.unfinished.remove(&partition)),
            // Some tests stop brokers. A fault that lasts ends in the caller's deadline.
            Err(error) => eprintln!("a reader met {error}"),
        }
        None
    }

    /// Skips to the next message that is wanted.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut is_wanted: impl FnMut(&Message) -> bool) -> Message {
        let started = Instant::now();
        loop {
            if let Some(message) = self.poll(Duration::from_millis(100)).filter(&mut is_wanted) {
                return message;
            }
            assert!(started.elapsed() < PATIENCE, "waited {PATIENCE:?} in vain for {what}");
        }
    }

    /// Waits for this many more messages.
    #[track_caller]
    pub fn take(&mut self, count: usize) -> Vec<Message> {
        let mut messages = Vec::with_capacity(count);
        while messages.len() < count {
            messages.push(self.until("a further record", |_| true));
        }
        messages
    }
}

impl Drop for Reader {
    /// Closing a consumer that has a group takes 100 ms, or for ever if its broker is gone.
    fn drop(&mut self) {
        let consumer = self.consumer.take();
        std::thread::spawn(move || drop(consumer));
    }
}

/// A partition has no leader for a moment after its broker comes back.
fn end_of(consumer: &BaseConsumer, topic: &str, partition: i32) -> i64 {
    eventually("a partition's end", || consumer.fetch_watermarks(topic, partition, PATIENCE).ok()).1
}
