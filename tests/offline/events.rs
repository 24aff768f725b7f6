//! Early and consistent events.

use crate::space::{Space, link, parse};
use crate::stepper::Stepper;
use serde_json::json;
use settled::log::Topic;

const SHOP: &str = "
rules:
  - calculate: pricing
    for: product
    fields: {net: self.price * self.rate.value, cheap: self.price < 10}
  - context: sale
    for: product
    when: self.pricing.cheap
  - project: front
    for: product
    fields: {net: self.pricing.net}
";

#[test]
fn an_edit_gives_an_early_event_and_then_the_settled_entity() {
    let mut space = Space::with_rules(SHOP);
    space.patch(json!({"rate/usd": {"value": 2}, "product/p": {"price": 20, "rate": link("rate/usd")}}));

    let output = space.patch(json!({"product/p": {"price": 5}}));
    assert_eq!(output.changelog(), [json!({"product/p": {"price": 5}})]);
    assert_eq!(
        output.early(),
        [json!({"id": "product/p", "tx": 3, "changes": {"price": 5}, "pending": ["front", "pricing", "sale"]})]
    );
    assert_eq!(
        output.consistent(),
        [json!({"id": "product/p", "tx": 3, "previousTx": 2,
            "fields": {"price": 5, "rate": link("rate/usd")},
            "derived": {"pricing": {"net": 10, "cheap": true}},
            "contexts": ["sale"],
            "changes": {"fields": {"price": 5}, "derived": {"pricing": {"net": 10, "cheap": true}}, "entered": ["sale"]}})]
    );
    assert_eq!(output.projection("front"), json!([["product/p", {"net": 10}]]));
    assert_eq!(output.evaluated(), "front 1, pricing 1, sale 1");
}

/// A shop in which transaction 2 made product/p, which is on sale.
fn shop() -> Stepper {
    let mut space = Stepper::with_rules(SHOP);
    space.patch(json!({"rate/usd": {"value": 2}, "product/p": {"price": 5, "rate": link("rate/usd")}})).settle();
    space
}

#[test]
fn a_first_event_is_the_difference_from_nothing() {
    let output = Space::with_rules(SHOP).patch(json!({"product/p": {"price": 5, "rate": {"value": 2}}}));
    let (fields, derived) = (json!({"price": 5, "rate": {"value": 2}}), json!({"pricing": {"net": 10, "cheap": true}}));
    assert_eq!(
        output.early(),
        [json!({"id": "product/p", "tx": 2, "changes": fields, "pending": ["front", "pricing", "sale"]})]
    );
    assert_eq!(
        output.consistent(),
        [
            json!({"id": "product/p", "tx": 2, "previousTx": null, "fields": fields, "derived": derived, "contexts": ["sale"],
            "changes": {"fields": fields, "derived": derived, "entered": ["sale"]}})
        ]
    );
}

#[test]
fn an_entity_that_was_not_written_has_no_early_event_and_only_its_difference() {
    let output = shop().patch(json!({"rate/usd": {"value": 3}})).settle();
    assert_eq!(output.early(), [json!({"id": "rate/usd", "tx": 3, "changes": {"value": 3}})]);
    assert_eq!(
        output.parts("/changes"),
        json!({"product/p": {"derived": {"pricing": {"net": 15}}}, "rate/usd": {"fields": {"value": 3}}})
    );
}

#[test]
fn a_deletion_is_the_difference_to_nothing_and_starts_a_new_chain() {
    let mut space = shop();
    let output = space.patch(json!({"product/p": null})).settle();
    assert_eq!(output.early(), [json!({"id": "product/p", "tx": 3, "changes": null})]);
    assert_eq!(
        output.consistent(),
        [json!({"id": "product/p", "tx": 3, "previousTx": 2, "deleted": true,
            "changes": {"fields": {"price": null, "rate": null}, "derived": {"pricing": null}, "left": ["sale"]}})]
    );
    assert_eq!(output.projection("front"), json!([["product/p", null]]));
    assert_eq!(
        space.patch(json!({"product/p": {"price": 1}})).settle().parts("/previousTx"),
        json!({"product/p": null})
    );
}

#[test]
fn a_burst_that_cancels_out_still_ends_in_a_consistent_event() {
    let mut space = shop();
    space.patch(json!({"product/p": {"price": 50}, "note/n": {"x": 1}}));
    let output = space.patch(json!({"product/p": {"price": 5}, "note/n": null})).settle();
    assert_eq!(output.early().iter().map(|event| event["tx"].clone()).collect::<Vec<_>>(), [3, 4, 3, 4]);
    assert_eq!(
        output.consistent(),
        [
            json!({"id": "note/n", "tx": 4, "previousTx": null, "deleted": true}),
            json!({"id": "product/p", "tx": 4, "previousTx": 2, "fields": {"price": 5, "rate": link("rate/usd")},
                "derived": {"pricing": {"net": 10, "cheap": true}}, "contexts": ["sale"]}),
        ]
    );
    assert_eq!(output.projection("front"), json!([]));
}

#[test]
fn an_entity_deleted_and_made_again_in_one_burst_keeps_its_chain() {
    let mut space = shop();
    space.patch(json!({"product/p": null}));
    let output = space.patch(json!({"product/p": {"price": 5, "rate": {"value": 2}}})).settle();
    assert_eq!(output.parts("/previousTx"), json!({"product/p": 2}));
    assert_eq!(output.parts("/changes"), json!({"product/p": {"fields": {"rate": {"value": 2}}}}));
}

#[test]
fn pending_names_the_rules_whose_reads_were_touched_and_their_readers() {
    let mut space = shop();
    let mut pending = |patch| space.patch(patch).settle().early()[0]["pending"].clone();
    assert_eq!(pending(json!({"product/p": {"name": "Ash"}})), json!(null));
    assert_eq!(pending(json!({"product/p": {"price": 6}})), json!(["front", "pricing", "sale"]));
    let both = json!({"product/p": {"name": "Elm"}, "rate/usd": {"value": 3}});
    assert_eq!(pending(both), json!(["front", "pricing", "sale"]));
}

#[test]
fn events_and_records_carry_the_time_and_number_of_their_transaction() {
    let mut space = shop();
    let output = space.tick_at("2027-05-06T07:08:09.5Z").patch(json!({"product/p": {"price": 6}})).settle();
    for record in output.on(Topic::Early).chain(output.on(Topic::Consistent)) {
        assert_eq!(parse(record.value.as_ref().unwrap())["at"], "2027-05-06T07:08:09.500Z");
    }
    let headers: Vec<_> = output.records.iter().flat_map(|record| record.headers.clone()).collect();
    assert_eq!(headers, [("settled.tx", "3".into())]);
}

#[test]
fn fields_keep_their_digits_and_derived_numbers_have_no_trailing_zeros() {
    let output = Space::with_rules(SHOP).patch(r#"{"product/p": {"price": 19.90, "rate": {"value": 2.00}}}"#);
    assert_eq!(output.parts("/fields/price"), parse(r#"{"product/p": 19.90}"#));
    assert_eq!(output.parts("/derived/pricing/net"), parse(r#"{"product/p": 39.8}"#));
}

#[test]
fn direct_contexts_join_those_of_rules_in_order() {
    let mut space = shop();
    let output = space.patch(json!({"product/p": {"@contexts": ["z", "sale", "outlet", "z"]}})).settle();
    assert_eq!(output.parts("/contexts"), json!({"product/p": ["outlet", "sale", "z"]}));
    assert_eq!(output.parts("/changes/entered"), json!({"product/p": ["outlet", "z"]}));
    let output = space.patch(json!({"product/p": {"@contexts": ["sale"], "price": 50}})).settle();
    assert_eq!(output.parts("/contexts"), json!({"product/p": ["sale"]}));
    assert_eq!(output.parts("/changes/left"), json!({"product/p": ["outlet", "z"]}));
}

#[test]
fn a_failed_rule_has_no_value_and_its_readers_name_the_root_cause() {
    let output = shop().patch(json!({"rate/usd": null})).settle();
    let event = &output.consistent()[0];
    let root = event["errors"]["pricing"].as_str().unwrap();
    assert!(root.contains("value"), "{root}");
    let passed_on = format!("pricing of product/p failed: {root}");
    assert_eq!(
        *event,
        json!({"id": "product/p", "tx": 3, "previousTx": 2, "fields": {"price": 5, "rate": link("rate/usd")},
            "errors": {"front": passed_on, "pricing": root, "sale": passed_on},
            "changes": {"derived": {"pricing": null}, "left": ["sale"]}})
    );
    assert_eq!(output.projection("front"), json!([["product/p", null]]));
}

#[test]
fn records_of_different_entities_never_share_a_key() {
    let mut space = Space::with_rules("rules: [{project: p, for: u, each: self.items, fields: {item: item}}]");
    let record = |key: &str, item: &str| json!([key, {"item": item}]);
    let output = space.patch(json!({"u/a": {"items": ["b@c", "b%40c", "b0"]}, "u/a@b": {"items": ["c"]}}));
    assert_eq!(
        output.projection("p"),
        json!([
            record("u/a@b%2540c", "b%40c"),
            record("u/a@b%40c", "b@c"),
            record("u/a@b0", "b0"),
            record("u/a@b@c", "c")
        ])
    );
    let output = space.patch(json!({"u/a": {"items": ["b@c"]}}));
    assert_eq!(output.projection("p"), json!([["u/a@b%2540c", null], ["u/a@b0", null]]));
    assert_eq!(space.patch(json!({"u/a": null})).projection("p"), json!([["u/a@b%40c", null]]));
}
