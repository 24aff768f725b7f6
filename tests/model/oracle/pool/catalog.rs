//! Rules that read fields, links, the clock and each other.

use super::super::values::{number, object};
use super::super::world::{Cause, Entity, Outcome, Stop, and, divide};
use super::{Body, Rule, group};
use rust_decimal::{Decimal, RoundingStrategy};
use serde_json::{Value, json};

pub static RULES: &[Rule] = &[
    Rule {
        name: "offer",
        for_type: "category",
        yaml: r#"
            calculate: offer
            let:
              campaign: self.campaign
              live: has(self.campaign) && exists(campaign) && reached(campaign.starts) && !reached(campaign.ends)
              inherits: has(self.parent) && exists(self.parent)
            fields:
              percent: "live ? campaign.percent : inherits ? self.parent.offer.percent : 0""#,
        body: Body::Group(|e| {
            let exists = |field| Ok(e.linked(field)?.iter().any(Entity::exists));
            let live = exists("campaign")? && and(e.reached("campaign.starts"), || Ok(!e.reached("campaign.ends")?))?;
            let percent = match (live, exists("parent")?) {
                (true, _) => e.get("campaign.percent")?,
                (false, true) => e.get("parent.offer.percent")?,
                (false, false) => json!(0),
            };
            group(json!({ "percent": percent }))
        }),
    },
    Rule {
        name: "offer",
        for_type: "category",
        yaml: "
            calculate: offer
            fields:
              percent: self.?campaign.?percent.orValue(0)",
        body: Body::Group(|e| group(json!({"percent": number(e.number_or_zero("campaign.percent")?)}))),
    },
    Rule {
        name: "pricing",
        for_type: "product",
        yaml: "
            calculate: pricing
            when: has(self.price)
            let:
              percent: self.?category.?offer.?percent.orValue(0)
            fields:
              discounted: percent > 0
              net: round(self.price * entity('rate', self.currency).value * (100 - percent) / 100, 2)",
        body: Body::Group(|e| {
            if !e.has("price")? {
                return Ok(Value::Null);
            }
            let percent = e.number_or_zero("category.offer.percent")?;
            let gross = e.number("price")? * e.other(&format!("rate/{}", e.text("currency")?)).number("value")?;
            let net = gross * (Decimal::ONE_HUNDRED - percent) / Decimal::ONE_HUNDRED;
            let net = net.round_dp_with_strategy(2, RoundingStrategy::MidpointAwayFromZero);
            group(json!({"discounted": percent > Decimal::ZERO, "net": number(net)}))
        }),
    },
    Rule {
        name: "pricing",
        for_type: "product",
        yaml: "
            calculate: pricing
            fields:
              discounted: self.price * 2 < 10
              net: self.price * 2",
        body: Body::Group(|e| {
            let net = e.number("price")? * Decimal::TWO;
            group(json!({"discounted": net < Decimal::TEN, "net": number(net)}))
        }),
    },
    Rule {
        name: "unit",
        for_type: "product",
        yaml: "
            calculate: unit
            when: has(self.size)
            fields:
              share: self.price / self.size.width",
        body: Body::Group(|e| match e.has("size")? {
            true => group(json!({"share": number(per_width(e)?)})),
            false => Ok(Value::Null),
        }),
    },
    // It hides the field that `unit` reads.
    Rule {
        name: "size",
        for_type: "product",
        yaml: "
            calculate: size
            when: has(self.markets)
            fields:
              width: size(self.markets) * 3",
        body: Body::Group(|e| match e.has("markets")? {
            true => group(json!({"width": e.list("markets")?.len() * 3})),
            false => Ok(Value::Null),
        }),
    },
    // This one has the field's name too, and does not hide it.
    Rule {
        name: "size",
        for_type: "product",
        yaml: "
            context: size
            when: has(self.markets)",
        body: Body::Context(|e| Ok(json!(e.has("markets")?.then_some(["size"])))),
    },
    Rule {
        name: "availability",
        for_type: "product",
        yaml: "
            calculate: availability
            fields:
              inStock: entity('stock', key(self)).?quantity.orValue(0) > 0
              tracked: exists(entity('stock', key(self)))",
        body: Body::Group(|e| {
            let stock = e.other(&format!("stock/{}", e.key()));
            group(json!({"inStock": stock.number_or_zero("quantity")? > Decimal::ZERO, "tracked": stock.exists()}))
        }),
    },
    Rule {
        name: "sale",
        for_type: "product",
        yaml: "
            context: sale
            when: self.availability.inStock && self.pricing.discounted",
        body: Body::Context(|e| {
            Ok(json!(and(e.flag("availability.inStock"), || e.flag("pricing.discounted"))?.then_some(["sale"])))
        }),
    },
    Rule {
        name: "sale",
        for_type: "product",
        yaml: "
            context: sale
            when: self.?sales.?units.orValue(0) < 3",
        body: Body::Context(|e| Ok(json!((e.number_or_zero("sales.units")? < 3.into()).then_some(["sale"])))),
    },
    Rule {
        name: "market",
        for_type: "product",
        yaml: "
            context: market
            in: self.?markets.orValue([])",
        body: Body::Context(|e| Ok(markets(e)?.iter().map(|market| format!("market:{market}")).collect())),
    },
    Rule {
        name: "quality",
        for_type: "product",
        yaml: r#"
            assess: quality
            checks:
              - {name: named, require: has(self.name), severity: error, message: "'no name for ' + id(self)"}
              - {name: priced, require: self.pricing.net > 3, severity: warning, message: "'too cheap'"}"#,
        body: Body::Group(|e| {
            let priced = match e.number("pricing.net") {
                Err(Stop::Own(Cause::Absent)) => false,
                net => net? > 3.into(),
            };
            let findings = [
                (
                    e.has("name")?,
                    json!({"check": "named", "severity": "error", "message": format!("no name for {}", e.id)}),
                ),
                (priced, json!({"check": "priced", "severity": "warning", "message": "too cheap"})),
            ];
            let findings: Vec<_> = findings.into_iter().filter(|check| !check.0).map(|check| check.1).collect();
            let status = findings.first().map_or(json!("ok"), |worst| worst["severity"].clone());
            group(json!({"status": status, "findings": findings}))
        }),
    },
    Rule {
        name: "info",
        for_type: "product",
        yaml: "
            reference: info
            to: self.category
            copy: [name, offer]",
        body: Body::Group(|e| e.linked("category")?.first().map_or(Ok(Value::Null), |to| copy(to, &["name", "offer"]))),
    },
    Rule {
        name: "info",
        for_type: "product",
        yaml: "
            reference: info
            to: self.parts
            copy: [name, price]",
        body: Body::Group(|e| match e.has("parts")? {
            true => e.linked("parts")?.iter().map(|to| copy(to, &["name", "price"])).collect(),
            false => Ok(Value::Null),
        }),
    },
    Rule {
        name: "cost",
        for_type: "product",
        yaml: "
            calculate: cost
            fields:
              total: 1 + sum(self.?parts.orValue([]).map(part, part.?cost.?total.orValue(0)))",
        body: Body::Group(|e| {
            let parts: Outcome<Decimal> = e.linked("parts")?.iter().map(|part| part.number_or_zero("cost.total")).sum();
            group(json!({"total": number(Decimal::ONE + parts?)}))
        }),
    },
    // What it reads second depends on what it read first, so cycles come and go with values as well as with links.
    Rule {
        name: "cost",
        for_type: "product",
        yaml: r#"
            calculate: cost
            let:
              totals: self.?parts.orValue([]).map(part, part.?cost.?total.orValue(0))
              twin: self.?twin.?cost.?total.orValue(0)
            fields:
              total: "twin > 4 ? twin + sum(totals) : self.?price.orValue(0) * 1""#,
        body: Body::Group(|e| {
            let twin = e.number_or_zero("twin.cost.total")?;
            let total = match twin > 4.into() {
                true => {
                    e.linked("parts")?.iter().try_fold(twin, |sum, part| Ok(sum + part.number_or_zero("cost.total")?))
                }
                false => e.number_or_zero("price"),
            };
            group(json!({"total": number(total?)}))
        }),
    },
    Rule {
        name: "summary",
        for_type: "category",
        yaml: r#"
            calculate: summary
            fields: "merge({'name': 'unnamed'}, fields(self))""#,
        body: Body::Group(|e| Ok(object(&json!({"name": "unnamed"})).into_iter().chain(e.fields()).collect())),
    },
    Rule {
        name: "summary",
        for_type: "line",
        yaml: "
            calculate: summary
            fields:
              rate: fields(entity('rate/usd'))
              status: self.?status",
        body: Body::Group(|e| group(json!({"rate": e.other("rate/usd").fields(), "status": e.optional("status")?}))),
    },
    Rule {
        name: "calendar",
        for_type: "shop",
        yaml: "
            calculate: calendar
            fields:
              day: today('Europe/Oslo')
              hour: now('1h')",
        body: Body::Group(|e| {
            let day = e.clock().in_tz("Europe/Oslo").unwrap().date();
            group(json!({"day": day.to_string(), "hour": e.clock().strftime("%FT%H:00:00Z").to_string()}))
        }),
    },
    Rule {
        name: "storefront",
        for_type: "product",
        yaml: "
            project: storefront
            when: self.quality.status != 'error'
            fields: {name: self.name, net: self.pricing.net}",
        body: Body::Projection {
            keeps: false,
            evaluate: |e| match e.get("quality.status")? != "error" {
                true => Ok(json!({&e.id: {"name": e.get("name")?, "net": e.get("pricing.net")?}})),
                false => Ok(Value::Null),
            },
        },
    },
    Rule {
        name: "storefront",
        for_type: "product",
        yaml: "
            project: storefront
            when: inContext(self, 'sale')
            fields: {name: self.?name, net: self.?pricing.?net}",
        body: Body::Projection {
            keeps: false,
            evaluate: |e| match e.in_context("sale")? {
                true => {
                    Ok(json!({&e.id: group(json!({"name": e.optional("name")?, "net": e.optional("pricing.net")?}))?}))
                }
                false => Ok(Value::Null),
            },
        },
    },
    Rule {
        name: "storefront",
        for_type: "category",
        yaml: "
            project: storefront
            fields: {percent: self.offer.percent}",
        body: Body::Projection { keeps: false, evaluate: |e| Ok(json!({&e.id: {"percent": e.get("offer.percent")?}})) },
    },
    Rule {
        name: "offers",
        for_type: "product",
        yaml: "
            project: offers
            each: self.?markets.orValue([])
            onError: keep
            fields: {market: item, share: self.unit.share}",
        body: Body::Projection { keeps: true, evaluate: offers },
    },
    Rule {
        name: "offers",
        for_type: "product",
        yaml: "
            project: offers
            each: self.?markets.orValue([])
            fields: {market: item, share: self.unit.share}",
        body: Body::Projection { keeps: false, evaluate: offers },
    },
];

/// `self.price / self.size.width`: both sides are read before their types matter.
pub fn per_width(e: &Entity) -> Outcome<Decimal> {
    e.get("price").and_then(|_| e.get("size.width"))?;
    divide(e.number("price")?, e.number("size.width")?)
}

fn markets(e: &Entity) -> Outcome<Vec<String>> {
    Ok(e.list("markets")?.iter().filter_map(Value::as_str).map(String::from).collect())
}

fn offers(e: &Entity) -> Outcome {
    let record = |market| Ok((format!("{}@{market}", e.id), json!({"market": market, "share": e.get("unit.share")?})));
    markets(e)?.into_iter().map(record).collect()
}

fn copy(to: &Entity, names: &[&str]) -> Outcome {
    let mut copied = json!({"id": to.id});
    for name in names {
        copied[name] = to.optional(name)?;
    }
    group(copied)
}
