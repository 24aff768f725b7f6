//! What a rule's expressions may name, and the way in to the compiler.

use super::code::{Code, Node};
use super::compile::{Compiler, Variable};
use super::parse::Source;
use super::{Facts, Frame, Place};
use crate::rules::{Stop, Value, View};
use cel::IdedExpr;
use cel::common::ast::Expr;
use std::cell::Cell;
use std::sync::Arc;

const LETS: usize = 1_000;

pub type Native = Arc<dyn Fn(&mut dyn View, &[Value]) -> Result<Value, Stop> + Send + Sync>;

/// A function written in Rust. It hides a built-in function of the same name.
#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub arity: usize,
    pub call: Native,
}

/// What surrounds a rule's expressions.
#[derive(Clone, Copy, Default)]
pub struct Setting<'a> {
    /// The type of `self`, if it has just one.
    pub self_type: Option<&'a str>,
    /// Whether `item` is a variable. [`Facts::item`] tells which expressions use it.
    pub item: bool,
    pub functions: &'a [Function],
    /// The names of the file's context rules.
    pub contexts: &'a [String],
    /// Roughly the memory that the file's expressions have taken so far, if that is to be bounded.
    pub held_bytes: Option<&'a Cell<usize>>,
}

/// What is wrong with an expression, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CompileError {
    pub place: Place,
    pub message: String,
}

/// The outermost call of a rollup's field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Count,
    Sum,
    Min,
    Max,
    Avg,
}

/// A setting, with one rule's `let`s compiled in it.
pub struct Scope<'a> {
    pub(super) setting: Setting<'a>,
    /// Each `let`, and once it is compiled, its variable and what it uses.
    pub(super) lets: Vec<(String, Option<(Variable, Facts)>)>,
    /// How many of a frame's slots the `let`s take.
    pub(super) slots: usize,
}

impl<'a> Scope<'a> {
    /// Compiles the `let`s, given as name and text. They may use each other, in any order but not in a circle.
    pub fn new(setting: Setting<'a>, lets: &[(&str, &str)]) -> Result<Self, CompileError> {
        let mut scope = Self { setting, lets: Vec::new(), slots: 0 };
        let mut sources = Vec::new();
        for (binding, &(name, text)) in lets.iter().enumerate() {
            let place = Place { binding: Some(binding), offset: 0 };
            if binding == LETS {
                return Err(CompileError { place, message: format!("a rule has at most {LETS} lets") });
            }
            if name == "self" || (setting.item && name == "item") || scope.lets.iter().any(|other| other.0 == name) {
                return Err(CompileError { place, message: format!("'{name}' is already a variable") });
            }
            scope.lets.push((name.into(), None));
            sources.push(Source::parse(text, Some(binding))?);
        }
        for binding in 0..lets.len() {
            scope.define(binding, &sources)?;
        }
        Ok(scope)
    }

    /// Compiles a `let`, after each other one that it turns out to need.
    fn define(&mut self, first: usize, sources: &[Source]) -> Result<(), CompileError> {
        let mut waiting = Vec::from_iter(self.lets[first].1.is_none().then_some(first));
        while let Some(&binding) = waiting.last() {
            let mut compiler = Compiler::new(self, &sources[binding]);
            match compiler.bind(&sources[binding].tree) {
                Ok(variable) => {
                    let Compiler { facts, slots, .. } = compiler;
                    (self.lets[binding].1, self.slots) = (Some((variable, facts)), slots);
                    waiting.pop();
                }
                Err(error) => waiting.push(compiler.needs.filter(|needed| !waiting.contains(needed)).ok_or(error)?),
            }
        }
        Ok(())
    }

    pub fn compile(&self, text: &str) -> Result<Expression, CompileError> {
        let source = Source::parse(text, None)?;
        Expression::new(Compiler::new(self, &source), &source.tree)
    }

    /// Compiles as CEL does with its checker off: an unknown variable or function fails only if it is evaluated.
    pub fn compile_unchecked(&self, text: &str) -> Result<Expression, CompileError> {
        let source = Source::parse(text, None)?;
        let mut compiler = Compiler::new(self, &source);
        compiler.checked = false;
        Expression::new(compiler, &source.tree)
    }

    /// Compiles the argument of `sum(e)`, `min(e)`, `max(e)` or `avg(e)`. `count()` has none. Fails on any other text.
    pub fn compile_aggregate(&self, text: &str) -> Result<(Aggregate, Option<Expression>), CompileError> {
        let source = Source::parse(text, None)?;
        let (name, arguments) = match &source.tree.expr {
            Expr::Call(call) if call.target.is_none() => (call.func_name.as_str(), call.args.as_slice()),
            _ => ("", [].as_slice()),
        };
        let aggregate = match (name, arguments.len()) {
            ("count", 0) => Aggregate::Count,
            ("sum", 1) => Aggregate::Sum,
            ("min", 1) => Aggregate::Min,
            ("max", 1) => Aggregate::Max,
            ("avg", 1) => Aggregate::Avg,
            _ => {
                let message = "a rollup's field is sum(x), min(x), max(x), avg(x) or count(), with nothing around it";
                return Err(CompileError { place: Place::default(), message: message.into() });
            }
        };
        let argument = arguments.first().map(|argument| Expression::new(Compiler::new(self, &source), argument));
        Ok((aggregate, argument.transpose()?))
    }
}

/// A compiled expression. It is `Send` and `Sync`, and outlives its scope.
pub struct Expression {
    pub facts: Facts,
    code: Code,
    steps: usize,
}

impl Expression {
    fn new(mut compiler: Compiler, tree: &IdedExpr) -> Result<Self, CompileError> {
        let Node { code, steps, .. } = compiler.node(tree)?;
        Ok(Self { facts: compiler.facts, code, steps })
    }

    /// The result is never an optional: a full one gives its value, and an empty one gives null.
    pub fn evaluate(&self, frame: &mut Frame) -> Result<Value, Stop> {
        frame.budget.step(self.steps)?;
        let mut value = match &self.code {
            Code::Maybe(run) => run(frame)?.unwrap_or(Value::Null),
            code => code.value(frame)?,
        };
        while let Value::Optional(inner) = value {
            value = inner.map_or(Value::Null, Arc::unwrap_or_clone);
        }
        Ok(value)
    }
}
