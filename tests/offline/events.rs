//! Early and consistent events.

use crate::space::{Space, link};
use serde_json::json;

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
