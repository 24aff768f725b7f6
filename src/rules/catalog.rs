//! What a program's rules are called and which fields their values have, known before any expression is compiled.

use super::Extensions;
use super::error::{Mistake, nearest};
use super::expr::Function;
use super::file::{self, Entries, Fields, KindKeys, Rule};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::Cell;

pub struct Catalog<'a> {
    pub extensions: &'a Extensions,
    pub functions: Vec<Function>,
    /// The names of the context rules: sorted and distinct.
    pub contexts: Vec<String>,
    /// Roughly the memory that the expressions compiled so far take.
    pub held_bytes: Cell<usize>,
    /// The rules that give a value, by name.
    groups: FxHashMap<&'a str, Vec<Group<'a>>>,
}

struct Group<'a> {
    for_type: &'a str,
    /// `None` if the data decides.
    fields: Option<Vec<&'a str>>,
}

impl<'a> Catalog<'a> {
    /// Fails if two rules would have one name.
    pub fn new(rules: &'a [Rule], extensions: &'a Extensions) -> Result<Self, Mistake> {
        let (mut names, mut projections) = (FxHashSet::default(), FxHashSet::default());
        let mut groups: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut contexts = Vec::new();
        for native in &extensions.rules {
            let (name, for_type) = (native.name, native.for_type);
            let unique = names.insert((name, for_type)).then_some(()).ok_or_else(|| "it was added twice".to_owned());
            let checked = file::check_name(name).and(file::check_type(for_type)).and(unique);
            checked.map_err(|reason| Mistake::at(0, format!("the native rule `{name}` cannot be used: {reason}")))?;
            groups.entry(name).or_default().push(Group { for_type, fields: None });
        }
        for rule in rules {
            let (name, for_type) = (rule.name.value.as_str(), rule.for_type.value.as_str());
            if !names.insert((name, for_type)) {
                let is_native = extensions.rules.iter().any(|rule| (rule.name, rule.for_type) == (name, for_type));
                let other = if is_native { "a native rule" } else { "a rule" };
                return Err(rule.name.mistake(format!("`{for_type}` already has {other} named `{name}`")));
            }
            let keys = |entries: &'a Entries| entries.iter().map(|(key, _)| key.value.as_str()).collect();
            let fields = match &rule.keys {
                KindKeys::Calculate { fields: Fields::Computed(_) } => None,
                KindKeys::Calculate { fields: Fields::Named(fields) } => Some(keys(fields)),
                KindKeys::Rollup(rollup) => Some(keys(&rollup.fields)),
                KindKeys::Assess { .. } => Some(vec!["status", "findings"]),
                KindKeys::Reference { copy, .. } => {
                    Some(std::iter::once("id").chain(copy.iter().map(|name| name.value.as_str())).collect())
                }
                KindKeys::Context { .. } => {
                    contexts.push(name.to_owned());
                    continue;
                }
                KindKeys::Project { .. } if projections.insert(name) => continue,
                KindKeys::Project { .. } => {
                    let mistake = rule.name.mistake(format!("there is already a projection named `{name}`"));
                    return Err(
                        mistake.hint("each has a topic of its own, so the name must differ even for another type")
                    );
                }
            };
            groups.entry(name).or_default().push(Group { for_type, fields });
        }
        contexts.sort_unstable();
        contexts.dedup();
        Ok(Self { extensions, functions: extensions.callable(), contexts, held_bytes: Cell::new(0), groups })
    }

    /// The fields that `name` has on an entity of this type, or of any, if only rules with fixed fields go by it.
    fn fields(&self, on: Option<&str>, name: &str) -> Option<Vec<&'a str>> {
        let meant = self.groups.get(name)?.iter().filter(|group| on.is_none_or(|on| on == group.for_type));
        let each: Vec<_> = meant.map(|group| group.fields.as_deref()).collect::<Option<_>>()?;
        (!each.is_empty()).then(|| each.concat())
    }

    /// Whether `name` on this type is a rule whose value is never a link, so that the next name is no rule.
    pub fn has_fixed_fields(&self, on: &str, name: &str) -> bool {
        self.fields(Some(on), name).is_some()
    }

    /// Refuses `name.field` if `name` is a rule that has no such field.
    ///
    /// Where the type is unknown, `name` may be plain data as well, so only a near miss is refused.
    pub fn check_field(
        &self,
        on: Option<&str>,
        name: &str,
        field: &str,
        mistake: impl FnOnce(String) -> Mistake,
    ) -> Result<(), Mistake> {
        match self.fields(on, name) {
            Some(fields)
                if !fields.contains(&field) && (on.is_some() || nearest(field, fields.iter().copied()).is_some()) =>
            {
                Err(mistake(format!("the rule `{name}` has no field `{field}`")).expected(field, &fields))
            }
            _ => Ok(()),
        }
    }
}
