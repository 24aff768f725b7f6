//! Rollups: of facts, of derived values, of other rollups, and of themselves.

use super::super::values::{as_decimal, number};
use super::super::world::{Entity, Outcome, decimal};
use super::catalog::per_width;
use super::{Body, Rollup, Rule, group};
use rust_decimal::Decimal;
use serde_json::{Value, json};

pub static RULES: &[Rule] = &[
    Rule {
        name: "sales",
        for_type: "product",
        yaml: "
            rollup: sales
            from: line
            by: self.product
            where: self.status == 'paid'
            fields: {largest: max(self.quantity), lines: count(), units: sum(self.quantity)}",
        body: Body::Rollup(Rollup {
            from: "line",
            by: |e| e.get("product"),
            row: |e| match e.get("status")? == "paid" {
                true => Ok(Some(vec![e.get("quantity")?, json!(1), e.get("quantity")?])),
                false => Ok(None),
            },
            columns: &[("largest", max), ("lines", sum), ("units", sum)],
        }),
    },
    Rule {
        name: "sales",
        for_type: "product",
        yaml: "
            rollup: sales
            from: line
            by: self.product
            fields: {lines: count(), units: sum(self.?quantity)}",
        body: Body::Rollup(Rollup {
            from: "line",
            by: |e| e.get("product"),
            row: |e| Ok(Some(vec![json!(1), e.optional("quantity")?])),
            columns: &[("lines", sum), ("units", sum)],
        }),
    },
    Rule {
        name: "range",
        for_type: "category",
        yaml: "
            rollup: range
            from: product
            by: self.category
            fields:
              cheapest: min(self.?pricing.?net)
              dearest: max(self.?pricing.?net)
              first: min(self.?name)
              mean: avg(self.?unit.?share)
              shares: sum(self.?unit.?share)",
        body: Body::Rollup(Rollup {
            from: "product",
            by: |e| e.get("category"),
            row: |e| row(e, &["pricing.net", "pricing.net", "name", "unit.share", "unit.share"]),
            columns: &[("cheapest", min), ("dearest", max), ("first", min), ("mean", avg), ("shares", sum)],
        }),
    },
    // Its `by` reads a rule, and can divide by zero.
    Rule {
        name: "picks",
        for_type: "category",
        yaml: r#"
            rollup: picks
            from: product
            by: "self.pricing.discounted ? self.category : self.price / self.size.width > 2 ? 'c0' : null"
            fields: {count: count(), prices: sum(self.price)}"#,
        body: Body::Rollup(Rollup {
            from: "product",
            by: |e| match e.flag("pricing.discounted")? {
                true => e.get("category"),
                false => Ok(json!((per_width(e)? > Decimal::TWO).then_some("c0"))),
            },
            row: |e| Ok(Some(vec![json!(1), number(decimal(&e.get("price")?)?)])),
            columns: &[("count", sum), ("prices", sum)],
        }),
    },
    Rule {
        name: "totals",
        for_type: "shop",
        yaml: r#"
            rollup: totals
            from: category
            by: "'main'"
            fields: {lowest: min(self.?range.?cheapest), shares: sum(self.?range.?shares)}"#,
        body: Body::Rollup(Rollup {
            from: "category",
            by: |_| Ok(json!("main")),
            row: |e| row(e, &["range.cheapest", "range.shares"]),
            columns: &[("lowest", min), ("shares", sum)],
        }),
    },
    Rule {
        name: "subtree",
        for_type: "category",
        yaml: "
            rollup: subtree
            from: category
            by: self.parent
            fields: {heaviest: max(self.?load.?total), total: sum(self.?load.?total)}",
        body: Body::Rollup(Rollup {
            from: "category",
            by: |e| e.get("parent"),
            row: |e| row(e, &["load.total", "load.total"]),
            columns: &[("heaviest", max), ("total", sum)],
        }),
    },
    Rule {
        name: "load",
        for_type: "category",
        yaml: "
            calculate: load
            fields:
              total: self.weight + self.?subtree.?total.orValue(0)",
        body: Body::Group(|e| {
            group(json!({"total": number(e.number("weight")? + e.number_or_zero("subtree.total")?)}))
        }),
    },
    Rule {
        name: "uses",
        for_type: "product",
        yaml: "
            rollup: uses
            from: product
            by: self.parts
            fields: {paths: sum(1 + self.uses.paths)}",
        body: Body::Rollup(Rollup {
            from: "product",
            by: |e| e.get("parts"),
            row: |e| Ok(Some(vec![number(Decimal::ONE + e.number("uses.paths")?)])),
            columns: &[("paths", sum)],
        }),
    },
];

fn row(e: &Entity, paths: &[&str]) -> Outcome<Option<Vec<Value>>> {
    paths.iter().map(|path| e.optional(path)).collect::<Outcome<_>>().map(Some)
}

/// Adds in units of 10^-28, which is exact for the small numbers that histories draw, and rounds once.
fn total(values: &[&Value]) -> Decimal {
    let units = |term: Decimal| term.mantissa() * 10_i128.pow(28 - term.scale());
    let exact: i128 = values.iter().map(|value| units(as_decimal(value).unwrap())).sum();
    let rounded = |dropped| {
        let unit = 10_i128.pow(dropped);
        Decimal::try_from_i128_with_scale((exact + exact.signum() * (unit / 2)) / unit, 28 - dropped).ok()
    };
    (0..=28).find_map(rounded).unwrap()
}

fn sum(values: &[&Value]) -> Value {
    number(total(values))
}

fn avg(values: &[&Value]) -> Value {
    total(values).normalize().checked_div(values.len().into()).map_or(Value::Null, number)
}

fn min(values: &[&Value]) -> Value {
    json!(values.iter().min_by_key(|value| (value.as_str(), as_decimal(value))))
}

fn max(values: &[&Value]) -> Value {
    json!(values.iter().max_by_key(|value| (value.as_str(), as_decimal(value))))
}
