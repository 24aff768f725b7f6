//! Running selects and indexes, on maps, lists, optionals and entities.
//!
//! As in CEL, every step after an optional one is optional too, and only absence is forgiven: to select from a number
//! or from null is a mistake even with `.?`.

use super::code::Code;
use super::{Frame, library};
use crate::model::{Id, Name};
use crate::rules::{Found, Stop, Value};

/// A value, and the names selected from it.
pub struct Path {
    root: Code,
    /// The names as the view takes them, and as maps hold them.
    names: Box<[Name]>,
    keys: Box<[Value]>,
    /// From this step on, an absent name is no mistake.
    lenient_from: usize,
}

impl Path {
    pub fn new<'a>(root: Code, names: impl Iterator<Item = &'a str> + Clone, lenient_from: usize) -> Self {
        Self {
            root,
            names: names.clone().map(Name::new).collect(),
            keys: names.map(Value::from).collect(),
            lenient_from,
        }
    }

    /// `None` if a name is absent that may be. Sets `optional` if the way led through an optional value.
    pub fn walk(&self, frame: &mut Frame, optional: &mut bool) -> Result<Option<Value>, Stop> {
        match &self.root {
            Code::This => self.read(frame, None, 0, false),
            root => {
                let root = root.value(frame)?;
                self.descend(frame, &root, optional)
            }
        }
    }

    /// Goes down through maps, until an entity takes all the rest of the path.
    #[inline(never)]
    fn descend(&self, frame: &mut Frame, mut value: &Value, optional: &mut bool) -> Result<Option<Value>, Stop> {
        let mut at = 0;
        while let Some(key) = self.keys.get(at) {
            value = match value {
                Value::Entity(id) => return self.read(frame, Some(id), at, *optional),
                Value::Optional(inner) => {
                    *optional = true;
                    let Some(inner) = inner else { return Ok(None) };
                    inner
                }
                Value::Map(map) => match map.get(key) {
                    Some(member) => {
                        at += 1;
                        member
                    }
                    None if *optional || at >= self.lenient_from => return Ok(None),
                    None => return Err(absent(key, &self.holder("the map", 0, at))),
                },
                other => return Err(no_fields(key, &self.holder("the value", 0, at), other)),
            };
        }
        frame.budget.copy(value).map(Some)
    }

    /// Reads the names from `first` on, from an entity or from `self`.
    #[inline]
    fn read(&self, frame: &mut Frame, of: Option<&Id>, first: usize, optional: bool) -> Result<Option<Value>, Stop> {
        match frame.read(of, &self.names[first..])? {
            Found::Value(value) => Ok(Some(value)),
            Found::Absent { depth } if optional || first + depth >= self.lenient_from => Ok(None),
            missed => Err(self.missed(of.unwrap_or(&frame.entity), first, missed)),
        }
    }

    #[cold]
    fn missed(&self, entity: &Id, first: usize, found: Found) -> Stop {
        let (depth, value) = match found {
            Found::Absent { depth } => (depth, None),
            Found::Stopped { depth, value } => (depth, Some(value)),
            Found::Value(value) => (0, Some(value)),
        };
        let at = (first + depth).min(self.keys.len() - 1);
        let holder = self.holder(entity.as_str(), first, at);
        value.map_or_else(|| absent(&self.keys[at], &holder), |value| no_fields(&self.keys[at], &holder, &value))
    }

    /// Names what the steps from `first` up to `at` led to: "size of product/p1".
    fn holder(&self, start: &str, first: usize, at: usize) -> String {
        let names: Vec<_> = self.names[first..at].iter().map(|name| name.as_str()).collect();
        if names.is_empty() { start.into() } else { format!("{} of {start}", names.join(".")) }
    }
}

#[cold]
fn absent(key: &Value, holder: &str) -> Stop {
    Stop::Absent(format!("no field {} in {holder}", key.quoted()).into())
}

#[cold]
fn no_fields(key: &Value, holder: &str, value: &Value) -> Stop {
    Stop::invalid(format!("cannot read {}: {holder} is {}", key.quoted(), value.kind()))
}

/// `of[key]`.
pub fn index(of: &Value, key: &Value, frame: &mut Frame) -> Result<Value, Stop> {
    match (index_if_there(of, key, frame)?, of) {
        (found, Value::Optional(_)) => Ok(found.into()),
        (Some(found), _) => Ok(found),
        (None, Value::List(list)) => {
            Err(Stop::invalid(format!("index {} is out of range for a list of {}", key.quoted(), list.len())))
        }
        (None, Value::Entity(id)) => Err(absent(key, id.as_str())),
        (None, _) => Err(absent(key, "the map")),
    }
}

/// `of[?key]`.
pub fn index_if_there(of: &Value, key: &Value, frame: &mut Frame) -> Result<Option<Value>, Stop> {
    let found = match of {
        Value::Entity(id) => return frame.field(id, library::text(key)?),
        Value::Optional(Some(inner)) => return index_if_there(inner, key, frame),
        Value::Optional(None) => None,
        Value::List(list) => usize::try_from(library::integer(key)?).ok().and_then(|at| list.get(at)),
        Value::Map(map) => {
            key.check_key()?;
            map.get(key)
        }
        other => return Err(no_fields(key, "the value", other)),
    };
    found.map(|value| frame.budget.copy(value)).transpose()
}
