//! Lists and maps: CEL's lists extension, `size`, `merge`, and the second halves of `sortBy` and `groupBy`.

use super::{Builtin, Outcome, builtin, count, expected, integer, list, map, optional, span};
use crate::rules::expr::budget::{Budget, VALUE_BYTES, owned_bytes};
use crate::rules::expr::{Frame, operators};
use crate::rules::{Map, Stop, Value};
use rustc_hash::{FxHashMap, FxHasher};
use smallvec::SmallVec;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::mem::discriminant;

pub const TABLE: &[Builtin] = &[
    builtin("size(value)", size),
    builtin("list.size()", size),
    builtin("list.first()", |args, _| Ok(list(&args[0])?.first().cloned().into())),
    builtin("list.last()", |args, _| Ok(list(&args[0])?.last().cloned().into())),
    builtin("list.slice(start, end)", |args, _| {
        let elements = list(&args[0])?;
        Ok(Value::List(elements[span(&args[1], args.get(2), elements.len())?].into()))
    }),
    builtin("list.reverse()", |args, _| match &args[0] {
        Value::Text(text) => Ok(Value::Text(text.chars().rev().collect())),
        other => Ok(Value::List(list(other)?.iter().rev().cloned().collect())),
    }),
    builtin("list.flatten(depth?)", flatten),
    builtin("list.distinct()", distinct),
    builtin("list.sort()", |args, frame| {
        sort_by(list(&args[0])?.iter().map(|it| (it.clone(), it.clone())).collect(), frame)
    }),
    builtin("lists.range(count)", range),
    builtin("optional.unwrap(list)", unwrap),
    builtin("list.unwrapOpt()", unwrap),
    builtin("merge(a, b)", merge),
];

fn size(args: &[Value], _: &mut Frame) -> Outcome {
    Ok(count(match &args[0] {
        Value::Text(text) => text.chars().count(),
        Value::List(list) => list.len(),
        Value::Map(map) => map.entries().len(),
        other => return Err(expected("text, a list or a map", other)),
    }))
}

fn flatten(args: &[Value], frame: &mut Frame) -> Outcome {
    /// Charges a copy of the budget as it goes, since shared parts can make the result enormous.
    fn append(
        out: &mut Vec<Value>,
        elements: &[Value],
        depth: u64,
        room: &mut Budget,
        steps: &mut usize,
    ) -> Result<(), Stop> {
        room.step(elements.len())?;
        *steps += elements.len();
        elements.iter().try_for_each(|element| match element {
            Value::List(inner) if depth > 0 => append(out, inner, depth - 1, room, steps),
            other => room.keep(other.clone()).map(|kept| out.push(kept)),
        })
    }
    let depth = args.get(1).map_or(Ok(1), integer)?;
    let depth = u64::try_from(depth).map_err(|_| Stop::invalid("the depth is negative"))?;
    let (mut out, mut steps) = (Vec::new(), 0);
    append(&mut out, list(&args[0])?, depth, &mut frame.budget.clone(), &mut steps)?;
    frame.budget.step(steps)?;
    Ok(out.into())
}

fn distinct(args: &[Value], frame: &mut Frame) -> Outcome {
    let mut seen = FxHashMap::<u64, SmallVec<[&Value; 1]>>::default();
    let mut kept = Vec::new();
    'elements: for element in list(&args[0])? {
        let mut hasher = FxHasher::default();
        hash(element, &mut hasher, &mut frame.budget)?;
        let alike = seen.entry(hasher.finish()).or_default();
        for other in alike.iter() {
            frame.budget.step(1)?;
            if operators::equal(element, other, frame)? {
                continue 'elements;
            }
        }
        alike.push(element);
        kept.push(element.clone());
    }
    Ok(kept.into())
}

fn hash(value: &Value, hasher: &mut FxHasher, budget: &mut Budget) -> Result<(), Stop> {
    budget.step(1)?;
    discriminant(value).hash(hasher);
    match value {
        Value::Null | Value::Optional(None) => {}
        Value::Bool(flag) => flag.hash(hasher),
        Value::Number(number) => number.hash(hasher),
        Value::Text(text) => budget.scan(text.len()).map(|()| text.hash(hasher))?,
        Value::Entity(id) => id.hash(hasher),
        Value::Timestamp(instant) => instant.hash(hasher),
        Value::Duration(duration) => duration.hash(hasher),
        Value::Type(name) => name.hash(hasher),
        Value::Optional(Some(inner)) => hash(inner, hasher, budget)?,
        Value::List(list) => list.iter().try_for_each(|element| hash(element, hasher, budget))?,
        Value::Map(map) => {
            map.entries().iter().flat_map(|(k, v)| [k, v]).try_for_each(|it| hash(it, hasher, budget))?
        }
    }
    Ok(())
}

fn charge_sorting(pairs: &[(Value, Value)], frame: &mut Frame) -> Result<(), Stop> {
    let once: usize = pairs.iter().map(|pair| 1 + owned_bytes(&pair.1) / VALUE_BYTES).sum();
    // A comparison is a fraction of a step.
    frame.budget.step(once * (1 + pairs.len().max(1).ilog2() as usize / 2))
}

/// Sorts elements by the keys beside them, which must be of one type. Equal ones keep their order.
pub fn sort_by(mut pairs: Vec<(Value, Value)>, frame: &mut Frame) -> Outcome {
    if let Some((_, first)) = pairs.first() {
        operators::compare(first, first)?;
        if let Some((_, other)) = pairs.iter().find(|pair| discriminant(&pair.1) != discriminant(first)) {
            return Err(operators::unordered(first, other));
        }
    }
    charge_sorting(&pairs, frame)?;
    pairs.sort_by(|a, b| operators::compare(&a.1, &b.1).unwrap_or(Ordering::Equal));
    Ok(Value::List(pairs.into_iter().map(|pair| pair.0).collect()))
}

/// Gathers elements under the keys beside them, in their order.
pub fn group_by(mut pairs: Vec<(Value, Value)>, frame: &mut Frame) -> Outcome {
    pairs.iter().try_for_each(|pair| pair.1.check_key())?;
    charge_sorting(&pairs, frame)?;
    pairs.sort_by(|a, b| a.1.key_order(&b.1));
    let groups = pairs.chunk_by(|a, b| a.1 == b.1);
    let groups =
        groups.map(|group| (group[0].1.clone(), Value::List(group.iter().map(|pair| pair.0.clone()).collect())));
    Ok(Value::Map(Map(groups.collect())))
}

fn range(args: &[Value], frame: &mut Frame) -> Outcome {
    let end = usize::try_from(integer(&args[0])?).map_err(|_| Stop::invalid("the count is negative"))?;
    frame.budget.afford(end.saturating_mul(VALUE_BYTES))?;
    Ok(Value::List((0..end).map(count).collect()))
}

fn unwrap(args: &[Value], frame: &mut Frame) -> Outcome {
    let elements = list(&args[0])?;
    frame.budget.step(elements.len())?;
    let values = elements.iter().filter_map(|element| optional(element).map(Option::<&_>::cloned).transpose());
    values.collect::<Result<_, _>>().map(Value::List)
}

fn merge(args: &[Value], frame: &mut Frame) -> Outcome {
    let (under, over) = (map(&args[0])?, map(&args[1])?);
    frame.budget.step(under.entries().len())?;
    let uncovered = under.entries().iter().filter(|entry| over.get(&entry.0).is_none());
    Map::new(uncovered.chain(over.entries()).cloned().collect()).map(Value::Map)
}
