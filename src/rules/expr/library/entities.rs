//! Naming entities, and asking about them.

use super::{Builtin, Outcome, builtin, entity, expected, text};
use crate::model::Id;
use crate::rules::expr::Frame;
use crate::rules::expr::frame::READ_STEPS;
use crate::rules::{Stop, Value};
use compact_str::ToCompactString;

pub const TABLE: &[Builtin] = &[
    builtin("entity(type, key)", |args, _| named(&args[1], |key| Ok(Id::of(text(&args[0])?, key)))),
    builtin("entity(id)", |args, _| match &args[0] {
        Value::Entity(_) => Ok(args[0].clone()),
        id => named(id, |id| Ok(Id::parse(id))),
    }),
    builtin("exists(e)", |args, frame| exists(&args[0], frame).map(Value::Bool)),
    builtin("id(e)", |args, _| Ok(entity(&args[0])?.as_str().into())),
    builtin("key(e)", |args, _| Ok(entity(&args[0])?.key().into())),
    builtin("fields(e)", |args, frame| {
        frame.budget.step(READ_STEPS)?;
        frame.view.fields(entity(&args[0])?)
    }),
];

/// The entity whose id is made from a key, which is text or an integer.
#[inline]
fn named<E: ToString>(key: &Value, make: impl Fn(&str) -> Result<Result<Id, E>, Stop>) -> Outcome {
    let id = match key {
        Value::Text(key) => make(key)?,
        Value::Number(_) => make(&super::whole(key)?.to_compact_string())?,
        other => return Err(expected("text or an integer", other)),
    };
    id.map(Value::Entity).map_err(|error| Stop::invalid(error.to_string()))
}

fn exists(value: &Value, frame: &mut Frame) -> Result<bool, Stop> {
    match value {
        Value::Null | Value::Optional(None) => Ok(false),
        Value::Optional(Some(inner)) => exists(inner, frame),
        other => {
            frame.budget.step(READ_STEPS)?;
            frame.view.exists(entity(other)?)
        }
    }
}
