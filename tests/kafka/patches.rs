//! Patches from a plain Kafka client, good and bad.

use crate::support::Message;
use crate::{Running, without};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

const MIB: usize = 1 << 20;

type Headers<'a> = &'a [(&'a str, &'a [u8])];

#[test]
fn bad_input_reaches_the_rejected_topic_and_costs_no_good_record() {
    let running = Running::new();
    let space = &running.space;
    let (deep, large) = (format!(r#"{{"a/1": {{"x": {}}}}}"#, "[".repeat(100_000)), "x".repeat(2 * MIB));
    let bad: [(Option<&[u8]>, Headers, &str, &str); 9] = [
        (Some(b"{\"a/1\": {\"n\": }}"), &[], "invalid-json", "column 15"),
        (Some(b"{\"a/1\": {\"n\": \"\xff\"}}"), &[], "invalid-json", ""),
        (Some(b""), &[], "invalid-json", ""),
        (None, &[], "invalid-patch", ""),
        (Some(br#"{"a/2": {"n": 1}, "a/1": 5}"#), &[], "invalid-patch", "column 26"),
        (Some(br#"{"a/1": {"@expect": {"n": -1}, "n": 0}}"#), &[], "expect-failed", "a/1"),
        (Some(br#"{"a/1": {"n": -1}}"#), &[("scope", b"draft")], "unknown-scope", "draft"),
        (Some(deep.as_bytes()), &[], "invalid-json", ""),
        (Some(large.as_bytes()), &[], "too-large", "2097152"),
    ];
    // A key is any bytes, or none.
    let key = |place: usize| place.is_multiple_of(2).then_some(&b"\xff\x00"[..]);
    for (place, (value, headers, ..)) in bad.iter().enumerate() {
        space.producer().send_to("patches", Some(0), key(place), *value, headers);
        let good = json!({"a/1": {"n": place}}).to_string();
        space.producer().send_to("patches", Some(0), None, Some(good.as_bytes()), &[]);
    }
    assert_eq!(space.settle(), 9);

    let rejected = space.read("rejected");
    assert_eq!(rejected.len(), bad.len());
    for (place, (found, (value, _, code, naming))) in rejected.iter().zip(bad).enumerate() {
        let Message { headers, .. } = found;
        assert!(found.key.as_deref() == key(place) && found.value.as_deref() == value, "the bytes of {headers:?}");
        assert!(headers["settled.code"] == code && headers["settled.message"].contains(naming), "{place}: {headers:?}");
        assert_eq!(headers["settled.source"], format!("{}:0:{}", space.topic("patches"), 2 * place));
    }
    let early: Vec<_> = space.values("early").iter().map(|event| json!([event["id"], event["changes"]["n"]])).collect();
    assert_eq!(early, (0..9).map(|n| json!(["a/1", n])).collect::<Vec<_>>());
    assert_eq!(running.instance.metric("settled_recoveries_total"), Some(0.0));
}

#[test]
fn a_request_id_makes_a_retry_safe_even_after_the_disk_is_lost() {
    let (order, other) = (r##"{"#_o": {"@type": "order", "n": 1}}"##, r##"{"#_o": {"@type": "order", "n": 2}}"##);
    let send = |running: &Running, patch: &str, headers: Headers| {
        running.space.producer().send_to("patches", Some(1), None, Some(patch.as_bytes()), headers);
    };
    let (running, id) = (Running::new(), [("request-id", &b"r-1"[..])]);
    send(&running, order, &id);
    send(&running, order, &id);
    running.space.follow("receipts").take(2);
    let running = running.on_an_empty_disk();
    send(&running, order, &id);
    send(&running, other, &id);
    send(&running, r#"{"1": {"n": 3}}"#, &[]);
    send(&running, order, &[]);

    let source = |offset| format!("{}:1:{offset}", running.space.topic("patches"));
    let first = json!({"requestId": "r-1", "status": "committed", "tx": 1, "ids": {"#_o": "1"}, "source": source(0)});
    let reused = json!({"requestId": "r-1", "status": "rejected", "code": "request-id-reused", "source": source(3)});
    let unasked = json!({"status": "committed", "tx": 3, "ids": {"#_o": "2"}, "source": source(5)});
    let receipts = running.space.follow("receipts").take(5);
    assert_eq!(receipts.iter().map(Message::key).collect::<Vec<_>>(), ["r-1", "r-1", "r-1", "r-1", ""]);
    let receipts: Vec<_> = receipts.iter().map(|receipt| without(receipt.json(), &["message"])).collect();
    assert_eq!(receipts, [first.clone(), first.clone(), first, reused, unasked]);
    assert_eq!(running.space.settle(), 3);
}

#[test]
fn the_largest_records_that_the_limits_allow_go_through_and_are_restored() {
    let running = Running::with_rules(
        "rules: [{calculate: copy, for: a, fields: fields(self)}, {project: view, for: b, fields: fields(entity('a/1'))}]",
    );
    // Random, so that compression does not help. Long names are the worst case, as `changes` holds old and new.
    let text = |bytes| std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect::<String>();
    let (old, new, kept) = (text(MIB / 2 - 200), text(MIB / 2 - 200), text(MIB / 2));
    running.space.patch(json!({"b/1": {"n": 1}}));
    running.space.patch(json!({"a/1": {&old: 1, "kept": kept}}));
    let running = running.on_an_empty_disk();
    let space = &running.space;
    space.patch(json!({"a/1": {&old: null, &new: 1}}));
    let (events, fields) = (running.events("a/1"), json!({&new: 1, "kept": kept}));
    assert!(events.len() == 2 && events[1].to_string().len() > 3 * MIB);
    assert!(events[1]["fields"] == fields && events[1]["derived"]["copy"] == fields);
    assert!(space.values("projection.view").last() == Some(&fields));

    // The most that the patches topic takes, which the rejected topic must take too, with headers.
    let most = space.settings("patches")["max.message.bytes"].parse::<usize>().unwrap() - 100;
    let largest: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(most).collect();
    space.producer().send("patches", Some("k"), &largest, &[]);
    space.settle();
    let rejected = space.read("rejected").remove(0);
    assert_eq!([&rejected.headers["settled.code"], &rejected.headers["settled.truncated"]], ["too-large", "true"]);
    assert!(rejected.value.is_some_and(|value| value.len() > 7 * MIB && largest.starts_with(&value)));
    assert_eq!(running.instance.metric("settled_recoveries_total"), Some(0.0));
}

#[test]
fn keys_are_placed_as_java_places_them() {
    // What Java's partitioner gives, of ten partitions.
    let vectors = ["354afe16-939a-4ea8-8e17-8bb0840b6886", "f562ac3b-2224-4e25-a0ab-56094e10c239"];
    assert_eq!(vectors.map(|key| settled::log::partition_of(key.as_bytes(), 10)), [4, 5]);

    // The test's producer places the patches with librdkafka's copy of that partitioner.
    let running = Running::with_rules("rules: [{project: view, for: a, fields: {n: self.n}}]");
    (0..60).for_each(|n| running.space.producer().patch(json!({format!("a/{}{n}", "ø".repeat(n % 5)): {"n": n}})));
    running.space.settle();
    let places = |topic| {
        let keyed = running.space.read(topic).into_iter().filter(|message| message.key.is_some());
        keyed.map(|message| (message.key().to_owned(), message.partition)).collect::<BTreeMap<_, _>>()
    };
    let expected = places("patches");
    assert_eq!((expected.len(), expected.values().collect::<BTreeSet<_>>().len()), (60, 3));
    for topic in ["early", "consistent", "projection.view"] {
        assert_eq!(places(topic), expected, "{topic}");
    }
}
