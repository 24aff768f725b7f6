//! The indexes behind `find` and `members`. Each is a node that gives the keys under which an entity is found.

use super::{Body, one_or_many};
use crate::model::{Id, Name};
use crate::rules::catalog::Catalog;
use crate::rules::draft::{Draft, Drafted};
use crate::rules::{Found, Kind, Stop, Value, View, expr};
use std::fmt;

/// What an index is wanted for. All calls that want the same share one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Set {
    Find {
        entity_type: String,
        path: String,
    },
    /// The contexts with this base name, or all.
    Members(Option<String>),
}

pub enum Index {
    Find(Vec<Name>),
    /// `sources` are `@contexts` and the context rules.
    Members {
        base: Option<String>,
        sources: Vec<Name>,
    },
}

impl Set {
    pub fn node(&self) -> Name {
        match self {
            Self::Find { entity_type, path } => expr::find_node(entity_type, path),
            Self::Members(base) => expr::members_node(base.as_deref()),
        }
    }

    pub fn draft(&self, catalog: &Catalog) -> Drafted {
        let (draft, index) = match self {
            Self::Find { entity_type, path } => {
                let mut draft = Draft::new(catalog, self.node(), None, Some(entity_type));
                let steps: Vec<_> = path.split('.').collect();
                for (depth, step) in steps.iter().enumerate() {
                    match depth {
                        0 => draft.read(Name::new(step), Some(entity_type)),
                        1 if catalog.has_fixed_fields(entity_type, steps[0]) => {}
                        _ => draft.read(Name::new(step), None),
                    }
                }
                (draft, Index::Find(steps.into_iter().map(Name::new).collect()))
            }
            Self::Members(base) => {
                let mut draft = Draft::new(catalog, self.node(), None, None);
                draft.read_context(base.as_deref());
                let rules = catalog.contexts.iter().filter(|rule| base.as_ref().is_none_or(|base| base == *rule));
                let sources = std::iter::once(Name::new("@contexts")).chain(rules.map(|rule| expr::context_node(rule)));
                (draft, Index::Members { base: base.clone(), sources: sources.collect() })
            }
        };
        draft.finish(Kind::Index { reads_rules: false }, Body::Set(index))
    }
}

impl fmt::Display for Set {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Find { entity_type, path } => write!(formatter, "`find('{entity_type}', '{path}', …)`"),
            Self::Members(Some(base)) => write!(formatter, "`members('{base}')`"),
            Self::Members(None) => write!(formatter, "`members(…)`"),
        }
    }
}

impl Index {
    /// Sorted and distinct.
    pub fn keys(&self, view: &mut dyn View, entity: &Id) -> Result<Vec<String>, Stop> {
        match self {
            Self::Find(path) => match view.read(entity, path)? {
                Found::Value(value) => expr::index_keys(&value),
                Found::Absent { .. } | Found::Stopped { .. } => Ok(Vec::new()),
            },
            Self::Members { base, sources } => {
                let mut keys = Vec::new();
                for &source in sources {
                    let Found::Value(contexts) = view.read(entity, &[source])? else { continue };
                    keys.extend(one_or_many(&contexts).filter_map(|context| match context {
                        Value::Text(name) if base.as_deref().is_none_or(|base| base == expr::base_of(name)) => {
                            Some(name.to_string())
                        }
                        _ => None,
                    }));
                }
                keys.sort_unstable();
                keys.dedup();
                Ok(keys)
            }
        }
    }
}
