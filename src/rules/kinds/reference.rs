//! `reference`: a copy of some fields of a linked entity, or of each of a list.

use super::fields::{field_name, write_field};
use super::{mismatch, one_or_many, or_null};
use crate::model::{Name, json};
use crate::rules::draft::{Draft, Lets};
use crate::rules::error::Mistake;
use crate::rules::expr::{Expression, Frame};
use crate::rules::file::Text;
use crate::rules::{Found, Stop, Value, View};

const ID: &str = "id";

pub struct Reference {
    to: Expression,
    /// The names to copy and [`ID`], sorted.
    names: Vec<Name>,
}

impl Reference {
    pub fn compile(draft: &mut Draft, lets: &Lets, to: &Text, copy: &[Text]) -> Result<Self, Mistake> {
        let to = draft.expression(lets, "to", to)?;
        let mut names = vec![Name::new(ID)];
        for name in copy {
            if name.value == ID {
                return Err(name.mistake("a reference always has `id`, which is its target's id").hint("leave it out"));
            }
            if name.value.contains('.') {
                let mistake = name.mistake("`copy` takes names, not paths");
                return Err(mistake.hint("copy the whole field, or pick a part of it with `calculate`"));
            }
            let name = field_name(name)?;
            draft.read(name, None);
            names.push(name);
        }
        names.sort_by_key(|name| name.as_str());
        names.dedup();
        draft.sign(&names.iter().map(|name| name.as_str()).collect::<Vec<_>>());
        Ok(Self { to, names })
    }

    pub fn write(&self, frame: &mut Frame, out: &mut String) -> Result<(), Stop> {
        match or_null(&self.to, frame)? {
            Value::Null => {}
            targets @ Value::List(_) => {
                out.push('[');
                for target in one_or_many(&targets) {
                    json::separate(out);
                    self.write_copy(frame.view(), target, out)?;
                }
                out.push(']');
            }
            target => self.write_copy(frame.view(), &target, out)?,
        }
        Ok(())
    }

    fn write_copy(&self, view: &mut dyn View, target: &Value, out: &mut String) -> Result<(), Stop> {
        let Value::Entity(target) = target else { return Err(mismatch("to", "a link or a list of links", target)) };
        out.push('{');
        for &name in &self.names {
            if name.as_str() == ID {
                write_field(name, &target.as_str().into(), out)?;
            } else if let Found::Value(value) = view.read(target, &[name])? {
                write_field(name, &value, out)?;
            }
        }
        out.push('}');
        Ok(())
    }
}
