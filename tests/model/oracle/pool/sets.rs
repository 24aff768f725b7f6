//! Rules that read sets: `find`, `members` and `reachable`.

use super::super::values::number;
use super::super::world::Outcome;
use super::{Body, Rule, group, links};
use rust_decimal::Decimal;
use serde_json::{Value, json};

pub static RULES: &[Rule] = &[
    Rule {
        name: "orders",
        for_type: "product",
        yaml: "
            calculate: orders
            let:
              lines: find('line', 'product', self)
            fields:
              lines: lines
              quantity: sum(lines.map(line, line.?quantity.orValue(0)))",
        body: Body::Group(|e| {
            let lines = e.find("line", "product", &e.link())?;
            let quantity: Outcome<Decimal> = lines.iter().map(|line| line.number_or_zero("quantity")).sum();
            group(json!({"lines": links(&lines), "quantity": number(quantity?)}))
        }),
    },
    Rule {
        name: "peers",
        for_type: "product",
        yaml: "
            calculate: peers
            when: has(self.price)
            fields:
              priced: find('product', 'price', self.price)",
        body: Body::Group(|e| match e.optional("price")? {
            Value::Null => Ok(Value::Null),
            price => group(json!({"priced": links(&e.find("product", "price", &price)?)})),
        }),
    },
    Rule {
        name: "peers",
        for_type: "product",
        yaml: "
            calculate: peers
            fields:
              onSale: self.?parts.orValue([]).filter(part, inContext(part, 'sale'))
              wide: size(find('product', 'size.width', 3))",
        body: Body::Group(|e| {
            let mut on_sale = Vec::new();
            for part in e.linked("parts")? {
                on_sale.extend(part.in_context("sale")?.then_some(part));
            }
            group(json!({"onSale": links(&on_sale), "wide": e.find("product", "size.width", &json!(3))?.len()}))
        }),
    },
    Rule {
        name: "bargains",
        for_type: "shop",
        yaml: "
            calculate: bargains
            fields:
              danish: size(find('product', 'markets', 'dk'))
              prices: find('product', 'pricing.discounted', true).map(product, product.pricing.net)",
        body: Body::Group(|e| {
            let found = e.find("product", "pricing.discounted", &json!(true))?;
            let prices: Outcome = found.iter().map(|product| product.get("pricing.net")).collect();
            group(json!({"danish": e.find("product", "markets", &json!("dk"))?.len(), "prices": prices?}))
        }),
    },
    Rule {
        name: "shelf",
        for_type: "shop",
        yaml: "
            calculate: shelf
            fields:
              sale: members('sale')",
        body: Body::Group(|e| group(json!({"sale": links(&e.members("sale")?)}))),
    },
    Rule {
        name: "outlets",
        for_type: "category",
        yaml: "
            calculate: outlets
            fields:
              danish: members('market:dk')
              direct: inContext(self, 'outlet')
              outlet: members('outlet')",
        body: Body::Group(|e| {
            let (danish, outlet) = (links(&e.members("market:dk")?), links(&e.members("outlet")?));
            group(json!({"danish": danish, "direct": e.in_context("outlet")?, "outlet": outlet}))
        }),
    },
    Rule {
        name: "ancestry",
        for_type: "category",
        yaml: "
            calculate: ancestry
            fields:
              ids: reachable(self, 'parent').map(category, id(category)).sort()",
        body: Body::Group(|e| group(json!({"ids": e.reachable("parent")?}))),
    },
    Rule {
        name: "ancestry",
        for_type: "product",
        yaml: "
            calculate: ancestry
            fields:
              ids: reachable(self, 'parts').map(part, id(part)).sort()",
        body: Body::Group(|e| group(json!({"ids": e.reachable("parts")?}))),
    },
    // Recursion through a set of facts.
    Rule {
        name: "branches",
        for_type: "category",
        yaml: "
            calculate: branches
            fields:
              count: 1 + sum(find('category', 'parent', self).map(child, child.branches.count))",
        body: Body::Group(|e| {
            let children = e.find("category", "parent", &e.link())?;
            let below: Outcome<Decimal> = children.iter().map(|child| child.number("branches.count")).sum();
            group(json!({"count": number(Decimal::ONE + below?)}))
        }),
    },
];
