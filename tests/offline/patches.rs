//! What a patch commits, what it skips, and why it is rejected.

use crate::space::{Output, Space, link, parse};
use serde_json::{Value, json};
use settled::log::Topic;

const MERGE: &[(&str, &str)] = &[("content-type", "application/merge-patch+json")];

/// The changelog that these patches make in a new space.
#[track_caller]
fn changelog(patches: &[&str]) -> Value {
    let mut space = Space::empty();
    patches.iter().flat_map(|patch| space.patch(patch).changelog()).collect()
}

/// The code of a rejection, which must have left nothing but its receipt and its record.
#[track_caller]
pub fn rejection(output: &Output) -> String {
    let mut topics: Vec<_> = output.records.iter().map(|record| record.topic).collect();
    topics.sort_by_key(|topic| *topic == Topic::Rejected);
    assert_eq!(topics, [Topic::Receipts, Topic::Rejected]);
    output.receipts()[0]["code"].as_str().unwrap().into()
}

#[test]
fn a_changelog_record_is_a_patch_with_its_transaction() {
    let mut space = Space::at("2027-01-02T10:00:00.123456Z");
    let output = space.patch(r##"{"product/p1": {"price": 19.90}, "#_tx": {"author": "erp"}}"##);
    let records: Vec<_> = output.on(Topic::Changelog).map(|it| (&*it.key, parse(it.value.as_ref().unwrap()))).collect();
    let expected = r#"{"product/p1": {"price": 19.90},
        "tx/1": {"settled/transaction": 1, "settled/committedAt": "2027-01-02T10:00:00.123Z", "author": "erp"}}"#;
    assert_eq!(records, [("1", parse(expected))]);
    assert_eq!(output.parts("/tx"), json!({"product/p1": 1}), "the transaction's entity gets no event");
    assert_eq!((output.early().len(), output.receipts().len()), (1, 0));
}

#[test]
fn the_clock_of_the_changelog_never_goes_back() {
    let mut space = Space::at("2027-01-02T10:00:00Z");
    space.patch(json!({"a/1": {"x": 1}}));
    space.advance_to("2026-01-01T00:00:00Z");
    let output = space.patch(json!({"a/1": {"x": 2}}));
    let record = parse(output.on(Topic::Changelog).next().unwrap().value.as_ref().unwrap());
    assert_eq!(record["tx/2"]["settled/committedAt"], "2027-01-02T10:00:00.000Z");
}

#[test]
fn an_omitted_field_stays_null_retracts_and_any_other_value_replaces() {
    let mut space = Space::empty();
    space.patch(json!({"a/1": {"kept": 1, "gone": 1, "list": [1, 2], "object": {"x": 1, "y": 2}}}));
    let patch = json!({"a/1": {"gone": null, "list": [3], "object": {"y": 3}}});
    let output = space.patch(&patch);
    assert_eq!(output.changelog(), [patch]);
    assert_eq!(output.parts("/fields"), json!({"a/1": {"kept": 1, "list": [3], "object": {"y": 3}}}));
}

#[test]
fn only_real_differences_are_committed() {
    let log = changelog(&[
        r#"{"a/1": {"n": 1, "o": {"x": [10, {"p": 1, "q": 2}], "y": "é/"}, "absent": null}, "a/2": null, "a/3": {}}"#,
        r#"{"a/1": {"n": 1.0}}"#,
        r#"{"a/1": {"n": 1e0, "o": { "y" : "\u00e9\/", "x": [1E+1, {"q": 2.00, "p": 1}]}}}"#,
        r##"{"a/1": {"absent": null}, "a/2": {"x": null}, "#_tx": {"author": "erp"}}"##,
        "{}",
        r#"{"a/1": {"n": 1, "m": "1"}}"#,
        r#"{"a/1": {"m": 1}}"#,
    ]);
    let first = json!({"a/1": {"n": 1, "o": {"x": [10, {"p": 1, "q": 2}], "y": "é/"}}});
    assert_eq!(log, json!([first, {"a/1": {"m": "1"}}, {"a/1": {"m": 1}}]));
}

#[test]
fn no_digit_of_a_number_is_lost() {
    let patches = [
        r#"{"a/1": {"n": 123456789012345678901234567890123456789012345678901234567890.10}}"#,
        r#"{"a/1": {"n": 123456789012345678901234567890123456789012345678901234567890.11}}"#,
        r#"{"a/1": {"n": [1e-400]}}"#,
        r#"{"a/1": {"n": [2e-400]}}"#,
    ];
    assert_eq!(changelog(&patches), patches.map(parse).into_iter().collect::<Value>());
}

#[test]
fn values_keep_nested_nulls_and_what_is_empty() {
    let fields = json!({"nulls": {"x": null, "y": [null]}, "list": [], "object": {}, "text": "", "": false});
    assert_eq!(Space::empty().patch(json!({"a/1": fields})).parts("/fields"), json!({"a/1": fields}));
}

#[test]
fn of_duplicate_keys_the_last_wins() {
    let patch = r#"{"a/1": {"lost": 1}, "a/1": {"x": 1, "\u0078": 2, "o": {"k": 1, "k": 2}, "y": 1, "y": null}}"#;
    assert_eq!(changelog(&[patch]), json!([{"a/1": {"x": 2, "o": {"k": 2}}}]));
}

#[test]
fn retracting_the_last_field_is_logged_as_a_deletion() {
    let log = changelog(&[
        r#"{"a/1": {"x": 1, "y": 1}}"#,
        r#"{"a/1": {"x": null}}"#,
        r#"{"a/1": {"y": null}}"#,
        r#"{"a/1": null}"#,
    ]);
    assert_eq!(log, json!([{"a/1": {"x": 1, "y": 1}}, {"a/1": {"x": null}}, {"a/1": null}]));
}

#[test]
fn a_merge_patch_merges_objects_and_logs_whole_fields() {
    let mut space = Space::empty();
    space.patch(json!({"a/1": {"o": {"x": 1, "y": {"p": 1, "q": 2}, "l": [1]}, "n": 1, "to": link("b/1")}}));
    let mut merge = |patch: &str| json!(space.send(patch, MERGE).changelog());
    assert_eq!(
        merge(r#"{"a/1": {"o": {"y": {"p": null, "r": 1.50}, "l": [null]}, "n": {"k": 1, "gone": null}}}"#),
        parse(r#"[{"a/1": {"o": {"x": 1, "y": {"q": 2, "r": 1.50}, "l": [null]}, "n": {"k": 1}}}]"#)
    );
    assert_eq!(merge(r#"{"a/1": {"o": {"x": 1.0, "y": {}, "z": null}}}"#), json!([]));
    assert_eq!(merge(r##"{"a/1": {"to": {"#link": "b/2"}}}"##), json!([{"a/1": {"to": link("b/2")}}]));
}

#[test]
fn in_a_merge_patch_a_link_is_one_value() {
    let mut space = Space::empty();
    space.patch(json!({"a/1": {"x": {"name": "n"}, "y": {"to": link("b/1")}}}));
    let patch = json!({"a/1": {"x": link("b/1"), "y": {"to": {"name": "n"}}}});
    assert_eq!(space.send(patch.to_string(), MERGE).changelog(), [patch]);
}

#[test]
fn temporary_names_get_ids_that_are_never_used_again() {
    let mut space = Space::empty();
    let output =
        space.patch(json!({"#_a": {"@type": "order", "lines": [{"of": link("#_b")}]}, "#_b": {"in": link("#_a")}}));
    assert_eq!(
        output.changelog(),
        [json!({"1": {"@type": "order", "lines": [{"of": link("2")}]}, "2": {"in": link("1")}})]
    );
    let ids = json!({"#_a": "1", "#_b": "2"});
    assert_eq!(output.receipts(), [json!({"status": "committed", "tx": 1, "ids": ids, "source": "local.patches:0:0"})]);

    space.patch(json!({"2": null}));
    let output = space.patch(json!({"#_a": {"to": {"#link": 2}}}));
    assert_eq!(output.changelog(), [json!({"3": {"to": link("2")}})]);
    assert_eq!(space.patch(json!({"3": {"to": link("2")}})).records, []);

    assert_eq!(space.patch(json!({"#_empty": {"x": null}, "1": null})).receipts()[0]["ids"], json!({"#_empty": "4"}));
    for id in ["1", "2", "4"] {
        for fields in [json!({"back": true}), json!({"@type": "line"})] {
            assert_eq!(rejection(&space.send(json!({id: fields}).to_string(), &[])), "unknown-id");
        }
        assert_eq!(space.patch(json!({id: null})).records, []);
        assert_eq!(space.patch(json!({id: {"back": null}})).records, []);
    }
}

#[test]
fn an_allocated_entity_has_the_rules_of_its_type_which_is_fixed() {
    let mut space = Space::with_rules("rules: [{calculate: own, for: order, fields: {key: key(self)}}]");
    let output = space.patch(json!({"#_a": {"@type": "order", "x": 1}, "#_b": {"x": 1}}));
    assert_eq!(output.parts("/derived/own/key"), json!({"1": "1", "2": null}));
    for patch in [
        json!({"1": {"@type": "line"}}),
        json!({"1": {"@type": null}}),
        json!({"2": {"@type": "order"}}),
        json!({"order/1": {"@type": "line"}}),
        json!({"#_a": {"@type": "no name"}}),
        json!({"#_a": {"@type": 1}}),
    ] {
        assert_eq!(rejection(&space.send(patch.to_string(), &[])), "invalid-type", "{patch}");
    }
    assert_eq!(space.patch(json!({"1": {"@type": "order", "x": 2}})).changelog(), [json!({"1": {"x": 2}})]);
    assert_eq!(space.patch(json!({"1": {"@type": null, "x": null}})).changelog(), [json!({"1": null})]);
}

#[test]
fn a_key_is_any_text() {
    for id in ["a/b/c", "a/ ", "a/\"\\\n\u{0}", "_A9/é@dk", "a/#_x"] {
        let output = Space::empty().patch(json!({id: {"to": link(id)}}));
        assert_eq!(output.parts("/fields/to"), json!({id: link(id)}));
        assert_eq!(output.on(Topic::Consistent).next().unwrap().key, id);
    }
}

#[test]
fn a_bad_patch_is_rejected_whole_and_the_next_is_served() {
    let cases: [(&[u8], &str); 23] = [
        (b"", "invalid-json"),
        (br#"{"a/1": {"x": 1}"#, "invalid-json"),
        (br#"{"a/1": {"x": 1}} {}"#, "invalid-json"),
        (br#"{"a/1": {"x": NaN}}"#, "invalid-json"),
        (br#"{"a/1": {"x": "\ud800"}}"#, "invalid-json"),
        (b"{\"a/1\": {\"x\": \"\xff\"}}", "invalid-json"),
        (b"[]", "invalid-patch"),
        (b"null", "invalid-patch"),
        (br#"{"a/1": {"x": 1}, "a/2": 5}"#, "invalid-patch"),
        (br#"{"a/1": {"@contexts": "outlet"}}"#, "invalid-patch"),
        (br#"{"a/1": {"@expect": 1, "x": 1}}"#, "invalid-patch"),
        (br##"{"a/1": {"x": 1}, "#_tx": {"settled/transaction": 9}}"##, "invalid-patch"),
        (br#"{"a/1": {"x": 1}, "a/": {"x": 1}}"#, "invalid-id"),
        (br#"{"9a/1": {"x": 1}}"#, "invalid-id"),
        (br#"{"name": {"x": 1}}"#, "invalid-id"),
        (br#"{"a/1": {"x": 1}, "7": {"x": 1}}"#, "unknown-id"),
        (br##"{"#_a": {"x": [{"y": {"#link": 7}}]}}"##, "unknown-id"),
        (br##"{"a/1": {"x": {"#link": "#_nobody"}}}"##, "unknown-id"),
        (br##"{"a/1": {"x": {"#link": "a/2", "more": 1}}}"##, "invalid-link"),
        (br##"{"a/1": {"x": {"#link": null}}}"##, "invalid-link"),
        (br#"{"tx/1": {"x": 1}}"#, "reserved-type"),
        (br#"{"settled/rules": null}"#, "reserved-type"),
        (br##"{"#_a": {"@type": "tx"}}"##, "reserved-type"),
    ];
    let mut space = Space::empty();
    for (patch, code) in cases {
        assert_eq!(rejection(&space.send(patch, &[])), code, "{}", patch.escape_ascii());
    }
    let output = space.patch(json!({"a/1": {"x": 1}, "#_a": {"x": 1}}));
    assert_eq!(output.parts("/tx"), json!({"1": 1, "a/1": 1}));
}

#[test]
fn a_rejected_record_keeps_its_bytes_and_names_the_place() {
    let patch = r##"{"a/1":  {"owner": {"#link": "nobody"}}}"##;
    let output = Space::empty().send(patch, &[]);
    let message = output.receipts()[0]["message"].as_str().unwrap().to_owned();
    assert!(message.starts_with(r#"a/1: field "owner": "nobody" is not an id"#), "{message}");
    let record = output.on(Topic::Rejected).next().unwrap();
    assert_eq!(record.value.as_deref(), Some(patch));
    let source = "local.patches:0:0".into();
    assert_eq!(
        record.headers,
        [("settled.code", "invalid-id".into()), ("settled.message", message), ("settled.source", source)]
    );
}

#[test]
fn expectations_guard_the_whole_patch() {
    let mut space = Space::empty();
    space.patch(r#"{"a/1": {"price": 19.90, "size": {"w": 1, "h": 2}}}"#);
    for expected in [json!({"price": 20}), json!({"price": null}), json!({"lock": 1}), json!({"size": {"w": 1}})] {
        let patch = json!({"a/0": {"x": 1}, "a/1": {"@expect": expected}});
        assert_eq!(rejection(&space.send(patch.to_string(), &[])), "expect-failed", "{expected}");
    }
    let expected = json!({"price": 19.9, "lock": null, "size": {"h": 2, "w": 1}});
    let output =
        space.patch(json!({"a/1": {"@expect": expected, "price": 5}, "a/2": {"@expect": {"x": null}, "x": 1}}));
    assert_eq!(output.changelog(), [json!({"a/1": {"price": 5}, "a/2": {"x": 1}})]);
}

#[test]
fn a_patch_for_a_scope_that_is_not_open_is_never_applied_live() {
    assert_eq!(rejection(&Space::empty().send(r#"{"a/1": {"x": 1}}"#, &[("scope", "spring")])), "unknown-scope");
}

#[test]
fn a_request_id_gets_a_receipt_whatever_the_outcome() {
    let mut space = Space::empty();
    let mut receipts = |id, patch: &str| space.send(patch, &[("request-id", id)]).receipts();
    let receipt =
        |id, status, at| json!({"requestId": id, "status": status, "tx": 1, "source": format!("local.patches:0:{at}")});
    assert_eq!(receipts("r1", r#"{"a/1": {"x": 1}}"#), [receipt("r1", "committed", 0)]);
    assert_eq!(receipts("r2", r#"{"a/1": {"x": 1}}"#), [receipt("r2", "unchanged", 1)]);
    let rejected = receipts("r3", "[]");
    assert_eq!((&rejected[0]["requestId"], &rejected[0]["status"]), (&json!("r3"), &json!("rejected")));
}

#[test]
fn a_retry_gets_its_first_receipt_for_24_hours() {
    let (patch, id) = (r##"{"#_a": {"x": 1}}"##, &[("request-id", "r")]);
    let mut space = Space::at("2027-01-02T10:00:00Z");
    let first = space.send(patch, id).receipts();

    space.advance_to("2027-01-03T09:59:59.999Z");
    assert_eq!(rejection(&space.send(format!("{patch} "), id)), "request-id-reused");
    let retry = space.send(patch, id);
    assert_eq!((retry.receipts(), retry.records.len()), (first, 1));

    space.advance_to("2027-01-03T10:00:00Z");
    assert_eq!(space.send(patch, id).changelog(), [json!({"2": {"x": 1}})]);
    assert_eq!(space.send(patch, id).receipts()[0]["ids"], json!({"#_a": "2"}));
}
