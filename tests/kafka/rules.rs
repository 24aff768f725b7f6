//! Every kind of rule, the clock and changes of rules, through Kafka.

use crate::support::binary::{Outcome, settled, validator};
use crate::support::oracle::history;
use crate::support::{Space, disk, eventually, watermarks};
use crate::{Running, without};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const SHOP_RULES: &str = include_str!("../../examples/shop/rules.yaml");
const SHOP_PATCHES: &str = include_str!("../../examples/shop/patches.jsonl");
const SHOP_EDITS: &str = r##"{"rate/USD": null}
{"rate/USD": {"value": 0.95}, "#_tx": {"by": "erp"}}
{"#_o": {"@type": "order", "item": {"#link": "product/p1"}}}
{"product/p3": null}
"##;

#[test]
fn the_shop_gives_the_same_records_as_with_no_broker_and_each_fits_its_schema() {
    let (running, patches) = (Running::with_rules(SHOP_RULES), format!("{SHOP_PATCHES}{SHOP_EDITS}"));
    let space = &running.space;
    patches.lines().for_each(|patch| _ = space.patch(patch));

    let mut eval = settled("eval - --topics early,consistent,projections --rules examples/shop/rules.yaml");
    let timeless = |value: Value| if value.is_null() { value } else { without(value, &["at"]) };
    let (mut expected, mut found) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for mut line in Outcome::of(&mut eval, &patches).succeeded().lines() {
        let place = json!([line["topic"], line["key"]]).to_string();
        expected.entry(place).or_default().push(timeless(line["value"].take()));
    }
    for topic in ["early", "consistent", "projection.storefront"] {
        for message in space.read(topic) {
            found.entry(json!([topic, message.key()]).to_string()).or_default().push(timeless(message.json()));
        }
    }
    assert_eq!(found, expected);
    let prices = found[r#"["projection.storefront","product/p1@dk"]"#].iter().map(|record| &record["price"]);
    assert_eq!(json!(prices.collect::<Vec<_>>()).to_string(), "[82.8,null,85.5]");
    assert_eq!(watermarks::check_offsets(&space.output()), Ok(()));

    space.producer().send("control", None, "{}", &[]);
    let rejected = space.follow("rejected").take(1).remove(0);
    assert!(validator("rejected").is_valid(&json!(rejected.headers)), "{rejected:?}");
    for topic in ["patches", "changelog", "receipts", "early", "consistent", "watermarks", "projection.storefront"] {
        let (validator, mut values) = (validator(topic.trim_end_matches(".storefront")), space.values(topic));
        values.retain(|value| !value.is_null());
        assert!(!values.is_empty(), "{topic}");
        assert_eq!(values.iter().find(|value| !validator.is_valid(value)), None, "{topic}");
    }
    assert!(validator("control").is_valid(&space.values("control")[0]));
}

#[test]
fn a_history_with_changes_of_rules_is_right_while_running() {
    let (space, disk, seed) = (Space::with_layout(3, 1), disk(), fastrand::u64(..));
    println!("the history's seed is {seed}");
    let (_instance, steps) = (space.start(&disk), history::draw(seed, 200, Timestamp::now()));
    let mut receipts = space.follow("receipts");
    for burst in steps.chunks(4) {
        burst.iter().for_each(|step| space.producer().step(step));
        receipts.take(burst.iter().filter_map(history::Step::request_id).count());
    }
    space.check(&steps);
}

#[test]
fn a_change_of_rules_evaluates_what_is_there_and_emits_only_differences() {
    let rules = |extra: &str| format!("rules:\n  - {{calculate: double, for: a, fields: {{n: self.n * 2}}}}\n{extra}");
    let running = Running::new();
    running.space.patch(json!({"a/1": {"n": 1}, "a/2": {"n": 2}}));
    for extra in ["", "  - {context: big, for: a, when: self.double.n > 2}\n", ""] {
        running.space.apply(&rules(extra));
    }
    let changes = |id| json!(running.events(id).iter().map(|it| json!([it["tx"], it["changes"]])).collect::<Vec<_>>());
    assert_eq!(changes("a/1"), json!([[1, {"fields": {"n": 1}}], [2, {"derived": {"double": {"n": 2}}}]]));
    assert_eq!(
        changes("a/2"),
        json!([
            [1, {"fields": {"n": 2}}],
            [2, {"derived": {"double": {"n": 4}}}],
            [3, {"entered": ["big"]}],
            [4, {"left": ["big"]}],
        ])
    );
    assert_eq!(running.instance.metric(r#"settled_evaluations_total{rule="double"}"#), Some(2.0));
}

/// algoliasearch-magento 264
#[test]
fn a_schedule_fires_in_a_quiet_space_and_survives_a_restart() {
    let running = Running::with_rules("rules: [{context: over, for: sale, when: reached(self.ends)}]");
    // On a slow machine a sale can be over when its patch commits, and then a longer one is tried.
    let begin = |running: &Running| {
        let mut length = SignedDuration::from_millis(500);
        eventually("a sale that has not ended", || {
            length *= 2;
            let (id, ends) = (format!("sale/{}", fastrand::u64(..)), Timestamp::now() + length);
            let tx = running.space.patch(json!({&id: {"ends": format!("{ends:.3}")}}));
            running.events(&id)[0].get("contexts").is_none().then_some((id, tx, format!("{ends:.3}")))
        })
    };
    let assert_ends = |running: &Running, (id, tx, ends): (String, u64, String)| {
        let is_the_end = |event: &crate::support::Message| event.key() == id && event.json()["tx"] != tx;
        let last = running.space.follow("consistent").until("the sale to end", is_the_end).json();
        assert!(last["at"].as_str() >= Some(&ends), "{last} is before {ends}");
        let expected = json!({"tx": tx + 1, "previousTx": tx, "fields": {"ends": ends}, "contexts": ["over"],
            "changes": {"entered": ["over"]}});
        assert_eq!(running.events(&id)[1..], [expected]);
        assert_eq!(running.space.await_watermark("events", tx + 1)["at"], last["at"]);
    };
    assert_ends(&running, begin(&running));
    let sale = begin(&running);
    assert_ends(&running.on_an_empty_disk(), sale);
}
