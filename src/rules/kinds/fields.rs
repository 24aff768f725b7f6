//! `fields`: the value of a `calculate`, and the record of a `project`.

use super::{check_size, mismatch};
use crate::model::{Name, json};
use crate::rules::draft::{Draft, Lets};
use crate::rules::error::Mistake;
use crate::rules::expr::{Expression, Frame};
use crate::rules::file::{self, Entries, Text};
use crate::rules::{Stop, Value};

pub enum Fields {
    /// In the order of their names.
    Named(Vec<(Name, Expression)>),
    Computed(Expression),
}

impl Fields {
    pub fn compile(draft: &mut Draft, lets: &Lets, fields: &file::Fields) -> Result<Self, Mistake> {
        match fields {
            file::Fields::Computed(text) => draft.expression(lets, "fields", text).map(Self::Computed),
            file::Fields::Named(entries) => {
                draft.sign(&["named fields"]);
                let compile = |(name, text): (Name, _)| Ok((name, draft.expression(lets, name.as_str(), text)?));
                sorted(entries)?.into_iter().map(compile).collect::<Result<_, _>>().map(Self::Named)
            }
        }
    }

    /// Appends an object, or nothing if one expression gave null.
    pub fn write(&self, frame: &mut Frame, out: &mut String) -> Result<(), Stop> {
        match self {
            Self::Computed(map) => write_map(&map.evaluate(frame)?, "fields", out),
            Self::Named(fields) => {
                out.push('{');
                for (name, expression) in fields {
                    write_field(*name, &expression.evaluate(frame)?, out)?;
                }
                out.push('}');
                Ok(())
            }
        }
    }
}

/// The name of a field in a rule's value.
pub fn field_name(name: &Text) -> Result<Name, Mistake> {
    if name.value == "#link" {
        return Err(name
            .mistake("a field cannot be called `#link`")
            .hint("an entity in a result becomes a link by itself"));
    }
    Ok(Name::new(&name.value))
}

/// Named expressions in the order in which canonical JSON has their names.
pub fn sorted(entries: &Entries) -> Result<Vec<(Name, &Text)>, Mistake> {
    let mut named = entries.iter().map(|(name, text)| Ok((field_name(name)?, text))).collect::<Result<Vec<_>, _>>()?;
    named.sort_by_key(|(name, _)| name.as_str());
    Ok(named)
}

/// Appends a member to an open object, unless the value is null.
#[inline]
pub fn write_field(name: Name, value: &Value, out: &mut String) -> Result<(), Stop> {
    if value.is_nothing() {
        return Ok(());
    }
    json::write_key(out, name.as_str());
    value.write_json(out)?;
    check_size(out)
}

/// Appends the map that `role` gave as a rule's fields, or nothing for null.
pub fn write_map(value: &Value, role: &str, out: &mut String) -> Result<(), Stop> {
    match value {
        Value::Map(map) => map.write_fields(out),
        Value::Optional(Some(inner)) => write_map(inner, role, out),
        Value::Null | Value::Optional(None) => Ok(()),
        other => Err(mismatch(role, "a map", other)),
    }
}
