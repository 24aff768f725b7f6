//! Numbers: `round`, `sum`, `min`, `max` and CEL's math extension.

use super::{Builtin, Outcome, builtin, integer, list, number};
use crate::model::number::{ExactSum, parse};
use crate::rules::expr::Frame;
use crate::rules::expr::operators::{compare, in_range};
use crate::rules::{Stop, Value};
use ethnum::U256;
use rust_decimal::{Decimal, RoundingStrategy};
use std::cmp::Ordering;

pub const TABLE: &[Builtin] = &[
    builtin("round(x, places?)", round),
    builtin("sum(list)", sum),
    builtin("min(value…)", |args, frame| extreme(args, Ordering::Less, frame)),
    builtin("max(value…)", |args, frame| extreme(args, Ordering::Greater, frame)),
    builtin("math.least(value…)", |args, frame| extreme(args, Ordering::Less, frame)),
    builtin("math.greatest(value…)", |args, frame| extreme(args, Ordering::Greater, frame)),
    builtin("math.round(x)", round),
    builtin("math.ceil(x)", |args, _| Ok(number(&args[0])?.ceil().into())),
    builtin("math.floor(x)", |args, _| Ok(number(&args[0])?.floor().into())),
    builtin("math.trunc(x)", |args, _| Ok(number(&args[0])?.trunc().into())),
    builtin("math.abs(x)", |args, _| Ok(number(&args[0])?.abs().into())),
    builtin("math.sign(x)", |args, _| Ok((number(&args[0])?.cmp(&Decimal::ZERO) as i64).into())),
    builtin("math.sqrt(x)", sqrt),
    builtin("math.isNaN(x)", |args, _| number(&args[0]).map(|_| false.into())),
    builtin("math.isInf(x)", |args, _| number(&args[0]).map(|_| false.into())),
    builtin("math.isFinite(x)", |args, _| number(&args[0]).map(|_| true.into())),
    builtin("math.bitAnd(a, b)", |args, _| Ok((integer(&args[0])? & integer(&args[1])?).into())),
    builtin("math.bitOr(a, b)", |args, _| Ok((integer(&args[0])? | integer(&args[1])?).into())),
    builtin("math.bitXor(a, b)", |args, _| Ok((integer(&args[0])? ^ integer(&args[1])?).into())),
    builtin("math.bitNot(x)", |args, _| Ok((!integer(&args[0])?).into())),
    builtin("math.bitShiftLeft(x, bits)", |args, _| shift(args, u64::unbounded_shl)),
    builtin("math.bitShiftRight(x, bits)", |args, _| shift(args, u64::unbounded_shr)),
];

/// Negative places round to tens, hundreds and so on.
fn round(args: &[Value], _: &mut Frame) -> Outcome {
    let (value, places) = (number(&args[0])?, args.get(1).map_or(Ok(0), integer)?);
    let digits = places.unsigned_abs().min(30) as u32;
    if places >= 0 {
        return Ok(value.round_dp_with_strategy(digits, RoundingStrategy::MidpointAwayFromZero).into());
    }
    let (whole, unit) = (value.trunc().mantissa(), 10_i128.pow(digits));
    in_range(Decimal::try_from_i128_with_scale((whole.abs() + unit / 2) / unit * unit * whole.signum(), 0).ok())
}

/// Exact until the end, so that it equals a rollup's sum of the same numbers.
fn sum(args: &[Value], frame: &mut Frame) -> Outcome {
    let (terms, mut sum) = (list(&args[0])?, ExactSum::default());
    frame.budget.step(terms.len())?;
    for term in terms {
        sum.add(number(term)?);
    }
    in_range(sum.total())
}

/// Of one list, or of the arguments.
fn extreme(args: &[Value], wanted: Ordering, frame: &mut Frame) -> Outcome {
    let values = if let [Value::List(values)] = args { values } else { args };
    let mut best = values.first().ok_or_else(|| Stop::invalid("the list is empty"))?;
    for value in values {
        frame.budget.step(1)?;
        frame.budget.scan(if let Value::Text(text) = value { text.len() } else { 0 })?;
        if compare(value, best)? == wanted {
            best = value;
        }
    }
    Ok(best.clone())
}

fn sqrt(args: &[Value], frame: &mut Frame) -> Outcome {
    let value = number(&args[0])?;
    if value.is_zero() {
        return Ok(Decimal::ZERO.into());
    }
    let mantissa = u128::try_from(value.mantissa()).map_err(|_| Stop::invalid("the number is negative"))?;
    frame.budget.step(100)?;
    // Scaled to 74 or 75 digits, with an even number of places: the integer root has more digits than are kept.
    let shift = 73 - mantissa.ilog10();
    let shift = shift + (shift + value.scale()) % 2;
    let square = U256::new(mantissa) * U256::new(10).pow(shift);
    let closer = |root: &U256| Some((root + square / root) / 2).filter(|next| next < root);
    let root = std::iter::successors(Some(U256::new(10).pow(38)), closer).last().unwrap_or_default();
    in_range(parse(&format!("{root}e-{}", (shift + value.scale()) / 2)))
}

/// Shifts 64 bits, filling with zeros.
fn shift(args: &[Value], by: fn(u64, u32) -> u64) -> Outcome {
    let (value, bits) = (integer(&args[0])?, integer(&args[1])?);
    let bits = u32::try_from(bits.min(64)).map_err(|_| Stop::invalid("the shift is negative"))?;
    Ok(by(value.cast_unsigned(), bits).cast_signed().into())
}
