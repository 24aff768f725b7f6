//! What each kind of rule gives. Rollups have a file of their own.

use crate::space::{Space, link, parse};
use serde_json::{Value, json};
use settled::log::Topic;

fn space(rule: &str) -> Space {
    Space::with_rules(&format!("rules:\n- {rule}"))
}

/// One part of the event of `t/1` after each patch of it, or its errors if it has any.
#[track_caller]
fn history<const N: usize>(rule: &str, pointer: &str, patches: [Value; N]) -> Value {
    let mut space = space(rule);
    let part = |fields: Value| {
        let output = space.patch(json!({ "t/1": fields }));
        let errors = output.parts("/errors")["t/1"].clone();
        if errors.is_null() { output.parts(pointer)["t/1"].clone() } else { errors }
    };
    patches.into_iter().map(part).collect()
}

#[test]
fn any_yaml_scalar_is_an_expression_and_keeps_its_digits() {
    let fields = "{a: 1.50, b: True, c: ~, d: 0.1234567890123456789012345678, e: 1e3, f: null, g: -7}";
    assert_eq!(
        history(&format!("{{calculate: r, for: t, when: true, fields: {fields}}}"), "/derived/r", [json!({"x": 1})]),
        parse(r#"[{"a": 1.5, "b": true, "d": 0.1234567890123456789012345678, "e": 1000, "g": -7}]"#)
    );
}

#[test]
fn a_value_is_canonical_json_whatever_its_names() {
    let mut space =
        space(r#"{calculate: r, for: t, fields: {z: self, 'a"b': 1, 'a#': 2, é: "{'y': 1, 'x': [null]}"}}"#);
    let output = space.patch(json!({"t/1": {"x": 1}}));
    let event = output.on(Topic::Consistent).next().unwrap().value.as_deref().unwrap();
    assert!(event.contains(r##"{"r":{"a#":2,"a\"b":1,"z":{"#link":"t/1"},"é":{"x":[null],"y":1}}}"##), "{event}");
}

#[test]
fn a_calculate_leaves_out_what_is_empty_and_is_absent_unless_when_holds() {
    assert_eq!(
        history(
            "{calculate: r, for: t, when: self.?on, fields: {a: self.?a}}",
            "/derived",
            [json!({"x": 1}), json!({"on": true}), json!({"a": 2}), json!({"on": 1}), json!({"on": false})]
        ),
        json!([null, {"r": {}}, {"r": {"a": 2}}, {"r": "`when` must give true or false, not a number"}, null])
    );
}

#[test]
fn fields_may_be_one_expression() {
    assert_eq!(
        history(
            "{calculate: r, for: t, fields: self.?m}",
            "/derived",
            [json!({"m": {"a": 1, "b": null}}), json!({"m": [1]}), json!({"m": null, "x": 1})]
        ),
        json!([{"r": {"a": 1}}, {"r": "`fields` must give a map, not a list"}, null])
    );
}

#[test]
fn a_value_past_the_limit_fails_its_rule() {
    assert_eq!(
        history(
            "{calculate: r, for: t, fields: {a: self.x, b: self.x}}",
            "/derived/r",
            [json!({"x": "y".repeat(600_000)}), json!({"x": "y"})]
        ),
        json!([{"r": "the value is larger than 1048576 bytes"}, {"a": "y", "b": "y"}])
    );
}

#[test]
fn a_context_has_a_name_for_each_distinct_value() {
    assert_eq!(
        history(
            "{context: c, for: t, when: has(self.m), in: self.m}",
            "/contexts",
            [
                json!({"x": 1}),
                json!({"m": ["se", "dk", null, "se", 7]}),
                json!({"m": "no"}),
                json!({"m": [["dk"]]}),
                json!({"m": []})
            ]
        ),
        json!([null, ["c:7", "c:dk", "c:se"], ["c:no"], {"c": "`in` must give texts, numbers or entities, not a list"}, null])
    );
}

#[test]
fn when_may_choose_among_the_items() {
    assert_eq!(
        history(
            r#"{context: c, for: t, let: {price: "self.prices[item]"}, in: self.markets, when: price < 10}"#,
            "/contexts",
            [json!({"markets": ["dk", "se"], "prices": {"dk": 5, "se": 15}}), json!({"prices": {"dk": 15, "se": 5}})]
        ),
        json!([["c:dk"], ["c:se"]])
    );
}

#[test]
fn members_come_from_rules_of_any_type_and_from_the_contexts_field() {
    let mut space = space(
        r#"{context: sale, for: t, in: self.markets}
- {context: sale, for: u, in: "['dk']"}
- {calculate: r, for: shop, fields: {named: "members('sale:dk').map(e, id(e))", any: "members(self.c).map(e, id(e))"}}"#,
    );
    let mut shop = |patch: Value| space.patch(patch).parts("/derived/r")["shop/1"].clone();
    assert_eq!(shop(json!({"shop/1": {"c": "outlet"}})), json!({"named": [], "any": []}));
    assert_eq!(shop(json!({"t/1": {"markets": ["dk"]}, "u/1": {"x": 1}})), json!({"named": ["t/1", "u/1"], "any": []}));
    assert_eq!(
        shop(json!({"v/1": {"@contexts": ["outlet", "sale:dk", "salesman"]}, "t/1": {"markets": ["se"]}})),
        json!({"named": ["u/1", "v/1"], "any": ["v/1"]})
    );
    assert_eq!(shop(json!({"shop/1": {"c": "sale:se"}})), json!({"named": ["u/1", "v/1"], "any": ["t/1"]}));
}

#[test]
fn an_assessment_has_the_status_of_its_worst_finding() {
    let rule = r#"assess: r
  for: t
  checks:
    - {name: price, require: self.price > 0, message: "'the price is ' + string(self.price)"}
    - {name: size, when: has(self.shoe), require: has(self.size), severity: warning}"#;
    let price = |message: &str| json!({"check": "price", "severity": "error", "message": message});
    let size = json!({"check": "size", "severity": "warning", "message": "requires has(self.size)"});
    assert_eq!(
        history(
            rule,
            "/derived/r",
            [json!({"shoe": true}), json!({"price": -1}), json!({"price": 1}), json!({"shoe": null})]
        ),
        json!([
            {"status": "error", "findings": [price("requires self.price > 0"), size]},
            {"status": "error", "findings": [price("the price is -1"), size]},
            {"status": "warning", "findings": [size]},
            {"status": "ok", "findings": []}])
    );
    assert_eq!(
        history("{assess: r, for: t, checks: [{name: n, require: self.x}]}", "/derived/r", [json!({"x": "yes"})]),
        json!([{"r": "`require` must give true or false, not text"}])
    );
}

#[test]
fn a_failed_rule_is_no_finding() {
    let mut space = space(
        "{calculate: a, for: t, fields: {x: self.missing}}\n- {assess: r, for: t, checks: [{name: n, require: self.a.x}]}",
    );
    let output = space.patch(json!({"t/1": {"y": 1}}));
    assert_eq!(output.parts("/derived"), json!({"t/1": null}));
    let errors = &output.parts("/errors")["t/1"];
    assert_eq!(errors["r"], format!("a of t/1 failed: {}", errors["a"].as_str().unwrap()));
}

#[test]
fn a_reference_copies_fields_and_rules_of_its_targets() {
    let mut space = space(
        "{reference: r, for: t, to: self.brand, copy: [name, age, loud]}
- {calculate: loud, for: brand, fields: {name: self.name + '!'}}",
    );
    let mut copy = |patch: Value| {
        let output = space.patch(patch);
        json!([output.parts("/derived/r")["t/1"], output.parts("/errors/r")["t/1"]])
    };
    let a = json!({"id": "brand/a", "name": "A", "age": 3, "loud": {"name": "A!"}});
    assert_eq!(copy(json!({"t/1": {"x": 1}})), json!([null, null]));
    assert_eq!(copy(json!({"t/1": {"brand": link("brand/a")}})), json!([{"id": "brand/a"}, null]));
    assert_eq!(copy(json!({"brand/a": {"name": "A", "age": 3, "secret": 1}})), json!([a, null]));
    assert_eq!(
        copy(json!({"t/1": {"brand": [link("brand/b"), null, link("brand/a")]}})),
        json!([[{"id": "brand/b"}, a], null])
    );
    assert_eq!(copy(json!({"t/1": {"brand": []}})), json!([[], null]));
    assert_eq!(
        copy(json!({"t/1": {"brand": "a"}})),
        json!([null, "`to` must give a link or a list of links, not text"])
    );
}

#[test]
fn a_projection_has_a_record_for_each_item() {
    let mut space = space(
        r#"{project: p, for: t, each: self.markets, let: {price: "self.prices[?item]"}, fields: {market: item, price: price}}"#,
    );
    let mut records = |fields: Value| space.patch(json!({ "t/1": fields })).projection("p");
    assert_eq!(
        records(json!({"markets": ["se", "dk", "se", "a\"b"], "prices": {"dk": 1, "se": 2}})),
        json!([
            ["t/1@a\"b", {"market": "a\"b"}],
            ["t/1@dk", {"market": "dk", "price": 1}],
            ["t/1@se", {"market": "se", "price": 2}]])
    );
    assert_eq!(
        records(json!({"markets": ["dk", "se"], "prices": {"dk": 1, "se": 3}})),
        json!([["t/1@a\"b", null], ["t/1@se", {"market": "se", "price": 3}]])
    );
    assert_eq!(records(Value::Null), json!([["t/1@dk", null], ["t/1@se", null]]));
}

#[test]
fn on_error_says_what_becomes_of_a_record() {
    let mut space = space(
        "{project: removed, for: t, fields: {y: 6 / self.x}}\n- {project: kept, for: t, onError: keep, fields: {y: 6 / self.x}}",
    );
    let mut records = |fields: Value| {
        let output = space.patch(json!({ "t/1": fields }));
        json!([output.projection("removed"), output.projection("kept")])
    };
    assert_eq!(records(json!({"x": 2})), json!([[["t/1", {"y": 3}]], [["t/1", {"y": 3}]]]));
    assert_eq!(records(json!({"x": 0})), json!([[["t/1", null]], []]));
    assert_eq!(records(json!({"x": 3})), json!([[["t/1", {"y": 2}]], [["t/1", {"y": 2}]]]));
}

#[test]
fn only_a_rule_with_a_value_hides_a_field_of_its_name() {
    let rules = "{calculate: r, for: t, fields: {a: self.a, b: self.b, c: self.c}}
- {calculate: a, for: t, fields: {x: 1}}
- {context: b, for: t}
- {project: c, for: t, fields: {}}";
    assert_eq!(
        history(rules, "/derived/r", [json!({"a": 1, "b": 2, "c": 3})]),
        json!([{"a": {"x": 1}, "b": 2, "c": 3}])
    );
}
