//! Arithmetic, equality and order.
//!
//! Stored instants are text, so text that meets a timestamp or a duration is read as an instant.

use super::Frame;
use super::budget::{VALUE_BYTES, owned_bytes};
use super::library::{self, time};
use crate::rules::{Stop, Value};
use compact_str::CompactString;
use rust_decimal::Decimal;
use std::cmp::Ordering;

/// Whether `||`, `&&`, `all` and `exists` may pass over this.
pub fn may_be_outvoted(stop: &Stop) -> bool {
    matches!(stop, Stop::Absent(_) | Stop::Invalid(_))
}

#[inline]
pub fn add(left: &Value, right: &Value, frame: &mut Frame) -> Result<Value, Stop> {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) => in_range(a.checked_add(*b)),
        _ => add_others(left, right, frame),
    }
}

fn add_others(left: &Value, right: &Value, frame: &mut Frame) -> Result<Value, Stop> {
    let joined = |a: &str, b: &str| {
        let mut text = CompactString::with_capacity(a.len() + b.len());
        text.extend([a, b]);
        Value::Text(text)
    };
    let sum = match (left, right) {
        (Value::Text(a), Value::Text(b)) => joined(a, b),
        (Value::Text(a), Value::Timestamp(b)) => joined(a, &b.to_string()),
        (Value::Timestamp(a), Value::Text(b)) => joined(&a.to_string(), b),
        (Value::List(a), Value::List(b)) => {
            frame.budget.afford((a.len() + b.len()) * VALUE_BYTES)?;
            Value::List(a.iter().chain(b.iter()).cloned().collect())
        }
        (Value::Duration(a), Value::Duration(b)) => time::duration_in_range(a.checked_add(*b))?,
        (instant @ (Value::Timestamp(_) | Value::Text(_)), Value::Duration(by))
        | (Value::Duration(by), instant @ (Value::Timestamp(_) | Value::Text(_))) => time::shift(instant, *by)?,
        _ => return Err(mismatch(left, "+", right)),
    };
    frame.budget.build(owned_bytes(&sum))?;
    Ok(sum)
}

pub fn subtract(left: &Value, right: &Value, _: &mut Frame) -> Result<Value, Stop> {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) => in_range(a.checked_sub(*b)),
        (Value::Duration(a), Value::Duration(b)) => time::duration_in_range(a.checked_sub(*b)),
        (Value::Timestamp(_) | Value::Text(_), Value::Duration(by)) => time::shift(left, -*by),
        (Value::Timestamp(_), Value::Timestamp(_) | Value::Text(_)) | (Value::Text(_), Value::Timestamp(_)) => {
            time::duration_in_range(Some(time::instant(left)?.duration_since(time::instant(right)?)))
        }
        _ => Err(mismatch(left, "-", right)),
    }
}

#[inline]
pub fn multiply(left: &Value, right: &Value, _: &mut Frame) -> Result<Value, Stop> {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) => in_range(a.checked_mul(*b)),
        _ => Err(mismatch(left, "*", right)),
    }
}

#[inline]
pub fn divide(left: &Value, right: &Value, _: &mut Frame) -> Result<Value, Stop> {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) => in_range(a.checked_div(divisor(*b)?)),
        _ => Err(mismatch(left, "/", right)),
    }
}

pub fn remainder(left: &Value, right: &Value, _: &mut Frame) -> Result<Value, Stop> {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) => in_range(a.checked_rem(divisor(*b)?)),
        _ => Err(mismatch(left, "%", right)),
    }
}

fn divisor(number: Decimal) -> Result<Decimal, Stop> {
    if number.is_zero() { Err(Stop::invalid("division by zero")) } else { Ok(number) }
}

pub fn negate(operand: &Value) -> Result<Value, Stop> {
    match operand {
        Value::Duration(duration) => time::duration_in_range(duration.checked_neg()),
        other => Ok(Value::Number(-library::number(other)?)),
    }
}

#[inline]
pub fn in_range(result: Option<Decimal>) -> Result<Value, Stop> {
    result.map(Value::Number).ok_or_else(|| Stop::invalid("overflow: the result does not fit 28 digits"))
}

/// Values of different types are unequal, and that is no mistake.
pub fn equal(left: &Value, right: &Value, frame: &mut Frame) -> Result<bool, Stop> {
    // Shared parts can make a small value enormous to compare, so each part is charged.
    let mut same = |a: &Value, b: &Value| {
        frame.budget.step(1)?;
        equal(a, b, frame)
    };
    match (left, right) {
        (Value::List(a), Value::List(b)) if a.len() == b.len() => all(a.iter().zip(b.iter()).map(|(a, b)| same(a, b))),
        (Value::Map(a), Value::Map(b)) if a.0.len() == b.0.len() => {
            all(a.0.iter().zip(b.0.iter()).map(|(a, b)| Ok(same(&a.0, &b.0)? && same(&a.1, &b.1)?)))
        }
        (Value::Optional(Some(a)), Value::Optional(Some(b))) => same(a, b),
        (Value::Text(a), Value::Text(b)) => frame.budget.scan(a.len().min(b.len())).map(|()| a == b),
        (Value::Timestamp(instant), Value::Text(text)) | (Value::Text(text), Value::Timestamp(instant)) => {
            Ok(time::parse_instant(text) == Some(*instant))
        }
        _ => Ok(left == right),
    }
}

fn all(mut tests: impl Iterator<Item = Result<bool, Stop>>) -> Result<bool, Stop> {
    tests.find(|test| !matches!(test, Ok(true))).unwrap_or(Ok(true))
}

pub fn unequal(left: &Value, right: &Value, frame: &mut Frame) -> Result<bool, Stop> {
    Ok(!equal(left, right, frame)?)
}

pub fn is_in(value: &Value, collection: &Value, frame: &mut Frame) -> Result<bool, Stop> {
    match (value, collection) {
        (_, Value::List(list)) => {
            let differs = |element| frame.budget.step(1).and_then(|()| unequal(value, element, frame));
            Ok(!all(list.iter().map(differs))?)
        }
        (_, Value::Map(map)) => Ok(map.get(value).is_some()),
        (Value::Text(name), Value::Entity(id)) => Ok(frame.field(id, name)?.is_some()),
        _ => Err(mismatch(value, "in", collection)),
    }
}

#[inline]
pub fn compare(left: &Value, right: &Value) -> Result<Ordering, Stop> {
    Ok(match (left, right) {
        (Value::Number(a), Value::Number(b)) => a.cmp(b),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::Entity(a), Value::Entity(b)) => a.cmp(b),
        (Value::Duration(a), Value::Duration(b)) => a.cmp(b),
        (Value::Timestamp(_), Value::Timestamp(_) | Value::Text(_)) | (Value::Text(_), Value::Timestamp(_)) => {
            time::instant(left)?.cmp(&time::instant(right)?)
        }
        _ => return Err(unordered(left, right)),
    })
}

#[cold]
pub fn unordered(left: &Value, right: &Value) -> Stop {
    Stop::invalid(format!("cannot compare {} with {}{}", left.kind(), right.kind(), hint(left, right)))
}

#[cold]
fn mismatch(left: &Value, operator: &str, right: &Value) -> Stop {
    Stop::invalid(format!("cannot apply {operator} to {} and {}{}", left.kind(), right.kind(), hint(left, right)))
}

fn hint(left: &Value, right: &Value) -> &'static str {
    match (left, right) {
        (Value::Optional(_), _) | (_, Value::Optional(_)) => library::UNWRAP_HINT,
        (Value::Text(_), Value::Number(_)) | (Value::Number(_), Value::Text(_)) => {
            ": convert one with string() or double()"
        }
        _ => "",
    }
}
