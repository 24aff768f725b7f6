//! The rules that histories draw from, each as YAML and again by hand in Rust.
//!
//! Rules that share a name are versions of one rule, so a file holds at most one of them. Any other choice is a valid
//! file: where a rule is missing, its readers read the plain field of that name.

mod catalog;
mod rollups;
mod sets;

use super::world::{Entity, Outcome};
use serde_json::Value;

/// The names of the pool's projections.
pub const PROJECTIONS: [&str; 2] = ["storefront", "offers"];

pub struct Rule {
    pub name: &'static str,
    pub for_type: &'static str,
    /// From the rule's first key on, without its `for`.
    pub yaml: &'static str,
    pub body: Body,
}

pub type Evaluate = fn(&Entity) -> Outcome;
/// Takes the values of a column that are not null.
pub type Aggregate = fn(&[&Value]) -> Value;

pub enum Body {
    Group(Evaluate),
    /// Gives a list of the contexts that the entity is in.
    Context(Evaluate),
    /// Gives an object of keys and their records.
    Projection {
        evaluate: Evaluate,
        keeps: bool,
    },
    Rollup(Rollup),
}

pub struct Rollup {
    pub from: &'static str,
    pub by: Evaluate,
    /// A contributor's value for each column, or `None` if `where` leaves it out.
    pub row: fn(&Entity) -> Outcome<Option<Vec<Value>>>,
    pub columns: &'static [(&'static str, Aggregate)],
}

pub fn all() -> impl Iterator<Item = &'static Rule> + Clone {
    catalog::RULES.iter().chain(sets::RULES).chain(rollups::RULES)
}

/// The text of a rules file.
pub fn source(rules: &[&Rule]) -> String {
    let entries: String = rules.iter().map(|rule| rule.entry()).collect();
    if entries.is_empty() { "rules: []\n".into() } else { format!("rules:\n{entries}") }
}

/// The inverse of [`source`].
pub fn rules_in(source: &str) -> Vec<&'static Rule> {
    let rules: Vec<_> = all().filter(|rule| source.contains(&rule.entry())).collect();
    assert_eq!(self::source(&rules).len(), source.len(), "these rules are not from the pool:\n{source}");
    rules
}

impl Rule {
    fn entry(&self) -> String {
        let lines: Vec<_> = self.yaml.lines().map(|line| line.strip_prefix("            ").unwrap_or(line)).collect();
        format!("  - {}\n    for: {}\n", lines.join("\n    ").trim_start(), self.for_type)
    }
}

/// A group or record: a null leaves its field out.
fn group(fields: Value) -> Outcome {
    Ok(super::values::object(&fields).into_iter().filter(|(_, value)| !value.is_null()).collect())
}

fn links(entities: &[Entity]) -> Value {
    entities.iter().map(Entity::link).collect()
}
