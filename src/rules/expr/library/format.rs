//! `'%s costs %.2f'.format([name, price])`, as CEL's strings extension defines it. There, halves round to even.

use super::{Outcome, expected, number, whole};
use crate::rules::expr::budget::Budget;
use crate::rules::{Stop, Value};
use rust_decimal::{Decimal, RoundingStrategy};

const MOST_PLACES: u32 = 100;

pub fn format(template: &str, arguments: &[Value], budget: &mut Budget) -> Outcome {
    let (mut out, mut rest, mut arguments) = (String::new(), template, arguments.iter());
    while let Some((literal, clause)) = rest.split_once('%') {
        out.push_str(literal);
        budget.step(1)?;
        let (places, clause) = precision(clause)?;
        let mut characters = clause.chars();
        match characters.next().ok_or_else(|| Stop::invalid("the text ends in the middle of a % clause"))? {
            '%' => out.push('%'),
            verb => {
                let argument = arguments.next().ok_or_else(|| Stop::invalid("there are more % clauses than values"))?;
                write_clause(&mut out, verb, places, argument, budget)?;
            }
        }
        budget.afford(out.len())?;
        rest = characters.as_str();
    }
    Ok((out + rest).into())
}

/// Takes a precision, such as `.2`, off the front of a clause.
fn precision(clause: &str) -> Result<(u32, &str), Stop> {
    let Some(digits) = clause.strip_prefix('.') else { return Ok((6, clause)) };
    let rest = digits.trim_start_matches(|character: char| character.is_ascii_digit());
    let places = digits[..digits.len() - rest.len()].parse().ok().filter(|&places| places <= MOST_PLACES);
    Ok((places.ok_or_else(|| Stop::invalid(format!("a precision is a number from 0 to {MOST_PLACES}")))?, rest))
}

fn write_clause(out: &mut String, verb: char, places: u32, value: &Value, budget: &mut Budget) -> Result<(), Stop> {
    let radix = |digits: fn(u128) -> String| {
        whole(value).map(|whole| format!("{}{}", if whole < 0 { "-" } else { "" }, digits(whole.unsigned_abs())))
    };
    let text = match (verb, value) {
        ('s', _) | ('d', Value::Number(_)) => return write_plain(out, value, budget),
        ('d', other) => return Err(expected("a number", other)),
        ('f', _) => fixed(number(value)?, places),
        ('e', _) => scientific(number(value)?, places),
        ('b', Value::Bool(flag)) => u8::from(*flag).to_string(),
        ('b', _) => radix(|digits| format!("{digits:b}"))?,
        ('o', _) => radix(|digits| format!("{digits:o}"))?,
        ('x' | 'X', Value::Text(text)) => text.bytes().map(|byte| format!("{byte:02x}")).collect(),
        ('x' | 'X', _) => radix(|digits| format!("{digits:x}"))?,
        _ => return Err(Stop::invalid(format!("there is no %{verb} clause: use %s, %d, %f, %e, %b, %o, %x or %X"))),
    };
    out.push_str(&if verb == 'X' { text.to_ascii_uppercase() } else { text });
    Ok(())
}

fn write_plain(out: &mut String, value: &Value, budget: &mut Budget) -> Result<(), Stop> {
    budget.step(1)?;
    budget.afford(out.len())?;
    match value {
        Value::Null => out.push_str("null"),
        Value::List(list) => {
            out.push('[');
            for (at, element) in list.iter().enumerate() {
                out.push_str(if at > 0 { ", " } else { "" });
                write_plain(out, element, budget)?;
            }
            out.push(']');
        }
        Value::Map(map) => {
            let mut entries: Vec<_> =
                map.0.iter().map(|(key, value)| (key.to_text().unwrap_or_default(), value)).collect();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            out.push('{');
            for (at, (key, value)) in entries.into_iter().enumerate() {
                out.extend([if at > 0 { ", " } else { "" }, &key, ": "]);
                write_plain(out, value, budget)?;
            }
            out.push('}');
        }
        other => out.push_str(&other.to_text().ok_or_else(|| expected("a value", other))?),
    }
    Ok(())
}

fn fixed(number: Decimal, places: u32) -> String {
    let rounded = number.round_dp_with_strategy(places, RoundingStrategy::MidpointNearestEven);
    let digits = Value::Number(rounded).quoted();
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    if places == 0 { digits } else { format!("{whole}.{fraction:0<width$}", width = places as usize) }
}

fn scientific(number: Decimal, places: u32) -> String {
    // The same digits, with the point after the first.
    let shift = number.mantissa().unsigned_abs().checked_ilog10().unwrap_or(0);
    let mut exponent = if number.is_zero() { 0 } else { i64::from(shift) - i64::from(number.scale()) };
    let significand = Decimal::try_from_i128_with_scale(number.mantissa(), shift).unwrap_or_default();
    let mut significand = significand.round_dp_with_strategy(places, RoundingStrategy::MidpointNearestEven);
    if significand.abs() == Decimal::TEN {
        (significand, exponent) = (significand / Decimal::TEN, exponent + 1);
    }
    format!("{}e{exponent:+03}", fixed(significand, places))
}
