//! Timestamps, durations and the clock.
//!
//! Each function that reads the clock also tells the view the next instant at which its answer changes.

use super::convert::unreadable;
use super::{Builtin, Outcome, builtin, expected, integer, text};
use crate::rules::expr::Frame;
use crate::rules::{Stop, Value};
use compact_str::ToCompactString;
use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use std::sync::LazyLock;

/// 0001-01-01T00:00:00Z and 10,000 years: CEL's bounds.
const FIRST_SECOND: i64 = -62_135_596_800;
const MOST_SECONDS: u64 = 315_576_000_000;

/// The zones built into the program, so that every host gives the same answers.
static ZONES: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

pub const TABLE: &[Builtin] = &[
    builtin("reached(instant)", reached),
    builtin("today(zone)", today),
    builtin("now(period)", now),
    builtin("timestamp(value)", |args, _| match &args[0] {
        Value::Number(_) => instant_in_range(Timestamp::from_second(integer(&args[0])?).ok()),
        other => instant_in_range(Some(instant(other)?)),
    }),
    builtin("duration(text)", |args, _| duration_in_range(Some(duration(&args[0])?))),
    builtin("time.getFullYear(zone?)", |args, _| part(args, |time| time.year().into())),
    builtin("time.getMonth(zone?)", |args, _| part(args, |time| i64::from(time.month()) - 1)),
    builtin("time.getDate(zone?)", |args, _| part(args, |time| time.day().into())),
    builtin("time.getDayOfMonth(zone?)", |args, _| part(args, |time| i64::from(time.day()) - 1)),
    builtin("time.getDayOfYear(zone?)", |args, _| part(args, |time| i64::from(time.day_of_year()) - 1)),
    builtin("time.getDayOfWeek(zone?)", |args, _| part(args, |time| time.weekday().to_sunday_zero_offset().into())),
    builtin("time.getHours(zone?)", |args, _| either(args, |it| it.hour().into(), |it| it.as_hours())),
    builtin("time.getMinutes(zone?)", |args, _| either(args, |it| it.minute().into(), |it| it.as_mins())),
    builtin("time.getSeconds(zone?)", |args, _| either(args, |it| it.second().into(), |it| it.as_secs())),
    builtin("time.getMilliseconds(zone?)", |args, _| {
        either(args, |it| it.millisecond().into(), |it| it.subsec_millis().into())
    }),
];

pub fn parse_instant(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| {
        // Data often says "never" with the last day of 9999, which lies just past what a `Timestamp` holds.
        let year_before = format!("9998-12-3{}", text.strip_prefix("9999-12-3")?);
        year_before.parse::<Timestamp>().ok().map(|_| Timestamp::MAX)
    })
}

/// A timestamp, or RFC 3339 text.
pub fn instant(value: &Value) -> Result<Timestamp, Stop> {
    match value {
        Value::Timestamp(instant) => Ok(*instant),
        Value::Text(text) => {
            parse_instant(text).ok_or_else(|| unreadable(value, "an RFC 3339 instant, such as '2027-01-02T10:00:00Z'"))
        }
        other => Err(expected("an instant", other)),
    }
}

fn duration(value: &Value) -> Result<SignedDuration, Stop> {
    match value {
        Value::Duration(duration) => Ok(*duration),
        Value::Text(text) if text == "0" => Ok(SignedDuration::ZERO),
        other => {
            let span = text(other)?.parse::<Span>();
            let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
            duration.map_err(|_| unreadable(value, "a duration, such as '1h30m'"))
        }
    }
}

pub fn shift(from: &Value, by: SignedDuration) -> Outcome {
    instant_in_range(instant(from)?.checked_add(by).ok())
}

fn instant_in_range(instant: Option<Timestamp>) -> Outcome {
    let instant = instant.filter(|instant| instant.as_duration() >= SignedDuration::from_secs(FIRST_SECOND));
    instant.map(Value::Timestamp).ok_or_else(|| Stop::invalid("the timestamp is outside the years 1 to 9999"))
}

pub fn duration_in_range(duration: Option<SignedDuration>) -> Outcome {
    let duration = duration.filter(|duration| duration.as_secs().unsigned_abs() <= MOST_SECONDS);
    duration.map(Value::Duration).ok_or_else(|| Stop::invalid("the duration is longer than 10,000 years"))
}

/// A zone's name, or an offset such as `+01:00`.
fn zone(value: &Value) -> Result<TimeZone, Stop> {
    let name = text(value)?;
    let zone = match name.split_once(':') {
        Some((hours, minutes)) => offset(hours, minutes).map(TimeZone::fixed),
        None => ZONES.get(name).ok().filter(|zone| !zone.is_unknown()),
    };
    zone.ok_or_else(|| unreadable(value, "a time zone, such as 'Europe/Oslo' or '+01:00'"))
}

fn offset(hours: &str, minutes: &str) -> Option<Offset> {
    let minutes = minutes.parse::<u8>().ok().filter(|&minutes| minutes < 60)?;
    let seconds = i32::from(hours.parse::<i8>().ok()?).abs() * 3600 + i32::from(minutes) * 60;
    Offset::from_seconds(if hours.starts_with('-') { -seconds } else { seconds }).ok()
}

fn part(args: &[Value], of: fn(DateTime) -> i64) -> Outcome {
    let instant = instant(&args[0])?;
    Ok(of(args.get(1).map_or(Ok(TimeZone::UTC), zone)?.to_datetime(instant)).into())
}

fn either(args: &[Value], of_time: fn(DateTime) -> i64, of_duration: fn(SignedDuration) -> i64) -> Outcome {
    if let [Value::Duration(duration)] = args { Ok(of_duration(*duration).into()) } else { part(args, of_time) }
}

fn reached(args: &[Value], frame: &mut Frame) -> Outcome {
    let instant = instant(&args[0])?;
    let reached = frame.view.clock() >= instant;
    if !reached {
        frame.view.recalculate_at(instant);
    }
    Ok(reached.into())
}

fn today(args: &[Value], frame: &mut Frame) -> Outcome {
    let zone = zone(&args[0])?;
    let clock = frame.view.clock();
    let date = zone.to_datetime(clock).date();
    if let Some(end) = end_of(date, &zone, clock) {
        frame.view.recalculate_at(end);
    }
    Ok(Value::Text(date.to_compact_string()))
}

/// When it stops being `date`: at midnight, unless the zone's clocks are moved first, to the same day or to another.
fn end_of(date: Date, zone: &TimeZone, mut from: Timestamp) -> Option<Timestamp> {
    let midnight = DateTime::from(date.tomorrow().ok()?);
    while zone.to_datetime(from).date() == date {
        let unmoved = zone.to_offset(from).to_timestamp(midnight).ok()?;
        from = zone.following(from).next().map_or(unmoved, |moved| moved.timestamp().min(unmoved));
    }
    Some(from)
}

/// Periods count from 1970-01-01T00:00:00Z.
fn now(args: &[Value], frame: &mut Frame) -> Outcome {
    let period = duration(&args[0])?;
    if period < SignedDuration::from_secs(1) {
        return Err(Stop::invalid(format!("the period is a second or more, not {}", args[0].quoted())));
    }
    let clock = frame.view.clock().as_nanosecond();
    let start = Timestamp::from_nanosecond(clock - clock.rem_euclid(period.as_nanos())).ok();
    if let Some(next) = start.and_then(|start| start.checked_add(period).ok()) {
        frame.view.recalculate_at(next);
    }
    instant_in_range(start)
}
