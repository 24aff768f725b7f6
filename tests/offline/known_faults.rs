//! Faults that users of other stream processors have reported, restated for Settled.

use crate::space::{Space, link};
use crate::stepper::Stepper;
use serde_json::json;

const ORDERS: &str = "rules: [{reference: buyer, for: order, to: self.customer, copy: [name]}]";

fn orders() -> Space {
    let mut space = Space::with_rules(ORDERS);
    space.patch(json!({"customer/c1": {"name": "Ada"}, "customer/c2": {"name": "Bo"}}));
    space
}

/// KAFKA-16407
#[test]
fn a_link_that_comes_and_goes_leaves_no_subscription() {
    let mut space = orders();
    assert_eq!(space.patch(json!({"order/o": {"n": 1}})).parts("/derived"), json!({"order/o": null}));
    let output = space.patch(json!({"order/o": {"customer": link("customer/c1")}}));
    assert_eq!(output.parts("/changes/derived"), json!({"order/o": {"buyer": {"id": "customer/c1", "name": "Ada"}}}));
    let output = space.patch(json!({"order/o": {"customer": null}}));
    assert_eq!(output.parts("/changes/derived"), json!({"order/o": {"buyer": null}}));
    let output = space.patch(json!({"customer/c1": {"name": "Ava"}}));
    assert_eq!((output.parts("/tx"), output.evaluated()), (json!({"customer/c1": 6}), String::new()));
}

/// KAFKA-16394
#[test]
fn moving_a_link_is_one_update_and_deleting_is_one_deletion() {
    let mut space = orders();
    space.patch(json!({"order/o": {"customer": link("customer/c1")}}));
    let (fields, derived) =
        (json!({"customer": link("customer/c2")}), json!({"buyer": {"id": "customer/c2", "name": "Bo"}}));
    assert_eq!(
        space.patch(json!({"order/o": fields})).consistent(),
        [json!({"id": "order/o", "tx": 4, "previousTx": 3, "fields": fields, "derived": derived,
            "changes": {"fields": fields, "derived": derived}})]
    );
    assert_eq!(
        space.patch(json!({"order/o": null})).consistent(),
        [json!({"id": "order/o", "tx": 5, "previousTx": 4, "deleted": true,
            "changes": {"fields": {"customer": null}, "derived": {"buyer": null}}})]
    );
}

/// apache/kafka pull request 5527
#[test]
fn a_link_to_nothing_clears_the_copy_until_its_target_comes() {
    let mut space = orders();
    space.patch(json!({"order/o": {"customer": link("customer/c1")}}));
    let output = space.patch(json!({"order/o": {"customer": link("customer/c9")}}));
    assert_eq!(output.parts("/changes/derived/buyer"), json!({"order/o": {"id": "customer/c9", "name": null}}));
    let output = space.patch(json!({"customer/c9": {"name": "Cy"}}));
    assert_eq!(output.parts("/changes/derived/buyer"), json!({"customer/c9": null, "order/o": {"name": "Cy"}}));
}

/// rust-rdkafka 676
#[test]
fn a_change_that_reaches_150_000_entities_updates_each_once() {
    const COUNT: usize = 150_000;
    let mut space = Stepper::with_rules(ORDERS);
    for order in 0..COUNT {
        space.patch(format!(r##"{{"order/{order}": {{"customer": {{"#link": "customer/c1"}}}}}}"##));
    }
    space.settle();
    let output = space.patch(json!({"customer/c1": {"name": "Ada"}})).settle();
    let names = output.parts("/changes/derived/buyer/name");
    assert_eq!(names.as_object().unwrap().values().filter(|name| *name == "Ada").count(), COUNT);
    assert_eq!(output.evaluated(), format!("buyer {COUNT}"));
}

/// pgsync 422
#[test]
fn a_field_that_no_rule_reads_runs_no_rule() {
    let mut space = orders();
    space.patch(json!({"order/o": {"customer": link("customer/c1")}}));
    let output = space.patch(json!({"order/o": {"note": "x"}, "customer/c1": {"note": "x"}}));
    let changes = json!({"fields": {"note": "x"}});
    assert_eq!(output.parts("/changes"), json!({"customer/c1": changes, "order/o": changes}));
    assert_eq!(output.evaluated(), "");
}

/// pgsync 552
#[test]
fn the_first_member_of_an_empty_set_is_noticed() {
    let mut space = Space::with_rules(
        r#"
rules:
  - {calculate: found, for: order, fields: {lines: "find('line', 'order', self)"}}
  - {rollup: total, for: order, from: line, by: self.order, fields: {units: sum(self.n), most: max(self.n)}}"#,
    );
    let output = space.patch(json!({"order/o": {"n": 1}}));
    assert_eq!(output.parts("/derived"), json!({"order/o": {"found": {"lines": []}, "total": {"units": 0}}}));
    let output = space.patch(json!({"line/l": {"order": link("order/o"), "n": 2}}));
    let derived = json!({"found": {"lines": [link("line/l")]}, "total": {"units": 2, "most": 2}});
    assert_eq!(output.parts("/derived"), json!({"line/l": null, "order/o": derived}));
}

fn positive(above: i32) -> String {
    format!("rules: [{{project: big, for: a, when: self.x > {above}, fields: {{x: self.x}}}}]")
}

/// ksql 6405
#[test]
fn a_projection_sends_a_tombstone_only_for_a_record_that_it_sent() {
    let mut space = Space::with_rules(&positive(0));
    let records = [-5, 1, -1, -2].map(|x| space.patch(json!({"a/1": {"x": x}})).projection("big"));
    assert_eq!(json!(records), json!([[], [["a/1", {"x": 1}]], [["a/1", null]], []]));
}

/// ksql 6493, risingwave 13102
#[test]
fn narrowing_a_projection_retracts_only_what_left() {
    let mut space = Space::with_rules(&positive(0));
    space.patch(json!({"a/0": {"x": 0}, "a/1": {"x": 1}, "a/2": {"x": 2}}));
    let output = space.rules(&positive(1));
    assert_eq!((output.projection("big"), output.consistent()), (json!([["a/1", null]]), vec![]));
    let output = space.rules(&positive(1));
    assert_eq!((output.evaluated(), output.records), (String::new(), vec![]));
}

/// materialize 6861
#[test]
fn one_division_by_zero_fails_one_entity_until_it_is_mended() {
    let mut space = Stepper::with_rules("rules: [{calculate: unit, for: a, fields: {price: 6 / self.n}}]");
    let output = space.patch(json!({"a/1": {"n": 0}, "a/2": {"n": 2}})).step(0);
    assert_eq!(output.parts("/derived/unit/price"), json!({"a/1": null, "a/2": 3}));
    let errors = output.parts("/errors/unit");
    assert!(errors["a/1"].as_str().unwrap().contains("zero") && errors["a/2"].is_null(), "{errors}");
    assert!(space.is_settled);
    let derived = json!({"unit": {"price": 2}});
    assert_eq!(
        space.patch(json!({"a/1": {"n": 3}})).step(0).consistent(),
        [json!({"id": "a/1", "tx": 3, "previousTx": 2, "fields": {"n": 3}, "derived": derived,
            "changes": {"fields": {"n": 3}, "derived": derived}})]
    );
}

const SALE: &str = r#"rules: [{calculate: pricing, for: product, fields: {net: "reached(self.ends) ? 10 : 8"}}]"#;

/// algoliasearch-magento 264
#[test]
fn a_sale_ends_on_time_though_nothing_is_written() {
    let mut space = Space::with_rules(SALE);
    let output = space.patch(json!({"product/p": {"ends": "2027-01-02T10:00:02Z"}}));
    assert_eq!(output.parts("/derived/pricing/net"), json!({"product/p": 8}));
    assert_eq!(space.advance_to("2027-01-02T10:00:01.999Z").records, []);
    let output = space.advance_to("2027-01-02T10:00:02Z");
    assert_eq!((output.changelog(), output.early()), (vec![json!({})], vec![]));
    assert_eq!(output.parts("/changes"), json!({"product/p": {"derived": {"pricing": {"net": 10}}}}));
    assert_eq!(space.advance_to("2030-01-01T00:00:00Z").records, []);
}

/// FLINK-20217
#[test]
fn timers_that_fell_due_while_stopped_fire_once_each_and_hold_up_no_patch() {
    const COUNT: usize = 200_000;
    let mut space = Stepper::with_rules(SALE);
    for product in 0..COUNT {
        space.patch(format!(r#"{{"product/{product}": {{"ends": "2027-01-02T11:00:{:02}Z"}}}}"#, product % 60));
    }
    space.settle();
    space.restart();
    space.tick_at("2027-01-02T12:00:00Z");

    let (mut ended, mut steps) = (std::collections::HashSet::new(), 0);
    while steps == 0 || !space.is_settled {
        steps += 1;
        let mut events = space.patch(json!({"note/n": {"step": steps}})).step(20_000).consistent();
        assert_eq!(events.remove(0)["fields"], json!({"step": steps}));
        for event in events {
            assert_eq!(event["changes"], json!({"derived": {"pricing": {"net": 10}}}));
            assert!(ended.insert(event["id"].to_string()), "a second event: {event}");
        }
        if steps == 4 {
            space.restart();
        }
    }
    assert_eq!((ended.len(), steps, space.engine.next_due()), (COUNT, 10, None));
}
