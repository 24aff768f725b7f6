//! Rollups. Each history runs on the form that is kept by delta and on the recursive form, which must agree.

use crate::space::{Space, link, parse};
use serde_json::{Value, json};

/// The rollup `r`, or else its error, of each `t` that had an event, after each patch.
#[track_caller]
fn history<const N: usize>(keys: &str, fields: &str, patches: [Value; N]) -> Value {
    let run = |filter: &str| -> Value {
        let mut space = Space::with_rules(&format!(
            "rules:
- {{rollup: r, for: t, from: line, {keys}, where: \"{filter}\", fields: {fields}}}
- {{calculate: half, for: line, when: has(self.parts), fields: {{x: 1 / self.parts}}}}"
        ));
        let events = |patch: &Value| {
            let events = space.patch(patch).consistent().into_iter();
            let targets = events.filter(|event| event.pointer("/derived/r").or(event.pointer("/errors/r")).is_some());
            let part = |event: Value| event.pointer("/errors/r").unwrap_or(&event["derived"]["r"]).clone();
            Value::Object(targets.map(|event| (event["id"].as_str().unwrap().to_owned(), part(event))).collect())
        };
        patches.iter().map(events).collect()
    };
    let by_delta = run("self.?paid.orValue(true)");
    // No line has a `never`, but the compiler must reckon with it.
    assert_eq!(run("has(self.never) ? has(self.never.r) : self.?paid.orValue(true)"), by_delta);
    by_delta
}

#[test]
fn every_aggregate_follows_its_contributors() {
    assert_eq!(
        history(
            "by: self.t",
            "{n: count(), sum: sum(self.?x), avg: avg(self.?x), min: min(self.?x), max: max(self.?x)}",
            [
                json!({"t/a": {"x": 1}}),
                json!({"line/1": {"t": "a", "x": 1}, "line/2": {"t": "a", "x": 4}, "line/3": {"t": "a"}}),
                json!({"line/3": {"x": 10}}),
                json!({"line/3": {"paid": false}}),
                json!({"line/1": null}),
                json!({"line/2": {"t": null}}),
            ]
        ),
        json!([
            {"t/a": {"n": 0, "sum": 0}},
            {"t/a": {"n": 3, "sum": 5, "avg": 2.5, "min": 1, "max": 4}},
            {"t/a": {"n": 3, "sum": 15, "avg": 5, "min": 1, "max": 10}},
            {"t/a": {"n": 2, "sum": 5, "avg": 2.5, "min": 1, "max": 4}},
            {"t/a": {"n": 1, "sum": 4, "avg": 4, "min": 4, "max": 4}},
            {"t/a": {"n": 0, "sum": 0}}])
    );
}

#[test]
fn by_takes_links_keys_and_lists_and_counts_each_target_once() {
    assert_eq!(
        history(
            "by: self.t",
            "{n: count()}",
            [
                json!({"t/a": {"x": 1}, "t/7": {"x": 1}, "#_new": {"@type": "t"}}),
                json!({"line/1": {"t": [link("t/a"), "a", null, link("other/7")]}}),
                parse(r#"{"line/1": {"t": 7.0}}"#),
                json!({"line/1": {"t": link("1")}}),
                json!({"line/1": {"t": "later"}}),
                json!({"t/later": {"x": 1}}),
            ]
        ),
        json!([
            {"t/a": {"n": 0}, "t/7": {"n": 0}, "1": {"n": 0}},
            {"t/a": {"n": 1}},
            {"t/a": {"n": 0}, "t/7": {"n": 1}},
            {"t/7": {"n": 0}, "1": {"n": 1}},
            {"1": {"n": 0}},
            {"t/later": {"n": 1}}])
    );
}

#[test]
fn a_by_of_the_wrong_type_is_the_contributors_own_error() {
    let mut space = Space::with_rules("rules: [{rollup: r, for: t, from: line, by: self.t, fields: {n: count()}}]");
    space.patch(json!({"t/a": {"x": 1}, "line/1": {"t": "a"}}));
    let output = space.patch(json!({"line/1": {"t": ["a", 1.5]}}));
    assert_eq!(output.parts("/derived/r"), json!({"line/1": null, "t/a": {"n": 0}}));
    assert_eq!(
        output.parts("/errors/r"),
        json!({"line/1": "`by` must give a link, text, an integer or a list of those, not a number", "t/a": null})
    );
}

#[test]
fn a_bad_contributor_fails_its_own_targets_until_it_is_mended() {
    let events = history(
        "by: self.t",
        "{sum: sum(self.?half.?x.orValue(self.x))}",
        [
            json!({"t/a": {"x": 1}, "t/b": {"x": 1}, "line/1": {"t": "a", "x": 1}, "line/2": {"t": "b", "x": 2}}),
            json!({"line/1": {"x": "one"}, "line/3": {"t": "a", "x": true}}),
            json!({"line/1": {"paid": false}}),
            json!({"line/3": {"parts": 0}}),
            json!({"line/3": {"parts": 4}}),
        ],
    );
    let root = events[3]["t/a"].as_str().unwrap();
    assert!(root.starts_with("half of line/3 failed: "), "{root}");
    assert_eq!(
        events,
        json!([
            {"t/a": {"sum": 1}, "t/b": {"sum": 2}},
            {"t/a": "r of line/1 failed: only numbers add up, not text"},
            {"t/a": "r of line/3 failed: only numbers add up, not a boolean"},
            {"t/a": root},
            {"t/a": {"sum": 0.25}}])
    );
}

#[test]
fn a_failed_rule_in_by_fails_every_target() {
    let events = history(
        "by: self.half.x",
        "{n: count()}",
        [
            json!({"t/1": {"x": 1}, "t/2": {"x": 1}, "line/1": {"parts": 1}}),
            json!({"line/1": {"parts": 0}}),
            json!({"line/1": {"parts": 0.5}}),
        ],
    );
    let root = events[1]["t/1"].as_str().unwrap();
    assert!(root.starts_with("half of line/1 failed: "), "{root}");
    assert_eq!(
        events,
        json!([{"t/1": {"n": 1}, "t/2": {"n": 0}}, {"t/1": root, "t/2": root}, {"t/1": {"n": 0}, "t/2": {"n": 1}}])
    );
}

#[test]
fn a_sum_is_exact_and_recovers_from_overflow() {
    assert_eq!(
        history(
            "by: self.t",
            "{sum: sum(self.x / 3)}",
            [
                json!({"t/a": {"x": 1}, "line/0": {"t": "a", "x": 1}}),
                Value::Object((1..5).map(|n| (format!("line/{n}"), parse(r#"{"t": "a", "x": 6e28}"#))).collect()),
                Value::Object((1..5).map(|n| (format!("line/{n}"), Value::Null)).collect()),
            ]
        ),
        parse(
            r#"[{"t/a": {"sum": 0.3333333333333333333333333333}},
                {"t/a": "the sum for `sum` is too large: rules compute with 28 digits"},
                {"t/a": {"sum": 0.3333333333333333333333333333}}]"#
        )
    );
}

#[test]
fn extremes_take_text_which_orders_after_numbers() {
    assert_eq!(
        history(
            "by: self.t",
            "{min: min(self.x), max: max(self.x)}",
            [
                json!({"t/a": {"x": 1}, "line/1": {"t": "a", "x": "a\""}, "line/2": {"t": "a", "x": "a#"}}),
                json!({"line/3": {"t": "a", "x": 9}}),
            ]
        ),
        json!([{"t/a": {"min": "a\"", "max": "a#"}}, {"t/a": {"min": 9, "max": "a#"}}])
    );
}

#[test]
fn when_is_about_the_target_and_a_let_about_whoever_uses_it() {
    assert_eq!(
        history(
            "by: self.t, let: {double: self.x * 2}, when: double > 2",
            "{sum: sum(double)}",
            [json!({"t/a": {"x": 1}, "line/1": {"t": "a", "x": 10}}), json!({"t/a": {"x": 2}})]
        ),
        json!([{}, {"t/a": {"sum": 20}}])
    );
}

#[test]
fn a_tree_adds_itself_up_and_survives_a_loop() {
    let mut space = Space::with_rules(
        "rules: [{rollup: below, for: t, from: t, by: self.parent, fields: {n: sum(1 + self.below.n)}}]",
    );
    let output =
        space.patch(json!({"t/a": {"x": 1}, "t/b": {"parent": "a"}, "t/c": {"parent": "b"}, "t/d": {"parent": "b"}}));
    assert_eq!(output.parts("/derived/below/n"), json!({"t/a": 3, "t/b": 2, "t/c": 0, "t/d": 0}));

    let errors = space.patch(json!({"t/a": {"parent": "c"}})).parts("/errors/below");
    let cycle = errors["t/a"].as_str().unwrap();
    assert!(cycle.contains("t/a"), "{cycle}");
    let passed_on = format!("below of t/a failed: {cycle}");
    assert_eq!(errors, json!({"t/a": cycle, "t/b": passed_on, "t/c": passed_on}));

    let output = space.patch(json!({"t/b": {"parent": null, "x": 1}}));
    assert_eq!(output.parts("/derived/below/n"), json!({"t/a": 0, "t/b": 3, "t/c": 1}));
}

#[test]
fn an_extreme_takes_text_of_at_most_64_kib() {
    let longest = "x".repeat(64 << 10);
    let patches =
        [json!({"t/a": {"x": 1}, "line/1": {"t": "a", "x": longest}}), json!({"line/1": {"x": longest.clone() + "x"}})];
    let error = "r of line/1 failed: `min` and `max` take text of at most 65536 bytes";
    assert!(history("by: self.t", "{max: max(self.x)}", patches) == json!([{"t/a": {"max": longest}}, {"t/a": error}]));
}
