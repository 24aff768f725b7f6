//! The functions that take plain values, one table a subject.
//!
//! The compiler has checked the number of arguments against the table, so a function may index them. Its caller
//! charges for the result's size, and text was charged when it was fetched. So a function charges only for other work
//! that grows with its arguments, and asks first if its result can be far larger than they are.

mod convert;
mod entities;
mod format;
pub mod lists;
mod math;
pub mod pattern;
mod strings;
pub mod time;

use super::Frame;
use crate::model::Id;
use crate::rules::{Map, Stop, Value};
use rust_decimal::Decimal;

pub const UNWRAP_HINT: &str = ": give the optional a default with .orValue(…)";

type Outcome = Result<Value, Stop>;

pub struct Builtin {
    /// How it is called, which is also what the compiler goes by: `text.indexOf(part, start?)`, `min(value…)`.
    pub usage: &'static str,
    /// A method's receiver is its first argument.
    pub run: fn(&[Value], &mut Frame) -> Outcome,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Function,
    Method,
}

const fn builtin(usage: &'static str, run: fn(&[Value], &mut Frame) -> Outcome) -> Builtin {
    Builtin { usage, run }
}

pub fn all() -> impl Iterator<Item = &'static Builtin> {
    [convert::TABLE, entities::TABLE, lists::TABLE, math::TABLE, strings::TABLE, time::TABLE].into_iter().flatten()
}

impl Builtin {
    /// The style, the name and the parameters that the usage spells.
    fn signature(&self) -> (Style, &'static str, &'static str) {
        let (head, parameters) = self.usage.trim_end_matches(')').split_once('(').unwrap_or_default();
        match head.split_once('.') {
            Some(("text" | "list" | "map" | "time", name)) => (Style::Method, name, parameters),
            _ => (Style::Function, head, parameters),
        }
    }

    pub fn name(&self) -> &'static str {
        self.signature().1
    }

    /// Whether it can be called so. A receiver counts as an operand.
    pub fn takes(&self, style: Style, operands: usize) -> bool {
        let (own_style, _, parameters) = self.signature();
        let most = parameters.split_terminator(',').count() + usize::from(own_style == Style::Method);
        let least = most - parameters.matches('?').count();
        style == own_style && operands >= least && (operands <= most || parameters.ends_with('…'))
    }
}

#[cold]
pub fn expected(wanted: &str, found: &Value) -> Stop {
    let hint = if let Value::Optional(_) = found { UNWRAP_HINT } else { "" };
    Stop::invalid(format!("expected {wanted}, found {}{hint}", found.kind()))
}

#[inline]
pub fn boolean(value: &Value) -> Result<bool, Stop> {
    if let Value::Bool(flag) = value { Ok(*flag) } else { Err(expected("a boolean", value)) }
}

#[inline]
pub fn number(value: &Value) -> Result<Decimal, Stop> {
    if let Value::Number(number) = value { Ok(*number) } else { Err(expected("a number", value)) }
}

/// A whole number of any size.
fn whole(value: &Value) -> Result<i128, Stop> {
    let number = number(value)?;
    if number.is_integer() {
        Ok(number.trunc().mantissa())
    } else {
        Err(Stop::invalid(format!("expected a whole number, found {}", value.quoted())))
    }
}

pub fn integer(value: &Value) -> Result<i64, Stop> {
    whole(value)?.try_into().map_err(|_| Stop::invalid(format!("{} does not fit 64 bits", value.quoted())))
}

/// A place from 0 to `length`, both included.
fn position(value: &Value, length: usize) -> Result<usize, Stop> {
    let at = usize::try_from(integer(value)?).ok().filter(|&at| at <= length);
    at.ok_or_else(|| Stop::invalid(format!("index {} is out of range for a length of {length}", value.quoted())))
}

/// The places from `start` up to `end`, which is the length if it is left out.
fn span(start: &Value, end: Option<&Value>, length: usize) -> Result<std::ops::Range<usize>, Stop> {
    let (start, end) = (position(start, length)?, end.map_or(Ok(length), |end| position(end, length))?);
    if start <= end {
        Ok(start..end)
    } else {
        Err(Stop::invalid(format!("the start, {start}, is after the end, {end}")))
    }
}

fn count(number: usize) -> Value {
    Value::Number(number.into())
}

#[inline]
pub fn text(value: &Value) -> Result<&str, Stop> {
    if let Value::Text(text) = value { Ok(text) } else { Err(expected("text", value)) }
}

#[inline]
pub fn entity(value: &Value) -> Result<&Id, Stop> {
    if let Value::Entity(id) = value { Ok(id) } else { Err(expected("an entity", value)) }
}

fn list(value: &Value) -> Result<&[Value], Stop> {
    if let Value::List(list) = value { Ok(list) } else { Err(expected("a list", value)) }
}

pub fn map(value: &Value) -> Result<&Map, Stop> {
    if let Value::Map(map) = value { Ok(map) } else { Err(expected("a map", value)) }
}

pub fn optional(value: &Value) -> Result<Option<&Value>, Stop> {
    if let Value::Optional(inner) = value {
        Ok(inner.as_deref())
    } else {
        Err(expected("an optional, such as e.?field", value))
    }
}
