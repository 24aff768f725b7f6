//! Each stated limit, from both sides. Past one, a patch is rejected or a rule fails, and the space goes on.

use crate::patches::rejection;
use crate::space::{Output, Space, link};
use crate::stepper::Stepper;
use serde_json::{Value, json};
use settled::engine::Options;
use settled::log::Topic;
use settled::model::limits::RECORD_BYTES;

const MIB: usize = 1 << 20;

fn text(bytes: usize) -> String {
    "x".repeat(bytes)
}

fn logged_bytes(output: &Output) -> usize {
    output.on(Topic::Changelog).map(|record| record.value.as_ref().unwrap().len()).sum()
}

#[test]
fn a_patch_is_at_most_1_mib() {
    let patch = r#"{"a/1": {"x": 1}}"#;
    let padded = |bytes: usize| patch.to_owned() + &" ".repeat(bytes - patch.len());
    let mut space = Space::empty();
    assert_eq!(rejection(&space.send(padded(MIB + 1), &[])), "too-large");
    assert_eq!(space.patch(padded(MIB)).changelog(), [json!({"a/1": {"x": 1}})]);
}

#[test]
fn a_changelog_record_is_at_most_1_mib() {
    let mut space = Space::empty();
    let around = logged_bytes(&space.patch(json!({"a/1": {"x": ""}})));
    let patch = |bytes| json!({"a/1": {"x": text(bytes - around)}}).to_string();
    assert!(patch(MIB + 1).len() < MIB);
    assert_eq!(rejection(&space.send(patch(MIB + 1), &[])), "too-large");
    assert_eq!(logged_bytes(&space.patch(patch(MIB))), MIB);
}

#[test]
fn an_entitys_fields_are_at_most_1_mib() {
    let mut space = Space::empty();
    space.patch(json!({"a/1": {"x": text(MIB / 2)}}));
    let patch = |bytes| json!({"a/1": {"y": text(bytes - MIB / 2 - r#"{"x":"","y":""}"#.len())}}).to_string();
    assert_eq!(rejection(&space.send(patch(MIB + 1), &[])), "too-large");
    assert_eq!(space.patch(patch(MIB)).consistent()[0]["fields"].to_string().len(), MIB);
}

#[test]
fn a_value_nests_at_most_64_deep() {
    for (open, close) in [("[", "]"), (r#"{"k":"#, "}")] {
        let patch = |depth| format!(r#"{{"a/1": {{"x": {}1{}}}}}"#, open.repeat(depth), close.repeat(depth));
        for headers in [&[][..], &[("content-type", "application/merge-patch+json")]] {
            let mut space = Space::with_rules("rules: [{calculate: copy, for: a, fields: {same: self.x == self.x}}]");
            assert_eq!(rejection(&space.send(patch(65), headers)), "too-deep");
            assert_eq!(rejection(&space.send(patch(100_000), headers)), "too-deep");
            assert_eq!(space.send(patch(64), headers).parts("/derived/copy/same"), json!({"a/1": true}));
        }
    }
}

#[test]
fn an_id_is_at_most_512_bytes() {
    let (longest, too_long) = (format!("a/{}", "é".repeat(255)), format!("a/{}x", "é".repeat(255)));
    let mut space = Space::empty();
    for patch in [json!({&too_long: {"x": 1}}), json!({"a/1": {"to": link(&too_long)}})] {
        assert_eq!(rejection(&space.send(patch.to_string(), &[])), "invalid-id");
    }
    assert_eq!(space.patch(json!({&longest: {"to": link(&longest)}})).parts("/tx"), json!({&longest: 1}));
    let patch = r#"{"a/1": {"x": 1}}"#;
    assert_eq!(rejection(&space.send(patch, &[("request-id", &too_long)])), "invalid-request-id");
    assert_eq!(space.send(patch, &[("request-id", &longest)]).receipts()[0]["status"], "committed");
}

const COPIES: &str = "
rules:
  - {calculate: first, for: a, fields: {x: entity('b/1').x}}
  - {calculate: second, for: a, fields: {x: entity('b/2').x}}
";

#[test]
fn an_entitys_derived_values_are_at_most_1_mib_together() {
    let half = MIB / 2 - r#"{"x":""}"#.len();
    let mut space = Space::with_rules(COPIES);
    space.patch(json!({"b/1": {"x": text(half)}}));
    space.patch(json!({"b/2": {"x": text(half)}}));
    let mut rules_with = |patch, part: &str| -> Vec<String> {
        let events = space.patch(patch).consistent();
        events[0][part].as_object().into_iter().flat_map(|rules| rules.keys().cloned()).collect()
    };
    assert_eq!(rules_with(json!({"a/1": {"n": 1}}), "derived"), ["first", "second"]);
    assert_eq!(rules_with(json!({"b/2": {"x": text(half + 1)}}), "errors"), ["second"]);
    assert_eq!(rules_with(json!({"b/1": {"x": text(half - 1)}}), "derived"), ["first", "second"]);
}

#[test]
fn the_largest_event_fits_its_topic() {
    let mut space = Space::with_rules("rules: [{calculate: copy, for: a, fields: fields(self)}]");
    // Long names are the worst case, as `changes` holds the old ones and the new.
    let (old, new) = ("o".repeat(MIB / 2 - 200), "n".repeat(MIB / 2 - 200));
    space.patch(json!({"a/1": {&old: 1, "kept": text(MIB / 2)}}));
    let output = space.patch(json!({"a/1": {&old: null, &new: 1}}));
    let bytes = output.on(Topic::Consistent).next().unwrap().value.as_ref().unwrap().len();
    assert!((3 * MIB..RECORD_BYTES).contains(&bytes), "{bytes}");
}

#[test]
fn a_rejected_record_is_cut_only_past_its_topics_limit() {
    let kept = |bytes| {
        let output = Space::empty().send(text(bytes), &[]);
        let record = output.on(Topic::Rejected).next().unwrap();
        (record.value.as_ref().unwrap().len(), record.headers.iter().any(|header| header.0 == "settled.truncated"))
    };
    assert_eq!(kept(4 * MIB), (4 * MIB, false));
    let (bytes, is_marked) = kept(RECORD_BYTES + 1);
    assert!(is_marked && bytes < RECORD_BYTES);
}

#[test]
fn the_longest_list_is_found_by_each_of_its_values() {
    let mut space =
        Space::with_rules(r#"rules: [{calculate: found, for: a, fields: {in: "find('b', 'list', self.x)"}}]"#);
    space.patch(json!({"b/1": {"list": (0..150_000).collect::<Vec<_>>()}}));
    let output = space.patch(json!({"a/1": {"x": 149_999}}));
    assert_eq!(output.parts("/derived/found/in"), json!({"a/1": [link("b/1")]}));
}

#[test]
fn a_value_that_is_too_large_to_publish_can_still_be_read() {
    let size = "  - {calculate: third, for: a, fields: {size: size(self.second.x)}}";
    let mut space = Space::with_rules(&[COPIES, size].concat());
    space.patch(json!({"b/1": {"x": text(MIB / 2)}}));
    space.patch(json!({"b/2": {"x": text(MIB / 2)}}));
    let event = &space.patch(json!({"a/1": {"n": 1}})).consistent()[0];
    assert_eq!(event["derived"]["third"], json!({"size": MIB / 2}));
    assert!(event["errors"]["second"].as_str().unwrap().contains("too large to publish"));
}

#[test]
fn the_entities_that_a_patch_names_hold_at_most_32_mib() {
    let mut space = Stepper::with_rules("rules: []");
    for key in 0..33 {
        space.patch(json!({format!("a/{key}"): {"x": text(MIB - 200)}})).settle();
    }
    let deletion = |count| (0..count).map(|key| (format!("a/{key}"), Value::Null)).collect::<Value>();
    assert_eq!(rejection(&space.patch(deletion(33)).settle()), "too-large");
    assert_eq!(space.patch(deletion(32)).settle().consistent().len(), 32);
}

#[test]
fn a_contributors_text_for_all_its_targets_is_at_most_1_mib() {
    // The second reads itself, so it is added up in another way.
    for filter in ["true", "self.?top.hasValue()"] {
        let mut space = Space::with_rules(&format!(
            "rules: [{{rollup: top, for: a, from: a, by: self.to, where: '{filter}', fields: {{x: max(self.x)}}}}]"
        ));
        let mut patch = |patch| space.patch(patch).consistent().into_iter().find(|it| it["id"] == "a/0").unwrap();
        let to = |count| (0..count).collect::<Vec<_>>();
        let fitting = patch(json!({"a/0": {"n": 1}, "a/from": {"to": to(32), "x": text(MIB / 32)}}));
        assert!(fitting["derived"]["top"]["x"] == text(MIB / 32));
        assert_eq!(
            patch(json!({"a/from": {"to": to(33)}}))["errors"]["top"],
            "top of a/from failed: the text for `min` and `max`, once for each target of `by`, is more than 1 MiB"
        );
        assert!(patch(json!({"a/from": {"to": to(32)}}))["derived"] == fitting["derived"]);
    }
}

#[test]
fn an_events_error_messages_are_at_most_64_kib() {
    let rule = |n| format!("  - {{calculate: r{n:03}, for: a, fields: {{x: 'self.map[self.key]'}}}}\n");
    let mut space = Space::with_rules(&format!("rules:\n{}", (0..999).map(rule).collect::<String>()));
    let errors = &space.patch(json!({"a/1": {"map": {}, "key": text(2_000)}})).consistent()[0]["errors"];
    let messages: Vec<_> = errors.as_object().unwrap().values().map(|it| it.as_str().unwrap()).collect();
    let whole = messages.iter().take_while(|message| **message == messages[0]).count();
    assert_eq!((messages.len(), whole), (999, (64 << 10) / messages[0].len()));
    assert_eq!(messages[whole..], vec!["it failed, and the event has no room for more messages"; 999 - whole]);
    assert!(whole < 999);
}

#[test]
fn a_rule_fails_while_a_set_that_it_reads_is_too_large() {
    let rules = r#"rules: [{calculate: found, for: a, fields: {n: "size(find('b', 'x', 1))"}}]"#;
    let mut space = Stepper::with_options(rules, Options { set_members: 2, ..Options::default() });
    let output = space.patch(json!({"a/1": {"x": 1}, "b/1": {"x": 1}, "b/2": {"x": 1}, "b/3": {"x": 1}})).settle();
    assert_eq!(output.parts("/errors/found")["a/1"], "it read a set of more than 2 entities");
    assert_eq!(space.patch(json!({"b/3": null})).settle().parts("/derived/found/n")["a/1"], 2);
}
