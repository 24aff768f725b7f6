//! Work too large for one step: it is done once, and new patches go past it unless it has grown too old.

use crate::known_faults::ORDERS;
use crate::support::{Message, Space, disk};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use settled::kafka::{self, Settings};
use settled::log::{Outbox, Wanted};
use settled::store::MemoryStore;
use settled::worker::{Metrics, Need, Options, Shard};
use std::collections::HashSet;
use std::sync::Arc;

const PER_PATCH: usize = 1_000;

fn create(space: &Space, kind: &str, count: usize, fields: impl Fn(usize) -> Value) {
    for start in (0..count).step_by(PER_PATCH) {
        space
            .producer()
            .patch((start..start + PER_PATCH).map(|n| (format!("{kind}/{n}"), fields(n))).collect::<Value>());
    }
}

/// Checks that `count` entities of a type have one event each, with these changes. Gives the other events' places.
#[track_caller]
fn assert_once_each(events: &[Message], kind: &str, count: usize, changes: &Value) -> Vec<usize> {
    let (mut seen, mut others, ending) = (HashSet::new(), Vec::new(), format!(r#""changes":{changes}}}"#));
    for (place, event) in events.iter().enumerate() {
        if event.key().starts_with(kind) {
            let is_right = event.value.as_ref().unwrap().ends_with(ending.as_bytes());
            assert!(is_right && seen.insert(event.key()), "wrong or repeated: {}", event.json());
        } else {
            others.push(place);
        }
    }
    assert_eq!(seen.len(), count);
    others
}

/// rust-rdkafka 676
#[test]
fn a_fan_out_to_150_000_updates_each_once_and_is_overtaken_unless_back_pressure_holds() {
    const COUNT: usize = 150_000;
    let (space, disk) = (Space::with_layout(1, 1), disk());
    let instance = space.start(&disk);
    space.apply(ORDERS);
    create(&space, "order", COUNT, |_| json!({"customer": {"#link": "customer/c1"}}));
    space.settle();

    // Says whether a patch that is sent just after a renaming has its event before the renaming's last.
    let is_overtaken = |name: &str| {
        let (mut reader, mut early) = (space.follow_from_end("consistent"), space.follow_from_end("early"));
        space.producer().patch(json!({"customer/c1": {"name": name}}));
        early.take(1);
        space.producer().patch(json!({"note/n": {"after": name}}));
        let head = space.settle();
        let events = reader.take(COUNT + 2);
        assert_eq!(space.await_watermark("events", head)["offsets"]["0"], events[COUNT + 1].offset + 1);
        assert_once_each(&events, "order/", COUNT, &json!({"derived": {"buyer": {"name": name}}}));
        let note = events.iter().position(|event| event.key() == "note/n").unwrap();
        events[note..].iter().any(|event| event.key().starts_with("order/"))
    };
    assert!(is_overtaken("Ada"));
    instance.stop();
    let instance = space.spawn(&disk, "--max-watermark-age 1ms").ready();
    assert!(!is_overtaken("Bo"));
    assert_eq!(instance.metric("settled_recoveries_total"), Some(0.0));
}

/// Runs the shard in this process, on a clock that stands still in the past, until the changelog has reached `head`.
fn run_in_the_past(space: &Space, now: Timestamp, head: u64) {
    let settings = Settings { brokers: space.brokers.clone(), space: space.name.clone(), ..Settings::default() };
    let (log, options) = (kafka::connect(settings).unwrap(), Options::default());
    let (layout, metrics) = (log.init(Wanted::default()).unwrap(), Metrics::register(&options.registry).unwrap());
    let shard = Shard::new(log, Arc::new(MemoryStore::default()), 0, layout, options, metrics);
    let (mut stepper, mut committer) = shard.recover(now, || true).unwrap().unwrap();
    let mut changelog = space.follow("changelog");
    let mut logged = 0;
    crate::support::eventually("the patches to be committed", || {
        while stepper.take(now).unwrap() != Need::Nothing {
            committer.commit(stepper.close(now, false).unwrap(), now).unwrap();
            stepper.reopen(Outbox::default());
        }
        logged += std::iter::from_fn(|| changelog.poll(std::time::Duration::ZERO)).count() as u64;
        (logged == head).then_some(())
    });
}

/// FLINK-20217
#[test]
fn timers_that_fell_due_while_stopped_fire_once_each_through_a_kill_and_hold_up_no_patch() {
    const COUNT: usize = 200_000;
    let (space, disk) = (Space::with_layout(1, 1), disk());
    let then = Timestamp::now() - SignedDuration::from_hours(2);
    let rules = "rules: [{context: over, for: sale, when: reached(self.ends)}]";
    space.producer().send("control", None, json!({"rules": rules}).to_string(), &[]);
    create(
        &space,
        "sale",
        COUNT,
        |n| json!({"ends": (then + SignedDuration::from_secs(1 + n as i64 % 600)).to_string()}),
    );
    let loaded = (1 + COUNT / PER_PATCH) as u64;
    run_in_the_past(&space, then, loaded);

    let mut reader = space.follow_from_end("consistent");
    space.producer().patch(json!({"note/first": {"n": 1}}));
    let instance = space.start(&disk);
    instance.await_metric(r#"settled_evaluations_total{rule="over"}"#, |evaluations| evaluations > 0.0);
    instance.kill();
    space.producer().patch(json!({"note/second": {"n": 1}}));
    let instance = space.start(&disk);
    let head = space.settle();

    let events = reader.take(COUNT + 2);
    assert_eq!(space.await_watermark("events", head)["offsets"]["0"], events[COUNT + 1].offset + 1);
    let notes = assert_once_each(&events, "sale/", COUNT, &json!({"entered": ["over"]}));
    assert!(notes[1] < COUNT, "the patches waited for every timer");
    // A commit's marker takes an offset.
    assert!(events.windows(2).filter(|pair| pair[1].offset > pair[0].offset + 1).count() >= 5);
    let after_the_kill = instance.metric(r#"settled_evaluations_total{rule="over"}"#).unwrap();
    assert!(0.0 < after_the_kill && after_the_kill < COUNT as f64, "{after_the_kill}");
}
