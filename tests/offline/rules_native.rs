//! Rules and functions written in Rust.

use crate::space::{START, Space, link, time};
use serde_json::json;
use settled::rules::Program;
use settled::{Context, Extensions, Id, LocalSpace, NativeFunction, NativeRule, Reads, Stop, Value};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

fn space(extensions: Extensions, rules: &str) -> Space {
    let mut space = Space(LocalSpace::new(extensions, time(START)).unwrap());
    space.rules(&format!("rules:\n{rules}"));
    space
}

/// A native rule `r` for `t` whose one field `x` is what `read` gives.
fn native(reads: Reads, read: fn(&mut Context, &Id) -> Result<Value, Stop>) -> Extensions {
    let rule = NativeRule::new("r", "t", move |context, entity| Value::object([("x", read(context, entity)?)]));
    Extensions::default().rule(rule.reads(reads))
}

fn ids(ids: Vec<Id>) -> Value {
    ids.iter().map(|id| id.as_str().into()).collect::<Vec<Value>>().into()
}

const HALF: &str = "- {calculate: half, for: u, fields: {x: 1 / self.parts}}";

#[test]
fn a_native_rule_runs_again_only_when_what_it_read_changes() {
    let read = native(Reads::default().rule("half"), |context, entity| Ok(context.get(entity, "u.half.x")?.into()));
    let mut space = space(read, HALF);
    assert_eq!(space.patch(json!({"t/1": {"u": link("u/1")}})).parts("/derived/r"), json!({"t/1": {}}));
    assert_eq!(space.patch(json!({"u/1": {"parts": 2}})).parts("/derived/r"), json!({"t/1": {"x": 0.5}, "u/1": null}));
    assert_eq!(space.patch(json!({"u/1": {"other": 2}, "t/1": {"other": 2}})).evaluated(), "");
}

#[test]
fn a_native_rule_needs_no_rules_file() {
    let read = native(Reads::default(), |context, entity| {
        let exists = context.exists(&Id::parse("u/1").unwrap())?;
        Ok(vec![context.text(entity, "name")?.into(), context.fields(entity)?, exists.into()].into())
    });
    let mut space = Space(LocalSpace::new(read, time(START)).unwrap());
    assert_eq!(
        space.patch(json!({"t/1": {"name": "a"}})).parts("/derived/r/x"),
        json!({"t/1": ["a", {"name": "a"}, false]})
    );
    assert_eq!(space.patch(json!({"u/1": {"x": 1}})).parts("/derived/r/x")["t/1"], json!(["a", {"name": "a"}, true]));
    assert_eq!(
        space.patch(json!({"t/1": {"name": 1}})).parts("/errors/r"),
        json!({"t/1": "`name` of t/1 is a number, not text"})
    );
    assert_eq!(
        space.patch(json!({"t/1": {"name": null, "x": 1}})).parts("/errors/r"),
        json!({"t/1": "t/1 has no `name`"})
    );
}

#[test]
fn native_code_reads_sets_and_contexts() {
    let read = native(Reads::default().find("u", "t").members("big").in_context("big"), |context, entity| {
        let found = context.find("u", "t", &Value::Entity(entity.clone()))?;
        let is_big = context.in_context(&Id::parse("u/2").unwrap(), "big")?;
        Ok(vec![ids(found), ids(context.members("big")?), is_big.into()].into())
    });
    let mut space = space(read, "- {context: big, for: u, when: has(self.big)}");
    let mut value = |patch| space.patch(patch).parts("/derived/r/x")["t/1"].clone();
    assert_eq!(value(json!({"t/1": {"x": 1}})), json!([[], [], false]));
    assert_eq!(
        value(json!({"u/1": {"t": 1}, "u/2": {"t": link("t/1"), "big": true}, "u/3": {"t": "1"}})),
        json!([["u/1", "u/2", "u/3"], ["u/2"], true])
    );
}

#[test]
fn what_is_not_declared_cannot_be_read() {
    let error = |read| {
        let mut space = space(native(Reads::default(), read), HALF);
        let output = space.patch(json!({"t/1": {"u": link("u/1")}, "u/1": {"parts": 2}}));
        output.parts("/errors/r")["t/1"].as_str().unwrap().to_owned()
    };
    assert_eq!(
        error(|context, _| context.find("u", "t", &1.into()).map(ids)),
        r#"`r` does not declare `find("u", "t")` among its reads"#
    );
    assert_eq!(
        error(|context, _| context.members("sale:dk").map(ids)),
        r#"`r` does not declare `members("sale")` among its reads"#
    );
    assert_eq!(
        error(|context, entity| context.in_context(entity, "sale").map(Value::from)),
        r#"`r` does not declare `in_context("sale")` among its reads"#
    );
    let rule = error(|context, entity| context.require(entity, "u.half.x"));
    assert_eq!(rule, "it read half without declaring so: add that to the native rule's or function's reads");
}

#[test]
fn native_code_cannot_absorb_a_failed_rule() {
    let read = native(Reads::default().rule("half"), |context, entity| {
        Ok(context.require(entity, "u.half.x").unwrap_or(Value::Null))
    });
    let mut space = space(read, HALF);
    let errors = space.patch(json!({"t/1": {"u": link("u/1")}, "u/1": {"parts": 0}})).parts("/errors");
    assert_eq!(errors["t/1"]["r"], format!("half of u/1 failed: {}", errors["u/1"]["half"].as_str().unwrap()));
}

#[test]
fn a_panic_is_the_error_of_one_rule_on_one_entity() {
    let check = |name: String| if name == "bad" { panic!("{name} name") } else { Ok(Value::from(name)) };
    let extensions = Extensions::default()
        .rule(NativeRule::new("r", "t", move |context, entity| {
            Value::object([("x", check(context.text(entity, "name")?)?)])
        }))
        .function(NativeFunction::new("checked", move |_, [name]| check(name.to_text().unwrap().into())));
    let mut space = space(extensions, "- {calculate: c, for: t, fields: {x: checked(self.name)}}");
    let output = space.patch(json!({"t/1": {"name": "bad"}, "t/2": {"name": "good"}}));
    assert_eq!(
        output.parts("/errors"),
        json!({"t/1": {"r": "`r` panicked: bad name", "c": "`checked` panicked: bad name"}, "t/2": null})
    );
    let mended = json!({"r": {"x": "good"}, "c": {"x": "good"}});
    assert_eq!(output.parts("/derived"), json!({"t/1": null, "t/2": mended}));
    assert_eq!(space.patch(json!({"t/1": {"name": "good"}})).parts("/derived"), json!({"t/1": mended}));
}

#[test]
fn the_clock_cannot_be_read_without_a_schedule() {
    let mut due =
        space(native(Reads::default(), |context, _| Ok(context.reached(time("2027-02-01T00:00:00Z")).into())), "");
    assert_eq!(due.patch(json!({"t/1": {"x": 1}})).parts("/derived/r/x"), json!({"t/1": false}));
    assert_eq!(due.advance_to("2027-01-31T23:59:59Z").parts("/derived/r/x"), json!({}));
    assert_eq!(due.advance_to("2027-02-01T00:00:00Z").parts("/derived/r/x"), json!({"t/1": true}));

    let mut never =
        space(native(Reads::default(), |context, _| context.with_clock(|now| Ok((Value::Timestamp(now), now)))), "");
    assert_eq!(
        never.patch(json!({"t/1": {"x": 1}})).parts("/errors/r"),
        json!({"t/1": "`r` read the clock, and named no later instant"})
    );
}

#[test]
fn a_function_reads_for_the_rule_that_calls_it() {
    let function = NativeFunction::new("halfOf", |context, [entity]| match entity {
        Value::Entity(entity) => context.require(entity, "half.x"),
        _ => Ok(Value::Null),
    });
    let extensions = Extensions::default().function(function.reads(Reads::default().rule("half")));
    let mut space = space(extensions, &format!("{HALF}\n- {{calculate: c, for: t, fields: {{x: halfOf(self.u)}}}}"));
    let mut value = |patch| space.patch(patch).parts("/derived/c/x")["t/1"].clone();
    assert_eq!(value(json!({"t/1": {"u": link("u/1")}, "u/1": {"parts": 2}})), json!(0.5));
    assert_eq!(value(json!({"u/1": {"parts": 4}})), json!(0.25));
}

#[test]
fn a_version_is_part_of_the_signatures_of_its_users_alone() {
    let signatures = |rule: u32, function: u32| {
        let extensions = Extensions::default()
            .rule(NativeRule::new("a", "t", |_, _| Ok(Value::Null)).version(rule))
            .function(NativeFunction::new("one", |_, []| Ok(1.into())).version(function));
        let rules = "rules: [{context: b, for: t, when: one() == 1}, {context: c, for: t, when: has(self.a)}]";
        let mut nodes = Program::compile(rules, &extensions).unwrap().nodes;
        nodes.sort_by_key(|node| node.rule);
        nodes.into_iter().map(|node| node.signature).collect::<Vec<_>>()
    };
    let changed = |after: Vec<String>| after.iter().zip(signatures(1, 1)).map(|(a, b)| *a != b).collect::<Vec<_>>();
    assert_eq!(changed(signatures(2, 1)), [true, false, false]);
    assert_eq!(changed(signatures(1, 2)), [false, true, false]);
}

#[test]
fn a_native_rule_needs_a_name_of_its_own() {
    let error = |names: &[&'static str], source: &str| {
        let rule = |name| NativeRule::new(name, "t", |_, _| Ok(Value::Null));
        let extensions = names.iter().copied().map(rule).fold(Extensions::default(), Extensions::rule);
        Program::compile(source, &extensions).err().unwrap().to_string()
    };
    assert_eq!(
        error(&["a"], "rules: [{context: a, for: t}]"),
        "line 1, column 19: `t` already has a native rule named `a`"
    );
    assert_eq!(error(&["a", "a"], ""), "line 1, column 1: the native rule `a` cannot be used: it was added twice");
    assert!(
        error(&["a b"], "")
            .starts_with("line 1, column 1: the native rule `a b` cannot be used: `a b` cannot be a name")
    );
}

#[test]
fn a_rule_that_reads_many_long_chains_is_not_started_again_for_each() {
    const CHAINS: usize = 100;
    const LENGTH: usize = 30;
    // Only native code can count the evaluations that were abandoned.
    static STARTS: AtomicUsize = AtomicUsize::new(0);
    let started = NativeFunction::new("started", |_, [below]| {
        STARTS.fetch_add(usize::from(matches!(below, Value::List(list) if list.len() == CHAINS)), Relaxed);
        Ok(below.clone())
    });
    let rule = "- {calculate: r, for: t, fields: {size: '1 + sum(started(self.below).map(t, t.r.size))'}}";
    let mut space = space(Extensions::default().function(started), rule);
    // The wide entity hangs at each depth of a stem, and everything is written before what it reads.
    for depth in 0..15 {
        let id = |chain: usize, at: usize| format!("t/{depth}-{chain}-{at}");
        let entity = |id: String, below: Vec<String>| {
            format!(r#""{id}": {}"#, json!({"below": below.iter().map(|id| link(id)).collect::<Vec<_>>()}))
        };
        let mut patch: Vec<_> = (0..depth).map(|at| entity(id(0, at), vec![id(0, at + 1)])).collect();
        patch.push(entity(id(0, depth), (1..=CHAINS).map(|chain| id(chain, 1)).collect()));
        for (chain, at) in (1..=CHAINS).flat_map(|chain| (1..=LENGTH).map(move |at| (chain, at))) {
            patch.push(entity(id(chain, at), (at < LENGTH).then(|| id(chain, at + 1)).into_iter().collect()));
        }
        let sizes = space.patch(format!("{{{}}}", patch.join(","))).parts("/derived/r/size");
        assert_eq!(sizes[id(0, 0)], depth + 1 + CHAINS * LENGTH);
        let starts = STARTS.swap(0, Relaxed);
        assert!((2..=4).contains(&starts), "{starts} at depth {depth}");
    }
}
