//! Conversions, types and the making of optionals.

use super::{Builtin, Outcome, builtin, expected};
use crate::model::number;
use crate::rules::{Stop, Value};
use rust_decimal::Decimal;

pub const TABLE: &[Builtin] = &[
    builtin("int(value)", |args, _| int(&args[0]).map(Value::Number)),
    builtin("uint(value)", |args, _| uint(&args[0])),
    builtin("double(value)", |args, _| double(&args[0]).map(Value::Number)),
    builtin("string(value)", |args, _| {
        args[0].to_text().map(Value::Text).ok_or_else(|| expected("a scalar", &args[0]))
    }),
    builtin("bool(value)", |args, _| boolean(&args[0])),
    builtin("dyn(value)", |args, _| Ok(args[0].clone())),
    builtin("type(value)", |args, _| Ok(Value::Type(args[0].type_name()))),
    builtin("optional.none()", |_, _| Ok(Value::Optional(None))),
    builtin("optional.ofNonZeroValue(value)", |args, _| Ok((!is_zero(&args[0])).then(|| args[0].clone()).into())),
];

fn int(value: &Value) -> Result<Decimal, Stop> {
    match value {
        Value::Timestamp(instant) => Ok(Decimal::from(instant.as_nanosecond().div_euclid(1_000_000_000))),
        Value::Text(text) if text.contains(['.', 'e', 'E']) => Err(unreadable(value, "an integer")),
        other => Ok(double(other)?.trunc()),
    }
}

fn uint(value: &Value) -> Outcome {
    let number = int(value)?;
    if number < Decimal::ZERO {
        Err(Stop::invalid(format!("{} is negative", value.quoted())))
    } else {
        Ok(number.into())
    }
}

fn double(value: &Value) -> Result<Decimal, Stop> {
    match value {
        Value::Number(number) => Ok(*number),
        Value::Text(text) => parse_number(text).ok_or_else(|| unreadable(value, "a number of 28 digits")),
        other => Err(expected("a number or text", other)),
    }
}

fn parse_number(text: &str) -> Option<Decimal> {
    // A float has the same grammar, apart from its infinities and NaN.
    let well_formed = text.parse::<f64>().is_ok() && text.ends_with(|last: char| last.is_ascii_digit() || last == '.');
    well_formed.then(|| number::parse(text.trim_start_matches('+')))?
}

fn boolean(value: &Value) -> Outcome {
    match value {
        Value::Bool(_) => Ok(value.clone()),
        Value::Text(text) => match text.as_str() {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true.into()),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false.into()),
            _ => Err(unreadable(value, "a boolean")),
        },
        other => Err(expected("a boolean or text", other)),
    }
}

pub(super) fn unreadable(value: &Value, wanted: &str) -> Stop {
    Stop::invalid(format!("{} is not {wanted}", value.quoted()))
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.is_zero(),
        Value::Text(text) => text.is_empty(),
        Value::List(list) => list.is_empty(),
        Value::Map(map) => map.entries().is_empty(),
        Value::Duration(duration) => duration.is_zero(),
        Value::Entity(_) | Value::Optional(_) | Value::Timestamp(_) | Value::Type(_) => false,
    }
}
