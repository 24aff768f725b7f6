//! Work that outlasts a step: an edit overtakes it, it survives a restart, and no watermark passes it.

use crate::space::Output;
use crate::stepper::Stepper;
use serde_json::{Value, json};
use settled::engine::Options;
use settled::model::Name;

const PRODUCTS: usize = 2_000;
const RULES: &str = "
rules:
  - {calculate: pricing, for: product, fields: {net: self.price * entity('rate/usd').value}}
  - {rollup: worth, for: shop, from: product, by: self.shop, fields: {net: sum(self.pricing.net)}}
  - {project: front, for: product, when: has(self.name), fields: {name: self.name}}
";

fn catalog() -> Stepper {
    let mut space = Stepper::with_rules(RULES);
    let products = (0..PRODUCTS).map(|key| (format!("product/{key}"), json!({"price": 1, "shop": "s"})));
    space.patch(json!({"rate/usd": {"value": 1}, "shop/s": {"name": "S"}})).patch(products.collect::<Value>()).settle();
    space
}

fn count(output: &Output, net: u32) -> usize {
    output.parts("/derived/pricing/net").as_object().unwrap().values().filter(|found| **found == net).count()
}

#[test]
fn an_edit_overtakes_a_fan_out_and_is_exact_at_its_own_transaction() {
    let mut space = catalog();
    let output = space.patch(json!({"rate/usd": {"value": 2}})).step(0);
    assert_eq!(output.parts("/tx")["rate/usd"], 4);

    // No rule reads the note, so only checking its reads can show that product/1500 is behind.
    let output = space.patch(json!({"product/1000": {"price": 5}, "product/1500": {"note": "x"}})).step(0);
    assert_eq!(output.parts("/derived/pricing/net"), json!({"product/1000": 10, "product/1500": 2}));
    assert_eq!(output.parts("/tx"), json!({"product/1000": 5, "product/1500": 5}));
    assert!(!space.is_settled && space.has_backlog);

    let output = space.settle();
    assert_eq!((count(&output, 2), output.evaluations["pricing"]), (PRODUCTS - 2, PRODUCTS as u64 - 2));
    assert!(space.is_settled);
}

#[test]
fn a_total_waits_for_all_that_could_move_it_even_if_its_entity_is_written() {
    let mut space = catalog();
    let output = space.patch(json!({"rate/usd": {"value": 2}, "shop/s": {"name": "T"}})).step(200);
    assert_eq!(output.early().len(), 2);
    let mut totals = vec![output.parts("/derived/worth/net")["shop/s"].clone()];
    while !space.is_settled {
        totals.push(space.step(200).parts("/derived/worth/net")["shop/s"].clone());
    }
    assert!(totals.len() > 5);
    totals.retain(|total| !total.is_null());
    assert_eq!(totals, [2 * PRODUCTS]);
}

#[test]
fn a_second_change_in_the_middle_of_a_fan_out_reaches_everyone_after_a_restart() {
    let mut space = catalog();
    let reached = count(&space.patch(json!({"rate/usd": {"value": 2}})).step(500), 2);
    assert!((500..PRODUCTS / 2).contains(&reached), "{reached}");
    space.patch(json!({"rate/usd": {"value": 3}})).step(0);
    space.restart();
    assert_eq!(count(&space.settle(), 3), PRODUCTS);
}

#[test]
fn a_change_that_is_undone_in_time_gives_no_events() {
    let mut space = catalog();
    space.patch(json!({"rate/usd": {"value": 2}})).step(0);
    assert_eq!(space.patch(json!({"rate/usd": {"value": 1}})).settle().parts("/tx"), json!({"rate/usd": 5}));
}

#[test]
fn an_edit_overtakes_a_change_of_rules() {
    let mut space = catalog();
    assert_eq!(space.rules(&RULES.replace("self.price *", "3 * self.price *")).step(0).consistent().len(), 0);
    let output = space.patch(json!({"product/999": {"note": "x"}})).step(0);
    assert_eq!((output.parts("/derived/pricing/net"), space.is_settled), (json!({"product/999": 3}), false));
    assert_eq!(count(&space.settle(), 3), PRODUCTS - 1);
}

#[test]
fn a_parked_projection_holds_up_nothing_and_then_sends_the_newest_of_each_record() {
    let (mut space, front) = (catalog(), Name::new("front"));
    space.patch(json!({"product/1": {"name": "A"}, "product/2": {"name": "A"}})).settle();
    space.engine.set_parked(front, true);
    for patch in
        [json!({"product/1": {"name": "B"}}), json!({"product/1": {"name": "C"}}), json!({"product/2": {"name": null}})]
    {
        let output = space.patch(patch).settle();
        assert_eq!((output.consistent().len(), output.projection("front"), space.is_settled), (1, json!([]), true));
    }
    space.restart();
    assert!(space.engine.projections()[0].owes);
    space.engine.set_parked(front, false);
    assert_eq!(space.settle().projection("front"), json!([["product/1", {"name": "C"}], ["product/2", null]]));
    assert!(!space.engine.projections()[0].owes);
}

#[test]
fn a_parked_projection_sends_nothing_for_a_record_that_came_back_to_what_it_was() {
    let (mut space, front) = (catalog(), Name::new("front"));
    space.patch(json!({"product/1": {"name": "A"}})).settle();
    space.engine.set_parked(front, true);
    space.patch(json!({"product/1": {"name": "B"}, "product/2": {"name": "B"}, "product/20": {"name": "B"}})).settle();
    space.restart();
    space.patch(json!({"product/1": {"name": "A"}, "product/2": {"name": null}})).settle();
    space.engine.set_parked(front, false);
    assert_eq!(space.settle().projection("front"), json!([["product/20", {"name": "B"}]]));
}

#[test]
fn small_rows_that_grow_large_are_spread_over_steps() {
    const COPIES: &str = "
rules:
  - {calculate: copy, for: product, fields: {text: entity('brand/b').text}}
  - {calculate: again, for: product, fields: {text: self.copy.text}}
  - {rollup: all, for: shop, from: product, by: self.shop, fields: {bytes: sum(size(self.again.text))}}
";
    const MEMORY_BYTES: usize = 2 << 20;
    let mut space = Stepper::with_options(COPIES, Options { memory_bytes: MEMORY_BYTES, ..Options::default() });
    let products = |keys: std::ops::Range<usize>| -> Value {
        keys.map(|key| (format!("product/{key}"), json!({"shop": "s"}))).collect()
    };
    let text = |bytes| json!({"brand/b": {"text": "x".repeat(bytes)}});
    space.patch(text(1)).patch(json!({"shop/s": {"name": "S"}})).patch(products(0..100)).settle();

    // A fan-out, entities that are written, and values that are large already.
    for (patch, events, bytes, total) in [
        (text(10_000), 100, 10_000, 1_000_000),
        (products(100..200), 100, 10_000, 2_000_000),
        (text(9_000), 200, 9_000, 1_800_000),
    ] {
        let output = space.patch(patch).settle();
        let texts = output.parts("/derived/again/text");
        let sizes: Vec<_> = texts.as_object().unwrap().values().filter_map(Value::as_str).map(str::len).collect();
        assert_eq!(sizes, vec![bytes; events]);
        assert_eq!(output.parts("/derived/all/bytes")["shop/s"], total);
        assert!(space.is_settled && space.largest_step_bytes < MEMORY_BYTES / 2, "{}", space.largest_step_bytes);
    }
}

#[test]
fn a_fan_out_from_an_entity_larger_than_a_step_goes_on_and_can_begin_again_within_a_page() {
    let mut space = Stepper::with_options(RULES, Options { memory_bytes: 0, ..Options::default() });
    let products = (0..40).map(|key| (format!("product/{key}"), json!({"price": 1})));
    space.patch(json!({"rate/usd": {"value": 1, "note": "x".repeat(100_000)}})).patch(products.collect::<Value>());
    space.settle();
    space.patch(json!({"rate/usd": {"value": 2}})).step(0);
    assert!((0..5).map(|_| count(&space.step(100), 2)).sum::<usize>() >= 5 && !space.is_settled);
    space.patch(json!({"rate/usd": {"value": 3}})).step(0);
    let mut reached = count(&space.step(100), 3);
    space.restart();
    reached += (0..100).map(|_| count(&space.step(100), 3)).sum::<usize>();
    assert_eq!((reached, space.is_settled), (40, true));
}
