//! Reads what an engine published, and keeps each entity's newest answer.

use crate::workload::{Answer, Answers};
use anyhow::{Context, Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde::Deserialize;
use std::time::{Duration, Instant};

/// Every member of the two workloads' events that an answer needs, whichever group holds it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Values {
    price: f64,
    net: f64,
    discounted: bool,
    in_stock: bool,
    amount: i64,
    total: i64,
    volume: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Derived {
    pricing: Values,
    availability: Values,
    balance: Values,
    books: Values,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    fields: Values,
    derived: Derived,
    contexts: Vec<String>,
}

fn answer(id: &str, json: &[u8]) -> Result<Option<Answer>> {
    let kind = id.split('/').next().unwrap_or_default();
    if !["product", "account", "bank"].contains(&kind) {
        return Ok(None);
    }
    let Event { fields, derived, contexts } =
        serde_json::from_slice(json).with_context(|| format!("the event of {id}"))?;
    let cents = |amount: f64| (amount * 100.0).round() as i64;
    Ok(Some(match kind {
        "product" => Answer::Product {
            price_cents: cents(fields.price),
            net_cents: cents(derived.pricing.net),
            discounted: derived.pricing.discounted,
            in_stock: derived.availability.in_stock,
            sale: contexts == ["sale"],
        },
        "account" => Answer::Account { balance: derived.balance.amount },
        _ => Answer::Bank { total: derived.books.total, volume: derived.books.volume },
    }))
}

#[derive(Default)]
pub struct Counts {
    pub records: u64,
    pub totals: u64,
    /// Totals other than 0, which no state of the ledger ever had.
    pub never_true: u64,
}

pub struct Output {
    consumer: BaseConsumer,
    topic: String,
    /// For each partition, the offset to read next.
    next: Vec<i64>,
    pub newest: Answers,
    /// For each partition, the offset after the last record that changed an answer.
    pub needed: Vec<i64>,
    pub counts: Counts,
}

pub fn consumer(config: &ClientConfig) -> Result<BaseConsumer> {
    let mut config = config.clone();
    config.set("group.id", "driver").set("enable.auto.commit", "false").set("isolation.level", "read_committed");
    config
        .set("fetch.wait.max.ms", "50")
        .set("fetch.queue.backoff.ms", "5")
        .set("max.partition.fetch.bytes", "8388608");
    Ok(config.create()?)
}

pub fn all_partitions(topic: &str, partitions: i32, offset: Offset) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    list.add_partition_range(topic, 0, partitions - 1);
    list.set_all_offsets(offset)?;
    Ok(list)
}

impl Output {
    pub fn new(config: &ClientConfig, topic: &str, partitions: i32) -> Result<Self> {
        Ok(Self {
            consumer: consumer(config)?,
            topic: topic.to_owned(),
            next: vec![0; partitions as usize],
            newest: Answers::default(),
            needed: vec![0; partitions as usize],
            counts: Counts::default(),
        })
    }

    /// Reads one record, and says whether there was one.
    pub fn poll(&mut self, timeout: Duration, mut on_answer: impl FnMut(&str, Answer)) -> Result<bool> {
        let Some(message) = self.consumer.poll(timeout).transpose()? else { return Ok(false) };
        let id = std::str::from_utf8(message.key().unwrap_or_default())?;
        self.next[message.partition() as usize] = message.offset() + 1;
        self.counts.records += 1;
        let Some(json) = message.payload() else {
            self.newest.remove(id);
            return Ok(true);
        };
        if let Some(answer) = answer(id, json)? {
            if let Answer::Bank { total, .. } = answer {
                self.counts.totals += 1;
                self.counts.never_true += u64::from(total != 0);
            }
            if self.newest.insert(id.to_owned(), answer) != Some(answer) {
                self.needed[message.partition() as usize] = message.offset() + 1;
            }
            on_answer(id, answer);
        }
        Ok(true)
    }

    /// Stops the client from prefetching, which would take CPU from the engine while it is timed.
    pub fn pause(&self) -> Result<()> {
        Ok(self.consumer.unassign()?)
    }

    /// Fetches again from where reading stopped, if it was paused.
    fn resume(&self) -> Result<()> {
        if self.consumer.assignment()?.count() > 0 {
            return Ok(());
        }
        let mut list = TopicPartitionList::new();
        for (partition, &offset) in (0..).zip(&self.next) {
            list.add_partition_offset(&self.topic, partition, Offset::Offset(offset))?;
        }
        Ok(self.consumer.assign(&list)?)
    }

    /// Whether every partition has been read up to its end. The client's position also counts transaction markers.
    fn reached(&mut self, ends: &[i64]) -> Result<bool> {
        for position in self.consumer.position()?.elements() {
            if let Offset::Offset(offset) = position.offset() {
                let next = &mut self.next[position.partition() as usize];
                *next = offset.max(*next);
            }
        }
        Ok(self.next.iter().zip(ends).all(|(next, end)| next >= end))
    }

    /// Reads up to the committed `ends`, and describes the answers that are still wrong.
    pub fn check(&mut self, ends: &[i64], expected: &Answers) -> Result<Option<String>> {
        self.resume()?;
        let mut last_read = Instant::now();
        while !self.reached(ends)? {
            while self.poll(Duration::from_millis(20), |_, _| ())? {
                last_read = Instant::now();
            }
            ensure!(last_read.elapsed().as_secs() < 60, "reading stopped at {:?}, short of {ends:?}", self.next);
        }
        let mut wrong = expected.iter().filter(|(id, answer)| self.newest.get(*id) != Some(answer));
        Ok(wrong.next().map(|(id, answer)| {
            format!("{} answers are wrong; {id} is {:?}, not {answer:?}", wrong.count() + 1, self.newest.get(id))
        }))
    }
}
