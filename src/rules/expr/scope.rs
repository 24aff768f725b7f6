//! What a rule's expressions may name, and the way in to the compiler.

use super::{Facts, Frame, Place};
use crate::rules::{Stop, Value, View};
use std::sync::Arc;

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
    _setting: Setting<'a>,
}

impl<'a> Scope<'a> {
    /// Compiles the `let`s, given as name and text. They may use each other, in any order but not in a circle.
    pub fn new(_setting: Setting<'a>, _lets: &[(&str, &str)]) -> Result<Self, CompileError> {
        todo!()
    }

    pub fn compile(&self, _text: &str) -> Result<Expression, CompileError> {
        todo!()
    }

    /// Compiles the argument of `sum(e)`, `min(e)`, `max(e)` or `avg(e)`. `count()` has none. Fails on any other text.
    pub fn compile_aggregate(&self, _text: &str) -> Result<(Aggregate, Option<Expression>), CompileError> {
        todo!()
    }
}

/// A compiled expression. It is `Send` and `Sync`, and outlives its scope.
pub struct Expression {
    pub facts: Facts,
}

impl Expression {
    /// The result is never an optional: a full one gives its value, and an empty one gives null.
    pub fn evaluate(&self, _frame: &mut Frame) -> Result<Value, Stop> {
        todo!()
    }
}
