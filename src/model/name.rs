//! Interned names, which compare in one instruction.

use super::json;
use std::fmt;
use ustr::Ustr;

/// A field, rule or type name that a rule spells out.
///
/// Names are never freed, so they are made from rules and not from data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Ustr);

impl Name {
    pub fn new(text: &str) -> Self {
        Self(Ustr::from(&json::escape(text)))
    }

    /// A name that no field can have, as canonical JSON never holds a bare control character.
    pub fn hidden(text: &str) -> Self {
        Self(Ustr::from(&format!("\u{1}{text}")))
    }

    /// The name whose [`Self::as_str`] is `spelling`.
    pub(crate) fn from_spelling(spelling: &str) -> Self {
        Self(Ustr::from(spelling))
    }

    /// The name as canonical JSON spells it, without the quotes.
    pub fn as_str(self) -> &'static str {
        self.0.as_str()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str().trim_start_matches('\u{1}'))
    }
}

impl serde::Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> serde::Deserialize<'de> for Name {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|spelling| Self::from_spelling(&spelling))
    }
}
