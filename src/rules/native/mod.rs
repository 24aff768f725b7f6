//! Rules and functions written in Rust.
//!
//! They read through a [`Context`], which records each read as an expression's would be, so they are kept up to date in
//! the same way. The compiler cannot look inside them, so each declares its [`Reads`] of rules and sets, and carries a
//! version that its author raises when its behaviour changes.

mod context;

pub use context::Context;

use super::catalog::Catalog;
use super::draft::{Draft, Drafted};
use super::kinds::{self, Body, Set};
use super::{Kind, Map, Stop, Value, View, expr};
use crate::model::{Id, Name};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The rules and functions that a program adds to those of the rules file.
#[derive(Clone, Default)]
pub struct Extensions {
    pub(super) rules: Vec<NativeRule>,
    pub(super) functions: BTreeMap<&'static str, NativeFunction>,
}

impl Extensions {
    /// Adds a rule, which is in force whatever the file says.
    pub fn rule(mut self, rule: NativeRule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Adds a function that expressions can call. It replaces any other of its name, even a built-in one.
    pub fn function(mut self, function: NativeFunction) -> Self {
        self.functions.insert(function.name, function);
        self
    }

    pub(super) fn callable(&self) -> Vec<expr::Function> {
        let callable = |function: &NativeFunction| {
            let NativeFunction { name, arity, reads, call, .. } = function.clone();
            let call = move |view: &mut dyn View, arguments: &[Value]| {
                Context::run(name, &reads, view, |context| call(context, arguments))
            };
            expr::Function { name: name.to_owned(), arity, call: Arc::new(call) }
        };
        self.functions.values().map(callable).collect()
    }
}

/// The rules, sets and contexts that native code may read. Source fields need no declaration.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    pub(super) rules: BTreeSet<&'static str>,
    pub(super) sets: BTreeSet<Set>,
    pub(super) contexts: BTreeSet<&'static str>,
}

impl Reads {
    /// Allows [`Context::get`] to read the rule of this name, on any entity.
    pub fn rule(mut self, name: &'static str) -> Self {
        self.rules.insert(name);
        self
    }

    /// Allows [`Context::find`] with this type and path.
    pub fn find(mut self, entity_type: &str, path: &str) -> Self {
        self.sets.insert(Set::Find { entity_type: entity_type.to_owned(), path: path.to_owned() });
        self
    }

    /// Allows [`Context::members`] of this context: `sale` covers `sale:dk` as well.
    pub fn members(mut self, context: &'static str) -> Self {
        self.sets.insert(Set::Members(Some(expr::base_of(context).to_owned())));
        self
    }

    /// Allows [`Context::in_context`] with this context: `sale` covers `sale:dk` as well.
    pub fn in_context(mut self, context: &'static str) -> Self {
        self.contexts.insert(expr::base_of(context));
        self
    }
}

type Call<Input> = Arc<dyn Fn(&mut Context, &Input) -> Result<Value, Stop> + Send + Sync>;

/// A rule that gives `derived.<name>`, as a `calculate` does.
#[derive(Clone)]
pub struct NativeRule {
    pub(super) name: &'static str,
    pub(super) for_type: &'static str,
    version: u32,
    reads: Reads,
    call: Call<Id>,
}

impl NativeRule {
    /// `evaluate` gives an entity's [`Value::object`], or [`Value::Null`] for no value. It must depend on nothing but
    /// what it reads through the context.
    pub fn new(
        name: &'static str,
        for_type: &'static str,
        evaluate: impl Fn(&mut Context, &Id) -> Result<Value, Stop> + Send + Sync + 'static,
    ) -> Self {
        Self { name, for_type, version: 1, reads: Reads::default(), call: Arc::new(evaluate) }
    }

    /// Starts at 1. Values that another version stored are evaluated again.
    pub fn version(self, version: u32) -> Self {
        Self { version, ..self }
    }

    pub fn reads(self, reads: Reads) -> Self {
        Self { reads, ..self }
    }

    pub(super) fn draft(&self, catalog: &Catalog) -> Drafted {
        let mut draft = Draft::new(catalog, Name::new(self.name), Some(self.name), Some(self.for_type));
        draft.sign(&["native", &self.version.to_string()]);
        draft.read_declared(&self.reads, 0);
        draft.finish(Kind::Group, Body::Native(self.clone()))
    }

    pub(super) fn write(&self, view: &mut dyn View, entity: &Id, out: &mut String) -> Result<(), Stop> {
        let value = Context::run(self.name, &self.reads, view, |context| (self.call)(context, entity))?;
        kinds::write_map(&value, self.name, out)
    }
}

/// A function that the expressions of a rules file can call.
#[derive(Clone)]
pub struct NativeFunction {
    pub(super) name: &'static str,
    arity: usize,
    pub(super) version: u32,
    pub(super) reads: Reads,
    call: Call<[Value]>,
}

impl NativeFunction {
    /// A function of `N` arguments. It must depend on nothing but those and what it reads through the context.
    pub fn new<const N: usize>(
        name: &'static str,
        call: impl Fn(&mut Context, &[Value; N]) -> Result<Value, Stop> + Send + Sync + 'static,
    ) -> Self {
        let call = move |context: &mut Context, arguments: &[Value]| match arguments.try_into() {
            Ok(arguments) => call(context, arguments),
            Err(_) => Err(Stop::invalid(format!("`{name}` takes {N} arguments, not {}", arguments.len()))),
        };
        Self { name, arity: N, version: 1, reads: Reads::default(), call: Arc::new(call) }
    }

    /// Starts at 1. When it changes, the rules that call the function are evaluated again.
    pub fn version(self, version: u32) -> Self {
        Self { version, ..self }
    }

    pub fn reads(self, reads: Reads) -> Self {
        Self { reads, ..self }
    }
}

impl Value {
    /// A map with these fields. Fails if a name is repeated.
    pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Result<Self, Stop> {
        Map::new(fields.into_iter().map(|(name, value)| (name.into(), value)).collect()).map(Self::Map)
    }
}
