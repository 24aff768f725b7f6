//! Text: CEL's standard functions and its strings extension. Indexes count code points.

use super::{Builtin, Outcome, builtin, count, format, integer, list, position, span, text};
use crate::rules::expr::Frame;
use crate::rules::expr::budget::VALUE_BYTES;
use crate::rules::{Stop, Value};

pub const TABLE: &[Builtin] = &[
    builtin("text.contains(part)", |args, _| Ok(text(&args[0])?.contains(text(&args[1])?).into())),
    builtin("text.startsWith(part)", |args, _| Ok(text(&args[0])?.starts_with(text(&args[1])?).into())),
    builtin("text.endsWith(part)", |args, _| Ok(text(&args[0])?.ends_with(text(&args[1])?).into())),
    builtin("text.lowerAscii()", |args, _| Ok(text(&args[0])?.to_ascii_lowercase().into())),
    builtin("text.upperAscii()", |args, _| Ok(text(&args[0])?.to_ascii_uppercase().into())),
    builtin("text.trim()", |args, _| Ok(text(&args[0])?.trim().into())),
    builtin("text.charAt(index)", |args, _| {
        let whole = text(&args[0])?;
        Ok(Value::Text(whole.chars().skip(position(&args[1], whole.chars().count())?).take(1).collect()))
    }),
    builtin("text.substring(start, end?)", |args, _| {
        let whole = text(&args[0])?;
        let span = span(&args[1], args.get(2), whole.chars().count())?;
        Ok(whole[byte_of(whole, span.start)..byte_of(whole, span.end)].into())
    }),
    builtin("text.indexOf(part, start?)", index_of),
    builtin("text.lastIndexOf(part, start?)", last_index_of),
    builtin("text.replace(old, new, limit?)", replace),
    builtin("text.split(separator, limit?)", split),
    builtin("list.join(separator?)", join),
    builtin("text.format(list)", |args, frame| format::format(text(&args[0])?, list(&args[1])?, &mut frame.budget)),
    builtin("strings.quote(text)", quote),
];

/// The offset of a code point, or the length if there is none so far on.
fn byte_of(whole: &str, index: usize) -> usize {
    whole.char_indices().nth(index).map_or(whole.len(), |(at, _)| at)
}

/// The offset of the code point that an argument names.
fn start(whole: &str, index: Option<&Value>) -> Result<Option<usize>, Stop> {
    index.map(|index| Ok(byte_of(whole, position(index, whole.chars().count())?))).transpose()
}

fn index_at(whole: &str, offset: Option<usize>) -> Value {
    offset.map_or(Value::from(-1), |offset| count(whole[..offset].chars().count()))
}

fn index_of(args: &[Value], _: &mut Frame) -> Outcome {
    let (whole, part) = (text(&args[0])?, text(&args[1])?);
    let from = start(whole, args.get(2))?.unwrap_or(0);
    Ok(index_at(whole, whole[from..].find(part).map(|at| from + at)))
}

fn last_index_of(args: &[Value], _: &mut Frame) -> Outcome {
    let (whole, part) = (text(&args[0])?, text(&args[1])?);
    let end = start(whole, args.get(2))?.map_or(whole.len(), |last| whole.floor_char_boundary(last + part.len()));
    Ok(index_at(whole, whole[..end].rfind(part)))
}

/// A negative limit is none.
fn limit(argument: Option<&Value>) -> Result<usize, Stop> {
    Ok(argument.map_or(Ok(-1), integer)?.try_into().unwrap_or(usize::MAX))
}

fn replace(args: &[Value], frame: &mut Frame) -> Outcome {
    let (whole, old, new, limit) = (text(&args[0])?, text(&args[1])?, text(&args[2])?, limit(args.get(3))?);
    let replaced = whole.matches(old).take(limit).count();
    frame.budget.step(replaced)?;
    frame.budget.afford(replaced.saturating_mul(new.len()))?;
    Ok(whole.replacen(old, new, limit).into())
}

fn split(args: &[Value], frame: &mut Frame) -> Outcome {
    let (whole, separator, limit) = (text(&args[0])?, text(&args[1])?, limit(args.get(2))?);
    frame.budget.afford(whole.matches(separator).take(limit).count() * VALUE_BYTES)?;
    Ok(Value::List(if separator.is_empty() {
        // Rust also finds the empty separator at both ends.
        whole
            .splitn(limit.saturating_add(1), "")
            .filter(|part| !part.is_empty() && limit > 0)
            .map(Value::from)
            .collect()
    } else {
        whole.splitn(limit, separator).map(Value::from).collect()
    }))
}

fn join(args: &[Value], frame: &mut Frame) -> Outcome {
    let (parts, separator) = (list(&args[0])?, args.get(1).map_or(Ok(""), text)?);
    frame.budget.step(parts.len())?;
    let parts = parts.iter().map(text).collect::<Result<Vec<_>, _>>()?;
    frame.budget.afford(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    Ok(parts.join(separator).into())
}

fn quote(args: &[Value], _: &mut Frame) -> Outcome {
    let mut out = String::from('"');
    for character in text(&args[0])?.chars() {
        match "\x07\x08\x0c\n\r\t\x0b\\\"".find(character) {
            Some(at) => out.extend(['\\', char::from(br#"abfnrtv\""#[at])]),
            None => out.push(character),
        }
    }
    out.push('"');
    Ok(out.into())
}
