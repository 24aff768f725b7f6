//! The values that rules compute with, and their passage from and to canonical JSON.
//!
//! Scalars and short text live inline. Lists and maps are shared, so that passing one on copies nothing.

use super::Stop;
use crate::model::{Id, fields, json, limits, number};
use compact_str::{CompactString, ToCompactString, format_compact};
use jiff::{SignedDuration, Timestamp};
use rust_decimal::Decimal;
use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Number(Decimal),
    Text(CompactString),
    Entity(Id),
    List(Arc<[Value]>),
    Map(Map),
    Optional(Option<Arc<Value>>),
    Timestamp(Timestamp),
    Duration(SignedDuration),
    /// What `type(x)` gives: a [`Value::type_name`].
    Type(&'static str),
}

/// Entries in the order of their keys, which are booleans, numbers, text or entities.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map(pub(super) Arc<[(Value, Value)]>);

impl Map {
    /// Fails if a key is repeated, or of a type that cannot be a key.
    pub fn new(mut entries: Vec<(Value, Value)>) -> Result<Self, Stop> {
        entries.iter().try_for_each(|entry| entry.0.check_key())?;
        entries.sort_by(|a, b| a.0.key_order(&b.0));
        match entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => Err(Stop::invalid(format!("the map has the key {} twice", pair[0].0.quoted()))),
            None => Ok(Self(entries.into())),
        }
    }

    pub fn entries(&self) -> &[(Value, Value)] {
        &self.0
    }

    pub fn get(&self, key: &Value) -> Option<&Value> {
        let at = self.0.binary_search_by(|entry| entry.0.key_order(key)).ok()?;
        Some(&self.0[at].1)
    }

    /// Writes the map as the fields of a rule's value: a null or an empty optional leaves its field out.
    pub fn write_fields(&self, out: &mut String) -> Result<(), Stop> {
        Writer::new(out).object(self, limits::NESTING + 1, |value| !value.is_nothing())
    }
}

impl Value {
    /// Reads canonical JSON. Links become entities.
    pub fn from_json(canonical: &str) -> Result<Self, Stop> {
        Ok(match canonical.as_bytes().first() {
            Some(b'"') => json::as_text(canonical).map_or(Self::Null, |text| Self::Text(text.into())),
            Some(b't') => Self::Bool(true),
            Some(b'f') => Self::Bool(false),
            Some(b'n') | None => Self::Null,
            Some(b'[') => json::elements(canonical).map(Self::from_json).collect::<Result<Vec<_>, _>>()?.into(),
            Some(b'{') => match json::as_link(canonical) {
                Some(target) => Self::Entity(target),
                None => Self::from_members(json::members(canonical))?,
            },
            Some(_) => Self::Number(number::parse(canonical).ok_or_else(|| too_large(canonical))?),
        })
    }

    /// Reads packed [`crate::model::fields`] as a map.
    pub fn from_fields(packed: &str) -> Result<Self, Stop> {
        Self::from_members(fields::iter(packed))
    }

    #[inline(never)]
    fn from_members<'a>(members: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Self, Stop> {
        let entries = members.map(|(key, value)| Ok((Self::Text(json::unescape(key).into()), Self::from_json(value)?)));
        Map::new(entries.collect::<Result<_, Stop>>()?).map(Self::Map)
    }

    /// Appends canonical JSON. An entity is a link, and a timestamp or duration is text. An empty optional is left
    /// out of a map, and is `null` elsewhere. Fails past the [`limits`] on nesting and size.
    pub fn write_json(&self, out: &mut String) -> Result<(), Stop> {
        Writer::new(out).value(self, limits::NESTING)
    }

    /// Whether this is null or an empty optional.
    pub fn is_nothing(&self) -> bool {
        match self {
            Self::Optional(Some(inner)) => inner.is_nothing(),
            other => matches!(other, Self::Null | Self::Optional(None)),
        }
    }

    /// The name of the value's type, as expressions spell it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Number(_) => "number",
            Self::Text(_) => "string",
            Self::Entity(_) => "entity",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Type(_) => "type",
        }
    }

    /// The value's type as a message names it: "a number", "text".
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::Text(_) => "text",
            Self::Entity(_) => "an entity",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
            Self::Optional(_) => "an optional",
            Self::Timestamp(_) => "a timestamp",
            Self::Duration(_) => "a duration",
            Self::Type(_) => "a type",
        }
    }

    /// What `string(x)` gives. An entity is its id. Null, lists, maps and optionals have no such text.
    pub fn to_text(&self) -> Option<CompactString> {
        let digits = |number| {
            let mut out = String::new();
            number::write(&mut out, number);
            out
        };
        Some(match self {
            Self::Bool(flag) => flag.to_compact_string(),
            Self::Number(number) => digits(*number).into(),
            Self::Text(text) => text.clone(),
            Self::Entity(id) => id.as_str().into(),
            Self::Timestamp(instant) => instant.to_compact_string(),
            Self::Duration(duration) => {
                format_compact!("{}s", digits(Decimal::try_from_i128_with_scale(duration.as_nanos(), 9).ok()?))
            }
            Self::Type(name) => (*name).into(),
            Self::Null | Self::List(_) | Self::Map(_) | Self::Optional(_) => return None,
        })
    }

    /// A short spelling of the value for a message.
    pub fn quoted(&self) -> String {
        match self {
            Self::Text(text) => quote(text),
            other => other.to_text().map_or_else(|| other.kind().into(), Into::into),
        }
    }

    pub(super) fn check_key(&self) -> Result<(), Stop> {
        match self {
            Self::Bool(_) | Self::Number(_) | Self::Text(_) | Self::Entity(_) => Ok(()),
            other => Err(Stop::invalid(format!(
                "a map's key is text, a number, a boolean or an entity, not {}",
                other.kind()
            ))),
        }
    }

    /// The order of a map's keys: by type, then by value.
    pub(super) fn key_order(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Number(a), Self::Number(b)) => a.cmp(b),
            (Self::Entity(a), Self::Entity(b)) => a.cmp(b),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            _ => self.type_name().cmp(other.type_name()),
        }
    }
}

/// Users' text in a message, cut short if it is long.
fn quote(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(80)];
    format!("'{shown}{}'", if shown.len() < text.len() { "…" } else { "" })
}

#[cold]
fn too_large(number: &str) -> Stop {
    Stop::invalid(format!("the number {} is too large: rules compute with 28 digits", quote(number)))
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<Decimal> for Value {
    fn from(number: Decimal) -> Self {
        Self::Number(number)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(number.into())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<Vec<Value>> for Value {
    fn from(elements: Vec<Value>) -> Self {
        Self::List(elements.into())
    }
}

impl From<Option<Value>> for Value {
    fn from(value: Option<Value>) -> Self {
        Self::Optional(value.map(Arc::new))
    }
}

/// Writes one value. The size is checked all the way, as shared parts can make a small value enormous as text.
struct Writer<'a> {
    out: &'a mut String,
    end: usize,
}

impl<'a> Writer<'a> {
    fn new(out: &'a mut String) -> Self {
        Self { end: out.len() + limits::VALUE_BYTES, out }
    }

    /// `room` is how many more levels may open.
    fn value(&mut self, value: &Value, room: usize) -> Result<(), Stop> {
        match value {
            Value::Null | Value::Optional(None) => self.out.push_str("null"),
            Value::Bool(flag) => self.out.push_str(if *flag { "true" } else { "false" }),
            Value::Number(number) => number::write(self.out, *number),
            Value::Text(text) => json::write_text(self.out, text),
            Value::Entity(id) => json::write_link(self.out, id),
            Value::Optional(Some(inner)) => self.value(inner, room)?,
            Value::List(elements) => self.array(elements, room)?,
            Value::Map(map) => self.object(map, room, |value| !matches!(value, Value::Optional(None)))?,
            Value::Timestamp(_) | Value::Duration(_) | Value::Type(_) => {
                json::write_text(self.out, &value.to_text().unwrap_or_default());
            }
        }
        if self.out.len() > self.end {
            return Err(Stop::invalid(format!("the value is larger than {} bytes", limits::VALUE_BYTES)));
        }
        Ok(())
    }

    fn open(&mut self, bracket: char, room: usize) -> Result<usize, Stop> {
        self.out.push(bracket);
        room.checked_sub(1).ok_or_else(|| Stop::invalid(format!("the value nests deeper than {}", limits::NESTING)))
    }

    #[inline(never)]
    fn array(&mut self, elements: &[Value], room: usize) -> Result<(), Stop> {
        let room = self.open('[', room)?;
        for element in elements {
            json::separate(self.out);
            self.value(element, room)?;
        }
        self.out.push(']');
        Ok(())
    }

    #[inline(never)]
    fn object(&mut self, map: &Map, room: usize, kept: fn(&Value) -> bool) -> Result<(), Stop> {
        let members = map.0.iter().filter(|entry| kept(&entry.1)).map(|(key, value)| match key {
            Value::Text(text) => (json::escape(text), value),
            other => (Cow::Owned(json::escape(&other.to_text().unwrap_or_default()).into_owned()), value),
        });
        let mut members: Vec<_> = members.collect();
        members.sort_by(|a, b| a.0.cmp(&b.0));
        if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Stop::invalid(format!("two keys of a map are both {} as text", quote(&pair[0].0))));
        }
        // Readers take such an object for a link, and trust its id.
        if let [(key, target)] = &members[..]
            && key == "#link"
            && !matches!(target, Value::Text(id) if Id::parse(id).is_ok())
        {
            return Err(Stop::invalid(format!("'#link' needs an id as text, not {}", target.quoted())));
        }
        let room = self.open('{', room)?;
        for (key, value) in members {
            json::write_key(self.out, &key);
            self.value(value, room)?;
        }
        self.out.push('}');
        Ok(())
    }
}
