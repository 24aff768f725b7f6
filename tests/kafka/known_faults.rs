//! Faults that users of other stream processors have reported. `crashes` and `backlog` have the large ones.

use crate::Running;
use crate::support::oracle::values::link;
use crate::support::{PATIENCE, Producer, Space, disk};
use rdkafka::producer::Producer as _;
use serde_json::json;

pub const ORDERS: &str = "rules: [{reference: buyer, for: order, to: self.customer, copy: [name]}]";

/// KAFKA-16407, KAFKA-16394, apache/kafka pull request 5527, pgsync 422
#[test]
fn links_that_come_go_move_and_dangle_give_exactly_their_events() {
    let running = Running::with_rules(ORDERS);
    let evaluations = || running.instance.metric("settled_evaluations_total");
    for patch in [
        json!({"customer/c1": {"name": "Ada"}, "customer/c2": {"name": "Bo"}, "order/o": {"n": 1}}),
        json!({"order/o": {"customer": link("customer/c1")}}),
        json!({"order/o": {"customer": null}}),
        json!({"customer/c1": {"name": "Ava"}}),
        json!({"order/o": {"customer": link("customer/c1")}}),
        json!({"order/o": {"customer": link("customer/c9")}}),
        json!({"customer/c9": {"name": "Cy"}}),
        json!({"order/o": {"customer": link("customer/c2")}}),
    ] {
        running.space.patch(patch);
    }
    let before = evaluations();
    running.space.patch(json!({"order/o": {"note": "x"}, "customer/c2": {"note": "x"}}));
    assert_eq!((before, evaluations()), (Some(7.0), Some(7.0)));
    running.space.patch(json!({"order/o": null}));

    let events = running.events("order/o");
    let events = events.iter().map(|it| json!([it["previousTx"], it["tx"], it["derived"]["buyer"], it["deleted"]]));
    assert_eq!(
        events.collect::<Vec<_>>(),
        [
            json!([null, 2, null, null]),
            json!([2, 3, {"id": "customer/c1", "name": "Ada"}, null]),
            json!([3, 4, null, null]),
            json!([4, 6, {"id": "customer/c1", "name": "Ava"}, null]),
            json!([6, 7, {"id": "customer/c9"}, null]),
            json!([7, 8, {"id": "customer/c9", "name": "Cy"}, null]),
            json!([8, 9, {"id": "customer/c2", "name": "Bo"}, null]),
            json!([9, 10, {"id": "customer/c2", "name": "Bo"}, null]),
            json!([10, 11, null, true]),
        ]
    );
}

/// risingwave 24717
#[test]
fn a_cold_start_on_an_idle_topic_that_ends_in_a_marker_or_an_aborted_transaction_has_no_lag() {
    let space = Space::with_layout(1, 1);
    let producer = Producer::new(&space, &[("transactional.id", &space.topic("test"))]);
    producer.client.init_transactions(PATIENCE).unwrap();
    for (n, commits) in [(1, true), (2, false)] {
        producer.client.begin_transaction().unwrap();
        producer.patch(json!({"a/1": {"n": n}}));
        producer.flush();
        match commits {
            true => producer.client.commit_transaction(PATIENCE).unwrap(),
            false => producer.client.abort_transaction(PATIENCE).unwrap(),
        }
        crate::support::eventually("the marker", || (space.ends("patches") == [2 * n]).then_some(()));
        let disk = disk();
        let instance = space.start(&disk);
        let lag = format!(r#"settled_consumer_lag_records{{partition="0",topic="{}"}}"#, space.topic("patches"));
        instance.await_metric(&lag, |lag| lag == 0.0);
        space.await_watermark("events", 1);
        instance.stop();
        assert_eq!(space.values("early").iter().map(|event| &event["changes"]).collect::<Vec<_>>(), [&json!({"n": 1})]);
    }
}
