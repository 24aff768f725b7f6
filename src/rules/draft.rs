//! A node in the making. Whatever is compiled through its draft counts towards its reads and its signature.

use super::catalog::Catalog;
use super::error::Mistake;
use super::expr::{self, Aggregate, CompileError, Expression, Facts, Place, Scope, Setting};
use super::file::{self, Entries, Rule, Text};
use super::graph::Read;
use super::kinds::{Body, Set};
use super::{Kind, Node, Reads};
use crate::model::Name;
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};

/// One rule's `let`s, compiled for one meaning of `self`.
pub struct Lets<'a> {
    scope: Scope<'a>,
    entries: &'a Entries,
}

impl<'a> Lets<'a> {
    pub fn new(catalog: &'a Catalog, rule: &'a Rule, self_type: &'a Text, item: bool) -> Result<Self, Mistake> {
        for (name, _) in &rule.lets {
            file::check_name(&name.value).map_err(|message| name.mistake(message))?;
        }
        let (functions, contexts, held_bytes) = (&catalog.functions, &catalog.contexts, Some(&catalog.held_bytes));
        let setting = Setting { self_type: Some(&self_type.value), item, functions, contexts, held_bytes };
        let texts: Vec<_> = rule.lets.iter().map(|(name, text)| (name.value.as_str(), text.value.as_str())).collect();
        let scope = Scope::new(setting, &texts).map_err(|error| not_cel(&rule.lets, &rule.name, error))?;
        Ok(Self { scope, entries: &rule.lets })
    }

    /// A mistake at a place that the compiler gave for `text`.
    pub fn mistake(&self, text: &Text, place: Place, message: impl Into<String>) -> Mistake {
        holder(self.entries, text, place).mistake_at(place.offset, message)
    }
}

/// The text that a place lies in: a `let`, or the expression itself.
fn holder<'a>(lets: &'a Entries, text: &'a Text, place: Place) -> &'a Text {
    place.binding.and_then(|binding| lets.get(binding)).map_or(text, |(_, text)| text)
}

fn not_cel(lets: &Entries, text: &Text, error: CompileError) -> Mistake {
    let text = holder(lets, text, error.place);
    let is_misread = ["syntax error", "unknown variable"].iter().any(|start| error.message.starts_with(start));
    let mistake = text.mistake_at(error.place.offset, error.message);
    let is_prose = text.value.chars().all(|character| character.is_alphanumeric() || " ,.!-".contains(character));
    if is_misread && is_prose && (text.is_quoted || (text.value.contains(' ') && !text.value.contains("self."))) {
        mistake.hint(format!("text needs quotes of its own inside YAML's, as in \"'{}'\"", text.value))
    } else {
        mistake
    }
}

/// A digest of texts, which no other sequence of texts has.
#[derive(Default)]
pub struct Signature(Sha256);

impl Signature {
    pub fn add(&mut self, parts: &[&str]) {
        self.0.update((parts.len() as u64).to_le_bytes());
        for part in parts {
            self.0.update((part.len() as u64).to_le_bytes());
            self.0.update(part);
        }
    }

    pub fn finish(self) -> String {
        self.0.finalize().iter().take(16).map(|byte| format!("{byte:02x}")).collect()
    }
}

pub struct Draft<'a> {
    catalog: &'a Catalog<'a>,
    name: Name,
    rule: Option<Name>,
    for_type: Option<Name>,
    signature: Signature,
    reads: BTreeSet<Read>,
    sets: BTreeMap<Set, usize>,
}

/// A node whose reads are still names.
pub struct Drafted {
    pub node: Node,
    pub reads: Vec<Read>,
    /// The sets that it reads, each with the offset of a call that does.
    pub sets: BTreeMap<Set, usize>,
}

impl<'a> Draft<'a> {
    pub fn new(catalog: &'a Catalog<'a>, name: Name, rule: Option<&str>, for_type: Option<&str>) -> Self {
        let mut signature = Signature::default();
        signature.add(&[name.as_str(), for_type.unwrap_or_default()]);
        let (rule, for_type) = (rule.map(Name::new), for_type.map(Name::new));
        Self { catalog, name, rule, for_type, signature, reads: BTreeSet::new(), sets: BTreeMap::new() }
    }

    /// Notes something other than an expression that the node's behaviour depends on.
    pub fn sign(&mut self, parts: &[&str]) {
        self.signature.add(parts);
    }

    pub fn read(&mut self, name: Name, on: Option<&str>) {
        self.reads.insert(Read { name, on: on.map(Name::new) });
    }

    /// Notes a read of one context rule, or of all for a name that is computed.
    pub fn read_context(&mut self, base: Option<&str>) {
        match base {
            Some(base) => self.read(expr::context_node(base), None),
            None => self.catalog.contexts.iter().for_each(|base| {
                self.sign(&["any context", base]);
                self.read_context(Some(base));
            }),
        }
    }

    fn read_set(&mut self, set: Set, offset: usize) {
        self.read(set.node(), None);
        self.sets.entry(set).or_insert(offset);
    }

    /// Notes what native code declares. A fault in its sets is reported at `offset`.
    pub fn read_declared(&mut self, reads: &Reads, offset: usize) {
        reads.rules.iter().for_each(|name| self.read(Name::new(name), None));
        reads.contexts.iter().for_each(|base| self.read_context(Some(base)));
        reads.sets.iter().for_each(|set| self.read_set(set.clone(), offset));
        self.sign(&[&format!("{reads:?}")]);
    }

    /// Compiles the expression under the key `role`.
    pub fn expression(&mut self, lets: &Lets, role: &str, text: &Text) -> Result<Expression, Mistake> {
        let expression = lets.scope.compile(&text.value).map_err(|error| not_cel(lets.entries, text, error))?;
        self.sign(&[role, text.value.trim()]);
        self.note(lets, text, &expression.facts)?;
        Ok(expression)
    }

    pub fn optional(&mut self, lets: &Lets, role: &str, text: Option<&Text>) -> Result<Option<Expression>, Mistake> {
        text.map(|text| self.expression(lets, role, text)).transpose()
    }

    /// Compiles a rollup's field.
    pub fn aggregate(&mut self, lets: &Lets, text: &Text) -> Result<(Aggregate, Option<Expression>), Mistake> {
        let compiled = lets.scope.compile_aggregate(&text.value).map_err(|error| not_cel(lets.entries, text, error))?;
        self.sign(&["aggregate", text.value.trim()]);
        if let Some(argument) = &compiled.1 {
            self.note(lets, text, &argument.facts)?;
        }
        Ok(compiled)
    }

    fn note(&mut self, lets: &Lets, text: &Text, facts: &Facts) -> Result<(), Mistake> {
        let catalog = self.catalog;
        let offset = |place: Place| holder(lets.entries, text, place).locate(place.offset);
        // A name that follows a rule with fixed fields is one of those fields, whatever other rule is called so.
        let plain =
            facts.selections.iter().filter_map(|selection| match (&selection.entity_type, &selection.path[..]) {
                (Some(on), [(name, _), field, ..]) if catalog.has_fixed_fields(on, name) => Some(field),
                _ => None,
            });
        let plain: BTreeSet<_> = plain.collect();
        for selection in &facts.selections {
            let Some((name, _)) = selection.path.first().filter(|first| !plain.contains(first)) else { continue };
            let on = selection.entity_type.as_deref();
            if let Some((field, place)) = selection.path.get(1) {
                catalog.check_field(on, name, field, |message| lets.mistake(text, *place, message))?;
            }
            self.read(Name::new(name), on);
        }
        for find in &facts.finds {
            if let [name, field, ..] = find.path.split('.').collect::<Vec<_>>()[..] {
                let mistake = |message| lets.mistake(text, find.place, message);
                catalog.check_field(Some(&find.entity_type), name, field, mistake)?;
            }
            let set = Set::Find { entity_type: find.entity_type.clone(), path: find.path.clone() };
            self.read_set(set, offset(find.place));
        }
        for (base, place) in &facts.members {
            self.read_set(Set::Members(base.clone()), offset(*place));
        }
        for base in facts.in_context.iter().map(|(base, _)| base.as_deref()).collect::<BTreeSet<_>>() {
            self.read_context(base);
        }
        for function in catalog.extensions.functions.values().filter(|function| facts.functions.contains(function.name))
        {
            self.sign(&["function", function.name, &function.version.to_string()]);
            self.read_declared(&function.reads, text.start);
        }
        let used = facts.lets.iter().filter_map(|&binding| lets.entries.get(binding));
        for (name, text) in used.map(|(name, text)| (&name.value, text.value.trim())).collect::<BTreeSet<_>>() {
            self.sign(&["let", name, text]);
        }
        Ok(())
    }

    pub fn finish(self, kind: Kind, body: Body) -> Drafted {
        let Self { name, rule, for_type, signature, reads, sets, .. } = self;
        let node = Node { name, rule, for_type, kind, signature: signature.finish(), reads: Vec::new(), rank: 0, body };
        Drafted { node, reads: reads.into_iter().collect(), sets }
    }
}
