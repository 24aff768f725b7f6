//! Finds the real differences between one entity of a patch and its facts.

use super::canonical;
use super::ids::{self, Ids};
use super::parse::{self, Member};
use super::rejection::{Code, Rejection, check_size};
use crate::model::{Id, Transaction, fields, json};

const EXPECT: &str = "@expect";
const TYPE: &str = "@type";
const CONTEXTS: &str = "@contexts";

pub struct Differ<'a> {
    pub ids: &'a Ids,
    /// Whether nested objects merge, rather than replace their fields.
    pub merges: bool,
    pub scratch: &'a mut String,
}

impl Differ<'_> {
    /// Adds a write to the transaction, unless `members` changes nothing. `None` deletes the entity.
    pub fn diff(
        &mut self,
        id: &Id,
        old: &str,
        members: Option<&[Member<'_>]>,
        transaction: &mut Transaction,
    ) -> Result<(), Rejection> {
        let Transaction { changes, facts, .. } = transaction;
        let (changes_start, facts_start) = (changes.len(), facts.len());
        let given = members.unwrap_or_default().iter().map(|(name, value)| (name.as_ref(), *value));
        for (name, was, given) in fields::join(fields::iter(old), given) {
            let place = |rejection: Rejection| rejection.at(format_args!("field \"{name}\""));
            let now = match given {
                None => was.filter(|_| members.is_some()),
                Some(expected) if name == EXPECT => {
                    self.check_expected(old, expected)?;
                    continue;
                }
                Some("null") => None,
                Some(value) if was == given && !self.merges => Some(value),
                Some(value) => {
                    let value = self.canonical(was, value).map_err(place)?;
                    was.filter(|was| json::equal(was, value)).or(Some(value))
                }
            };
            if now != was {
                fields::push(changes, name, now.unwrap_or("null"));
            }
            if let Some(value) = now {
                fields::push(facts, name, value);
            }
        }
        if changes.len() == changes_start {
            facts.truncate(facts_start);
            return Ok(());
        }
        check_facts(id, old, &changes[changes_start..], &facts[facts_start..])?;
        transaction.add_write(id.clone(), changes_start, facts_start);
        Ok(())
    }

    pub fn canonical(&mut self, old: Option<&str>, value: &str) -> Result<&str, Rejection> {
        let merged = (self.merges && value.starts_with('{')).then(|| canonical::merge(old, value)).transpose()?;
        self.scratch.clear();
        canonical::write(self.scratch, merged.as_deref().unwrap_or(value), Some(self.ids))?;
        Ok(self.scratch)
    }

    fn check_expected(&mut self, facts: &str, expected: &str) -> Result<(), Rejection> {
        if !expected.starts_with('{') {
            return Err(Code::InvalidPatch.because("@expect is an object of fields and the values they must have"));
        }
        for (name, value) in parse::members(expected)? {
            self.scratch.clear();
            canonical::write(self.scratch, value, Some(self.ids)).map_err(|rejection| rejection.at(EXPECT))?;
            let found = fields::get(facts, &name).unwrap_or("null");
            if !json::equal(found, self.scratch) {
                let shown = |value| if value == "null" { "absent" } else { value };
                let (found, wanted) = (shown(found), shown(self.scratch));
                return Err(Code::ExpectFailed.because(format!("field \"{name}\" is {found}, not {wanted}")));
            }
        }
        Ok(())
    }
}

/// Checks the size of an entity that is not being deleted, and the fields that mean something to Settled.
fn check_facts(id: &Id, old: &str, changes: &str, facts: &str) -> Result<(), Rejection> {
    // As JSON a field takes at most twice its packed bytes, so most entities need no count.
    if facts.len() > crate::model::limits::VALUE_BYTES / 2 {
        check_size("its fields", fields::json_bytes(facts))?;
    }
    for (name, value) in fields::iter(changes).take_while(|field| field.0 <= TYPE && !facts.is_empty()) {
        if name == TYPE {
            check_type(id, !old.is_empty(), value)?;
        }
        let is_names = || value.starts_with('[') && json::elements(value).all(|context| context.starts_with('"'));
        if name == CONTEXTS && value != "null" && !is_names() {
            return Err(Code::InvalidPatch.because(r#"@contexts is a list of names, such as ["outlet"]"#));
        }
    }
    Ok(())
}

fn check_type(id: &Id, existed: bool, value: &str) -> Result<(), Rejection> {
    let given = json::as_text(value);
    let problem = match (id.kind(), given.as_deref()) {
        (Some(kind), Some(given)) if kind == given => return Ok(()),
        (Some(kind), _) => format!("@type cannot be {value}, as the id gives the type {kind}"),
        (None, _) if existed => "@type is fixed when an entity is created".into(),
        (None, Some(given)) if Id::is_type(given) => return ids::check_not_reserved(given),
        (None, _) => format!("@type is an identifier, not {value}"),
    };
    Err(Code::InvalidType.because(problem))
}
