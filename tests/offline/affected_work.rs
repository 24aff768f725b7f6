//! Only affected work runs: these tests assert what was not evaluated.

use crate::space::{Space, link};
use crate::stepper::Stepper;
use serde_json::json;

const RULES: &str = r#"
rules:
  - calculate: shape
    for: box
    fields: {wide: self.size.width > 10, lid: has(self.lid)}
  - calculate: fit
    for: item
    let: {unused: self.box.colour}
    fields: {fits: "self.small ? true : self.box.shape.wide"}
  - context: ready
    for: item
    when: self.fit.fits
  - rollup: load
    for: box
    from: item
    by: self.box
    fields: {weight: sum(self.weight)}
  - calculate: census
    for: shop
    fields: {red: "size(find('box', 'colour', 'red'))", ready: "size(members('ready'))"}
"#;

fn packed() -> Stepper {
    let mut space = Stepper::with_rules(RULES);
    let item = |small| json!({"box": link("box/b"), "small": small, "weight": 1});
    space.patch(json!({"box/b": {"size": {"width": 5, "depth": 5}, "colour": "blue"}, "shop/s": {"name": "S"}}));
    space.patch(json!({"item/small": item(true), "item/large": item(false)})).settle();
    space
}

#[test]
fn only_the_readers_of_what_changed_run() {
    let cases = [
        ("a sibling path", json!({"box/b": {"size": {"width": 5, "depth": 9}}}), ""),
        ("a path respelt", json!({"box/b": {"size": {"width": 5.0, "depth": 9}}}), ""),
        ("an unused let, and another key of an index", json!({"box/b": {"colour": "green"}}), ""),
        ("a field that a rule hides", json!({"box/b": {"shape": {"wide": true}}}), ""),
        ("the key that was looked up", json!({"box/b": {"colour": "red"}}), "census 1"),
        ("an equal value", json!({"box/b": {"size": {"width": 6}}}), "shape 1"),
        ("an absence, and a sibling in a rule's value", json!({"box/b": {"lid": true}}), "shape 1"),
        ("the branch that was taken", json!({"box/b": {"size": {"width": 11}}}), "census 1, fit 1, ready 1, shape 1"),
        ("one share and its total", json!({"item/small": {"weight": 2}}), "load 2"),
    ];
    for (what, patch, evaluated) in cases {
        assert_eq!(packed().patch(patch).settle().evaluated(), evaluated, "{what}");
    }
}

#[test]
fn an_evaluation_replaces_its_reads() {
    let mut space = packed();
    space.patch(json!({"item/large": {"small": true}})).settle();
    assert_eq!(space.patch(json!({"box/b": {"size": {"width": 11}}})).settle().evaluated(), "shape 1");
}

#[test]
fn a_burst_runs_each_rule_once() {
    let mut space = packed();
    for width in 6..100 {
        space.patch(json!({"box/b": {"size": {"width": width}}}));
    }
    let output = space.settle();
    assert_eq!(output.evaluated(), "census 1, fit 1, ready 1, shape 1");
    assert_eq!(output.parts("/tx"), json!({"box/b": 97, "item/large": 97, "shop/s": 97}));
}

#[test]
fn a_diamond_runs_its_tip_once_and_is_never_half_updated() {
    let mut space = Space::with_rules(
        "
rules:
  - {calculate: tip, for: a, fields: {zero: self.x + self.to.down.x}}
  - {calculate: down, for: b, fields: {x: 0 - self.up.x}}
  - {calculate: up, for: b, fields: {x: self.to.x}}",
    );
    space.patch(json!({"a/1": {"x": 1, "to": link("b/1")}, "b/1": {"to": link("a/1")}}));
    let output = space.patch(json!({"a/1": {"x": 2}}));
    assert_eq!(output.evaluated(), "down 1, tip 1, up 1");
    assert_eq!(output.parts("/changes/derived"), json!({"a/1": null, "b/1": {"down": {"x": -2}, "up": {"x": 2}}}));
}

#[test]
fn a_restart_runs_nothing() {
    let mut space = packed();
    space.restart();
    let output = space.patch(json!({"item/large": {"note": 1}})).settle();
    assert_eq!((output.evaluated(), output.parts("/previousTx")), (String::new(), json!({"item/large": 3})));
}

#[test]
fn a_new_comment_is_logged_and_runs_nothing() {
    let source = format!("# Boxes\n{RULES}");
    let output = packed().rules(&source).settle();
    assert_eq!(output.changelog(), [json!({"settled/rules": {"source": source}})]);
    assert_eq!((output.evaluated(), output.early(), output.consistent()), (String::new(), vec![], vec![]));
}

#[test]
fn an_added_rule_runs_alone_on_the_entities_already_there() {
    let output = packed().rules(&format!("{RULES}  - {{context: tiny, for: item, when: self.small}}")).settle();
    assert_eq!(output.evaluated(), "tiny 2");
    assert_eq!(output.parts("/changes"), json!({"item/small": {"entered": ["tiny"]}}));
}

#[test]
fn a_changed_rule_runs_with_its_readers_and_emits_only_differences() {
    let output = packed().rules(&RULES.replace("width > 10", "width > 20")).settle();
    assert_eq!((output.evaluated(), output.consistent()), ("fit 1, shape 1".into(), vec![]));

    let output = packed().rules(&RULES.replace("width > 10", "width > 1")).settle();
    assert_eq!(output.evaluated(), "census 1, fit 1, ready 1, shape 1");
    assert_eq!(
        output.parts("/changes/derived"),
        json!({"box/b": {"shape": {"wide": true}}, "item/large": {"fit": {"fits": true}}, "shop/s": {"census": {"ready": 2}}})
    );
}

#[test]
fn removed_rules_are_retracted_without_running() {
    let mut space = packed();
    space.rules(&format!("{RULES}  - {{project: list, for: box, fields: {{colour: self.colour}}}}")).settle();
    let output = space.rules("rules: []").settle();
    assert_eq!((output.evaluated(), output.projection("list")), (String::new(), json!([["box/b", null]])));
    assert_eq!(
        output.parts("/changes"),
        json!({"box/b": {"derived": {"load": null, "shape": null}}, "shop/s": {"derived": {"census": null}},
            "item/large": {"derived": {"fit": null}}, "item/small": {"derived": {"fit": null}, "left": ["ready"]}})
    );
}

#[test]
fn a_bad_rules_file_is_rejected_and_the_old_rules_stay() {
    let mut space = packed();
    let output = space.rules(&RULES.replace("self.fit.fits", "self.fit.fits +")).settle();
    assert_eq!(crate::patches::rejection(&output), "invalid-rules");
    assert!(output.receipts()[0]["message"].as_str().unwrap().contains("line 12"), "{:?}", output.receipts());
    let output = space.patch(json!({"item/large": {"small": true}})).settle();
    assert_eq!(output.parts("/changes/entered"), json!({"item/large": ["ready"], "shop/s": null}));
}
