//! A load too large for the oracle, whose every record is still easy to check.
//!
//! Patch number `n` sets the field `n` of one entity. So a patch that is lost, repeated or out of order shows in the
//! changelog, and the changelog says what each event must hold.

use super::Space;
use super::oracle::{Record, Topics};
use serde::Deserialize;
use std::collections::HashMap;
use std::ops::Range;

pub const RULES: &str = r#"
rules:
  - {calculate: total, for: item, fields: {n: "self.n + entity('base/b').?n.orValue(0)"}}
  - {project: totals, for: item, fields: {n: self.total.n}}
"#;
const BASE: &str = "base/b";
const ITEMS: u64 = 2_000;

/// Now and then it is the entity that all the others read.
fn target(n: u64) -> String {
    if n.is_multiple_of(2_999) { BASE.into() } else { format!("item/{}", n % ITEMS) }
}

/// Queues these patches. Over all calls, the numbers must count up from 0.
pub fn send(space: &Space, numbers: Range<u64>) {
    numbers.for_each(|n| space.producer().patch(format!(r#"{{"{}": {{"n": {n}}}}}"#, target(n))));
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
struct Fields {
    n: Option<u64>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    tx: u64,
    previous_tx: Option<u64>,
    #[serde(default)]
    fields: Fields,
    #[serde(default)]
    derived: HashMap<String, Fields>,
}

fn parse<T: serde::de::DeserializeOwned>(record: &Record) -> T {
    serde_json::from_str(record.value.as_deref().unwrap()).unwrap()
}

/// Each entity's writes, as a transaction and a number.
#[derive(Default)]
struct Writes(HashMap<String, Vec<(u64, u64)>>);

impl Writes {
    fn read(changelog: &[Record], count: u64) -> Self {
        let (mut writes, mut numbers) = (Self::default(), Vec::new());
        for (tx, record) in (1_u64..).zip(changelog) {
            assert_eq!(record.key, tx.to_string(), "the changelog has a gap or a repeat");
            for (id, n) in parse::<HashMap<String, Fields>>(record).into_iter().filter_map(|(id, it)| Some((id, it.n?)))
            {
                assert!(id == target(n) && writes.n(&id, tx) < Some(n), "repeated or out of order: {record:?}");
                writes.0.entry(id).or_default().push((tx, n));
                numbers.push(n);
            }
        }
        numbers.sort_unstable();
        assert_eq!((0..).zip(&numbers).find(|(place, n)| place != *n), None, "a patch is missing");
        assert_eq!(numbers.len() as u64, count, "the number of patches that were committed");
        writes
    }

    fn n(&self, id: &str, tx: u64) -> Option<u64> {
        let writes = self.0.get(id)?;
        writes[..writes.partition_point(|write| write.0 <= tx)].last().map(|write| write.1)
    }

    fn total(&self, id: &str, tx: u64) -> Option<u64> {
        Some(self.n(id, tx).filter(|_| id != BASE)? + self.n(BASE, tx).unwrap_or(0))
    }
}

/// Waits until the first `count` patches have settled under [`RULES`], which must have come before them. Checks that
/// each was committed once and has one early event, and that each chain of events is right and unbroken.
#[track_caller]
pub fn check(space: &Space, count: u64) -> Topics {
    let head = space.settle();
    space.await_watermark("projection.totals", head);
    let topics = space.output();
    let writes = Writes::read(&topics.changelog, count);

    let mut early = HashMap::<&str, Vec<u64>>::new();
    topics.early.iter().for_each(|record| early.entry(&record.key).or_default().push(parse::<Event>(record).tx));
    let mut events = HashMap::<&str, Event>::new();
    for record in &topics.consistent {
        let (id, event) = (record.key.as_str(), parse::<Event>(record));
        let previous = events.get(id).map(|previous| previous.tx);
        assert!(event.previous_tx == previous && previous < Some(event.tx), "{record:?} follows {previous:?}");
        let found = (event.fields.n, event.derived.get("total").and_then(|total| total.n));
        assert_eq!(found, (writes.n(id, event.tx), writes.total(id, event.tx)), "{record:?}");
        events.insert(id, event);
    }
    let mut projected = HashMap::new();
    for record in &topics.projections["totals"] {
        let total = parse::<Fields>(record).n;
        assert_eq!(total, writes.total(&record.key, record.tx.unwrap()), "{record:?}");
        assert!(projected.insert(record.key.as_str(), total).flatten() < total, "repeated: {record:?}");
    }
    for (id, written) in &writes.0 {
        let id = id.as_str();
        assert!(written.iter().map(|write| &write.0).eq(&early[id]), "the early events of {id}");
        let last = (writes.n(id, events[id].tx), writes.total(id, events[id].tx), projected.get(id).copied().flatten());
        assert_eq!(last, (writes.n(id, head), writes.total(id, head), writes.total(id, head)), "the last of {id}");
    }
    topics
}
