//! Every folder of `examples/`, patch by patch, and the program that extends the library.

#[path = "../../examples/native_rule.rs"]
#[expect(dead_code, reason = "its main only passes standard output to what is tested")]
mod native_rule;

use crate::space::{Output, Space, link};
use serde_json::{Value, json};

macro_rules! example {
    ($name:literal) => {
        run(
            include_str!(concat!("../../examples/", $name, "/rules.yaml")),
            include_str!(concat!("../../examples/", $name, "/patches.jsonl")),
        )
    };
}

fn run(rules: &str, patches: &str) -> (Space, Vec<Output>) {
    let mut space = Space::with_rules(rules);
    let outputs = patches.lines().map(|patch| space.patch(patch)).collect();
    (space, outputs)
}

/// For each consistent event, what the rules changed: groups, `entered`, `left` and `errors`, side by side.
fn effects(output: &Output) -> Value {
    let effect = |event: Value| {
        let mut effect = event["changes"].get("derived").cloned().unwrap_or(json!({}));
        for (key, pointer) in [("entered", "/changes/entered"), ("left", "/changes/left"), ("errors", "/errors")] {
            if let Some(value) = event.pointer(pointer) {
                effect[key] = value.clone();
            }
        }
        (event["id"].as_str().unwrap().to_owned(), effect)
    };
    Value::Object(output.consistent().into_iter().map(effect).collect())
}

#[track_caller]
fn assert_each(outputs: &[Output], part: impl Fn(&Output) -> Value, expected: &[Value]) {
    assert_eq!(outputs.len(), expected.len());
    for (line, (output, expected)) in outputs.iter().zip(expected).enumerate() {
        assert_eq!(&part(output), expected, "after patch {}", line + 1);
    }
}

fn shoe(name: &str, price: Value, in_stock: bool) -> Value {
    json!({"name": name, "brand": "Fjell", "path": ["Gear", "Shoes"], "price": price, "inStock": in_stock})
}

#[test]
fn the_shop_is_set_up() {
    let (_, outputs) = example!("shop");
    let category = |path: Value| json!({"tree": {"path": path, "products": 0}, "shelf": {"products": 0}, "below": {"products": 0}, "offers": {}});
    // 100 dollars at 0.92, less the members' 10% in Denmark.
    let trail = |name: &str, in_stock: bool| {
        json!({
            "listing": {"name": name, "image": "trail.jpg", "price": 100, "currency": "USD", "category": link("category/shoes")},
            "pricing": {"list": 92, "net": {"dk": 82.8, "se": 92}},
            "availability": {"inStock": in_stock},
            "brandInfo": {"id": "brand/fjell", "name": "Fjell"},
            "quality": {"status": "ok", "findings": []}})
    };
    let mut p1 = trail("Trail shoe", true);
    p1["entered"] = json!(["sale:dk"]);
    assert_each(
        &outputs,
        effects,
        &[
            json!({"shop/main": {}, "rate/EUR": {}, "rate/USD": {}, "brand/fjell": {}}),
            json!({"category/gear": category(json!(["Gear"])), "category/shoes": category(json!(["Gear", "Shoes"]))}),
            json!({"campaign/members": {"entered": ["running"]},
                "category/gear": {"offers": {"dk": 10}}, "category/shoes": {"offers": {"dk": 10}}}),
            json!({"campaign/weekend": {}}),
            json!({"campaign/summer": {}}),
            json!({"product/p1": p1, "stock/p1": {},
                "category/shoes": {"shelf": {"products": 1}, "tree": {"products": 1}},
                "category/gear": {"below": {"products": 1}, "tree": {"products": 1}}}),
            json!({"product/p2": trail("Trail shoe, wide", false),
                "category/shoes": {"shelf": {"products": 2}, "tree": {"products": 2}},
                "category/gear": {"below": {"products": 2}, "tree": {"products": 2}}}),
            json!({"stock/p3": {}, "category/gear": {"shelf": {"products": 1}, "tree": {"products": 3}},
                "product/p3": {
                    "listing": {"name": "Flask", "price": 19.9, "currency": "EUR", "category": link("category/gear")},
                    "pricing": {"list": 19.9, "net": {"dk": 17.91, "se": 19.9}},
                    "availability": {"inStock": true},
                    "quality": {"status": "warning",
                        "findings": [{"check": "image", "severity": "warning", "message": "no image for product/p3"}]},
                    "entered": ["sale:dk"]}}),
        ],
    );
    let flask = |price: f64| json!({"name": "Flask", "path": ["Gear"], "price": price, "inStock": true});
    let mut records = vec![json!([]); 5];
    records.extend([
        json!([
            ["product/p1@dk", shoe("Trail shoe", json!(82.8), true)],
            ["product/p1@se", shoe("Trail shoe", json!(92), true)]
        ]),
        json!([
            ["product/p2@dk", shoe("Trail shoe, wide", json!(82.8), false)],
            ["product/p2@se", shoe("Trail shoe, wide", json!(92), false)]
        ]),
        json!([["product/p3@dk", flask(17.91)], ["product/p3@se", flask(19.9)]]),
    ]);
    assert_each(&outputs, |output| output.projection("storefront"), &records);
}

#[test]
fn the_shop_follows_edits_and_the_clock() {
    let (mut space, _) = example!("shop");
    let outputs = [
        space.patch(json!({"product/p1": {"price": 110}})),
        space.patch(json!({"stock/p2": {"quantity": 4}})),
        space.patch(json!({"rate/USD": {"value": 0.95}})),
        space.advance_to("2035-06-01T00:00:00Z"),
        space.advance_to("2035-06-02T00:00:00Z"),
        space.advance_to("2035-06-04T00:00:00Z"),
        space.patch(json!({"product/p3": {"price": null}})),
    ];
    let edited = json!({"listing": {"price": 110}, "pricing": {"list": 101.2, "net": {"dk": 91.08, "se": 101.2}}});
    let converted = json!({"pricing": {"list": 104.5, "net": {"dk": 94.05, "se": 104.5}}});
    let summer = json!({"pricing": {"net": {"dk": 94.05, "se": 83.6}}, "entered": ["sale:se"]});
    // The weekend's 25% beats the members' 10%: 78.375 rounds up.
    let weekend = json!({"pricing": {"net": {"dk": 78.38, "se": 83.6}}});
    let monday = json!({"pricing": {"net": {"dk": 94.05, "se": 83.6}}});
    assert_each(
        &outputs,
        effects,
        &[
            json!({"product/p1": edited, "product/p2": edited}),
            json!({"stock/p2": {}, "product/p2": {"availability": {"inStock": true}, "entered": ["sale:dk"]}}),
            json!({"rate/USD": {}, "product/p1": converted, "product/p2": converted}),
            json!({"campaign/summer": {"entered": ["running"]}, "category/shoes": {"offers": {"se": 20}},
                "product/p1": summer, "product/p2": summer}),
            json!({"campaign/weekend": {"entered": ["running"]}, "category/shoes": {"offers": {"dk": 25}},
                "product/p1": weekend, "product/p2": weekend}),
            json!({"campaign/weekend": {"left": ["running"]}, "category/shoes": {"offers": {"dk": 10}},
                "product/p1": monday, "product/p2": monday}),
            json!({"product/p3": {"listing": {"price": null}, "pricing": null, "left": ["sale:dk"],
                "quality": {"status": "error", "findings": [
                    {"check": "price", "severity": "error", "message": "set a price above 0"},
                    {"check": "image", "severity": "warning", "message": "no image for product/p3"}]}}}),
        ],
    );
    assert_eq!(
        outputs[4].projection("storefront"),
        json!([
            ["product/p1@dk", shoe("Trail shoe", json!(78.38), true)],
            ["product/p2@dk", shoe("Trail shoe, wide", json!(78.38), true)]
        ])
    );
    assert_eq!(outputs[6].projection("storefront"), json!([["product/p3@dk", null], ["product/p3@se", null]]));
}

#[test]
fn permissions_follow_nested_groups_and_folders() {
    let (_, outputs) = example!("permissions");
    let [staff, engineering, platform] = ["group/staff", "group/engineering", "group/platform"].map(link);
    assert_each(
        &outputs,
        effects,
        &[
            json!({"group/staff": {}, "group/engineering": {}, "group/platform": {}}),
            json!({"user/ada": {"access": {"groups": [platform, engineering, staff]}},
                "user/bo": {"access": {"groups": [staff]}}}),
            json!({"folder/company": {"sharing": {"groups": []}}, "folder/designs": {"sharing": {"groups": [engineering]}}}),
            json!({"document/plan": {"readers": {"users": ["ada"]}}}),
            json!({"folder/company": {"sharing": {"groups": [staff]}},
                "folder/designs": {"sharing": {"groups": [engineering, staff]}},
                "document/plan": {"readers": {"users": ["ada", "bo"]}}}),
            json!({"user/ada": {"access": {"groups": []}, "entered": ["suspended"]},
                "document/plan": {"readers": {"users": ["bo"]}}}),
        ],
    );
    let grant = |user: &str| json!([[format!("document/plan@{user}"), {"user": user, "title": "The plan"}]]);
    assert_each(
        &outputs,
        |output| output.projection("grants"),
        &[json!([]), json!([]), json!([]), grant("ada"), grant("bo"), json!([["document/plan@ada", null]])],
    );
}

#[test]
fn a_bill_of_materials_adds_up_through_its_assemblies() {
    let (_, outputs) = example!("bom");
    let bought = |cost: Value, days: u32| json!({"materials": {"cost": 0}, "total": {"cost": cost, "days": days}, "usedIn": {"assemblies": []}});
    let used_in = |assembly: &str| json!({"usedIn": {"assemblies": [assembly]}});
    assert_each(
        &outputs,
        effects,
        &[
            json!({"part/spoke": bought(json!(0.25), 3), "part/rim": bought(json!(18), 10), "part/frame": bought(json!(120), 21)}),
            // 32 × 0.25 + 18
            json!({"part/spoke": used_in("wheel"), "part/rim": used_in("wheel"), "usage/wheel-spoke": {}, "usage/wheel-rim": {},
                "part/wheel": {"materials": {"cost": 26, "days": 10}, "total": {"cost": 32, "days": 11}, "usedIn": {"assemblies": []}}}),
            // 2 × 32 + 120
            json!({"part/wheel": used_in("bike"), "part/frame": used_in("bike"), "usage/bike-wheel": {}, "usage/bike-frame": {},
                "part/bike": {"materials": {"cost": 184, "days": 21}, "total": {"cost": 224, "days": 23}, "usedIn": {"assemblies": []}}}),
            json!({"part/spoke": {"total": {"cost": 0.3}},
                "part/wheel": {"materials": {"cost": 27.6}, "total": {"cost": 33.6}},
                "part/bike": {"materials": {"cost": 187.2}, "total": {"cost": 227.2}}}),
            json!({"part/rim": {"total": {"days": 30}},
                "part/wheel": {"materials": {"days": 30}, "total": {"days": 31}},
                "part/bike": {"materials": {"days": 31}, "total": {"days": 33}}}),
        ],
    );
}

#[test]
fn the_ledger_only_moves_money() {
    let (_, outputs) = example!("ledger");
    let empty = json!({"credits": {"amount": 0}, "debits": {"amount": 0}, "balance": {"amount": 0}});
    // The bank's total never changes from 0.
    let moved = |transfer: &str, amount: Value, negative: Value, context: Option<&str>| {
        let mut ada = json!({"debits": {"amount": amount}, "balance": {"amount": negative}});
        if let Some(change) = context {
            ada[change] = json!(["overdrawn"]);
        }
        json!({transfer: {}, "account/ada": ada, "bank/main": {"books": {"volume": amount}},
            "account/bo": {"credits": {"amount": amount}, "balance": {"amount": amount}}})
    };
    assert_each(
        &outputs,
        effects,
        &[
            json!({"bank/main": {"books": {"total": 0, "volume": 0}}, "account/ada": empty, "account/bo": empty}),
            moved("transfer/t1", json!(70.1), json!(-70.1), None),
            moved("transfer/t2", json!(110.3), json!(-110.3), Some("entered")),
            moved("transfer/t1", json!(90.2), json!(-90.2), Some("left")),
            moved("transfer/t2", json!(50), json!(-50), None),
        ],
    );
}

#[test]
fn the_native_rule_weighs_an_order_and_follows_the_van() {
    let mut out = Vec::new();
    native_rule::try_out(&mut out).unwrap();
    let mut lines: Vec<_> = str::from_utf8(&out).unwrap().lines().collect();
    lines.sort_unstable();
    assert_eq!(
        lines,
        [
            r#"tx 2 order/o1 {"shipping":{"grams":0,"leaves":"2027-01-08"}}"#,
            r#"tx 3 line/l1 {"packed":{"grams":1800}} in "scannable""#,
            r#"tx 3 order/o1 {"shipping":{"grams":1800,"leaves":"2027-01-08"}}"#,
            r#"tx 4 line/l1 {"packed":{"grams":27000}} in "scannable""#,
            r#"tx 4 order/o1 {"shipping":{"grams":27000,"leaves":"2027-01-08"}} in "freight""#,
            r#"tx 5 order/o1 {"shipping":{"grams":27000,"leaves":"2027-01-11"}} in "freight""#,
        ]
    );
}
