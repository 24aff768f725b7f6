//! The examples in the manual's pages on rules, run as they are written.

use crate::space::{Space, link, parse};
use serde_json::json;

const RULES: &str = include_str!("../../docs/rules.md");
const EXPRESSIONS: &str = include_str!("../../docs/expressions.md");

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn example(kind: &str) -> &'static str {
    blocks(RULES, "yaml").find(|block| block.starts_with(&format!("- {kind}:"))).unwrap()
}

/// A space with these rules, and all that the examples read but the product itself.
fn shop(rules: &str) -> Space {
    let mut space = Space::with_rules(rules);
    space.patch(json!({"rate/USD": {"value": 0.5}, "brand/b1": {"name": "Fjell", "logo": "fjell.svg"},
        "stock/p1": {"quantity": 1}, "line/1": {"product": "p1", "status": "paid", "quantity": 3}}));
    space
}

#[test]
fn the_first_rule_and_the_first_expressions_give_their_values() {
    let product = json!({"product/p1": {"price": 19.99, "currency": "USD"}});
    let output = shop(blocks(RULES, "yaml").next().unwrap()).patch(&product);
    assert_eq!(output.parts("/derived"), json!({"product/p1": {"pricing": {"net": 10}}}));

    let fields = blocks(EXPRESSIONS, "yaml").next().unwrap().replace('\n', "\n    ");
    let output = shop(&format!("rules:\n- calculate: all\n  for: product\n  fields:\n    {fields}")).patch(&product);
    assert_eq!(output.parts("/derived/all"), json!({"product/p1": {"net": 10, "inStock": true, "units": 3}}));
}

#[test]
fn the_example_of_each_kind_gives_what_the_page_says() {
    let kinds = ["calculate", "context", "assess", "reference", "rollup", "project"].map(example).concat();
    let fields = json!({"name": "Shoe", "price": 9, "listPrice": 9, "markets": ["dk", "se"], "prices": {"dk": 8, "se": 9},
        "pricing": {"net": {"dk": 8, "se": 9}}, "brand": link("brand/b1"), "parent": link("brand/b1")});
    let output = shop(&format!("rules:\n{kinds}")).patch(json!({"product/p1": fields}));

    let mut attributes = fields;
    attributes["logo"] = json!("fjell.svg");
    let quality = parse(blocks(RULES, "json").next().unwrap());
    let brand = parse(example("reference").lines().next().unwrap().split_once("# ").unwrap().1);
    let sales = json!({"units": 3, "lines": 1, "largest": 3});
    assert_eq!(
        output.parts("/derived"),
        json!({"product/p1": {"attributes": attributes, "quality": quality, "brandInfo": brand, "sales": sales}})
    );
    assert_eq!(output.parts("/contexts"), json!({"product/p1": ["sale:dk"]}));
    assert_eq!(
        output.projection("storefront"),
        json!([["product/p1@dk", {"name": "Shoe", "price": 8}], ["product/p1@se", {"name": "Shoe", "price": 9}]])
    );
}
