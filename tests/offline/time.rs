//! The clock and its schedules.

use crate::space::time;
use crate::stepper::Stepper;
use serde_json::{Value, json};

fn clock(expression: &str) -> String {
    format!(r#"rules: [{{calculate: clock, for: a, fields: {{is: "{expression}"}}}}]"#)
}

/// Ticks at each instant that the engine asks for. Gives that instant, and the value that it led to.
fn next_ticks(space: &mut Stepper, count: usize) -> Value {
    let tick = |_| {
        let due = space.engine.next_due()?.to_string();
        Some(json!([due, space.tick_at(&due).settle().parts("/derived/clock/is")["a/1"]]))
    };
    (0..count).map_while(tick).collect()
}

#[test]
fn a_schedule_is_replaced_at_each_evaluation() {
    let mut space = Stepper::with_rules(&clock("reached(self.at)"));
    let mut due_after = |fields: Value| {
        space.patch(json!({"a/1": fields})).settle();
        space.engine.next_due()
    };
    for at in ["2027-01-02T11:00:00Z", "2027-01-02T12:00:00+01:30", "2027-01-02T13:00:00Z"] {
        assert_eq!(due_after(json!({"at": at})), Some(time(at)));
    }
    assert_eq!(due_after(json!({"at": "2027-01-02T10:00:00Z"})), None, "the clock has reached this very instant");
    assert!(due_after(json!({"at": "2027-01-02T11:00:00Z"})).is_some());
    assert_eq!(due_after(Value::Null), None);
}

#[test]
fn a_rule_that_reads_two_instants_wakes_at_each() {
    let mut space = Stepper::with_rules(&clock("!reached(self.ends) && reached(self.starts)"));
    space.patch(json!({"a/1": {"starts": "2027-02-01T00:00:00.0005Z", "ends": "2027-03-01T00:00:00Z"}})).settle();
    assert_eq!(next_ticks(&mut space, 9), json!([["2027-02-01T00:00:00.001Z", true], ["2027-03-01T00:00:00Z", false]]));
}

#[test]
fn a_day_lasts_23_or_25_hours_when_the_clocks_change() {
    let days = |zone, start| {
        let mut space = Stepper::with_rules(&clock("today(self.zone)"));
        space.tick_at(start).patch(json!({"a/1": {"zone": zone}})).settle();
        next_ticks(&mut space, 2)
    };
    assert_eq!(
        days("Europe/Oslo", "2027-03-27T12:00:00Z"),
        json!([["2027-03-27T23:00:00Z", "2027-03-28"], ["2027-03-28T22:00:00Z", "2027-03-29"]])
    );
    assert_eq!(
        days("Europe/Oslo", "2027-10-30T12:00:00Z"),
        json!([["2027-10-30T22:00:00Z", "2027-10-31"], ["2027-10-31T23:00:00Z", "2027-11-01"]])
    );
    // Beirut skips midnight itself: this day starts at one.
    assert_eq!(
        days("Asia/Beirut", "2027-03-27T12:00:00Z"),
        json!([["2027-03-27T22:00:00Z", "2027-03-28"], ["2027-03-28T21:00:00Z", "2027-03-29"]])
    );
}

#[test]
fn now_is_rounded_down_and_a_long_pause_costs_one_evaluation() {
    let mut space = Stepper::with_rules(&clock("now('1h')"));
    space.patch(json!({"a/1": {"x": 1}})).settle();
    let output = space.tick_at("2027-06-01T08:59:59Z").settle();
    assert_eq!(
        (output.evaluated(), output.parts("/derived/clock/is")),
        ("clock 1".into(), json!({"a/1": "2027-06-01T08:00:00Z"}))
    );
    assert_eq!(next_ticks(&mut space, 1), json!([["2027-06-01T09:00:00Z", "2027-06-01T09:00:00Z"]]));
}

#[test]
fn any_transaction_moves_the_clock_so_a_busy_space_needs_no_tick() {
    let mut space = Stepper::with_rules(&clock("reached(self.at)"));
    space.patch(json!({"a/1": {"at": "2027-01-02T11:00:00Z"}})).settle();
    space.now = time("2027-01-02T11:00:00Z");
    let output = space.patch(json!({"b/1": {"x": 1}})).tick_at("2027-01-02T11:00:01Z").settle();
    assert_eq!(output.changelog(), [json!({"b/1": {"x": 1}})]);
    assert_eq!(output.parts("/derived/clock/is"), json!({"a/1": true, "b/1": null}));
}

#[test]
fn a_schedule_survives_a_restart_and_leaves_with_its_rule() {
    let mut space = Stepper::with_rules(&clock("reached(self.at)"));
    space.patch(json!({"a/1": {"at": "2027-01-02T11:00:00Z"}, "a/2": {"at": "2027-01-02T12:00:00Z"}})).settle();
    space.restart();
    assert_eq!(next_ticks(&mut space, 1), json!([["2027-01-02T11:00:00Z", true]]));
    assert!(space.engine.next_due().is_some());
    space.rules("rules: []").settle();
    assert_eq!(space.engine.next_due(), None);
}
