//! What an expression compiles to: a tree of closures.

use super::budget::Budget;
use super::{Frame, library};
use crate::model::{Id, Name};
use crate::rules::{Found, Stop, Total, Value, View};
use jiff::Timestamp;
use std::cell::Cell;
use std::sync::Arc;

pub type Closure<T> = Arc<dyn Fn(&mut Frame) -> Result<T, Stop> + Send + Sync>;

/// Code that is known to give a boolean or an optional gives it bare, so that `a.?b.orValue(0)` allocates nothing.
#[derive(Clone)]
pub enum Code {
    Constant(Value),
    /// `self`.
    This,
    /// As cheap to run again as to remember.
    Variable(Closure<Value>),
    Value(Closure<Value>),
    Test(Closure<bool>),
    Maybe(Closure<Option<Value>>),
}

impl Code {
    pub fn of_value(run: impl Fn(&mut Frame) -> Result<Value, Stop> + Send + Sync + 'static) -> Self {
        Self::Value(Arc::new(run))
    }

    pub fn of_test(run: impl Fn(&mut Frame) -> Result<bool, Stop> + Send + Sync + 'static) -> Self {
        Self::Test(Arc::new(run))
    }

    pub fn of_maybe(run: impl Fn(&mut Frame) -> Result<Option<Value>, Stop> + Send + Sync + 'static) -> Self {
        Self::Maybe(Arc::new(run))
    }

    #[inline]
    pub fn value(&self, frame: &mut Frame) -> Result<Value, Stop> {
        match self {
            Self::Value(run) | Self::Variable(run) => run(frame),
            other => other.wrapped(frame),
        }
    }

    #[inline(never)]
    fn wrapped(&self, frame: &mut Frame) -> Result<Value, Stop> {
        match self {
            Self::Constant(value) => Ok(value.clone()),
            Self::This => Ok(Value::Entity(frame.entity.as_ref().clone())),
            Self::Value(run) | Self::Variable(run) => run(frame),
            Self::Test(run) => run(frame).map(Value::Bool),
            Self::Maybe(run) => run(frame).map(Value::from),
        }
    }

    pub fn test(&self, frame: &mut Frame) -> Result<bool, Stop> {
        match self {
            Self::Test(run) => run(frame),
            other => library::boolean(&other.value(frame)?),
        }
    }

    pub fn maybe(&self, frame: &mut Frame) -> Result<Option<Value>, Stop> {
        match self {
            Self::Maybe(run) => run(frame),
            other => library::optional(&other.value(frame)?)?.map(|inner| frame.budget.copy(inner)).transpose(),
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Constant(Value::Text(text)) = self { Some(text) } else { None }
    }

    /// Runs code that uses no variable, at compile time. It is [`Stop::Suspended`] if it needs the view.
    pub fn rehearse(&self, budget: &mut Budget) -> Result<Value, Stop> {
        let (mut view, nobody) = (Blind::default(), Id::default());
        let mut frame = Frame::new(&mut view, &nobody);
        frame.budget = *budget;
        let result = self.value(&mut frame);
        *budget = frame.budget;
        drop(frame);
        if view.clock_read.get() { Err(Stop::Suspended) } else { result }
    }
}

/// Code, with what the compiler knows of it.
#[derive(Clone)]
pub struct Node {
    pub code: Code,
    pub known: Known,
    /// The steps that one run costs, apart from those that it charges itself.
    pub steps: usize,
    /// How many closures it may nest on the stack.
    pub depth: usize,
}

/// What is sure of a value, if there is one.
#[derive(Clone, Default, PartialEq)]
pub enum Known {
    #[default]
    Nothing,
    /// An entity of this type.
    Entity(String),
    /// A list of entities of this type.
    Entities(String),
    /// Text that starts with this and a colon.
    Prefix(String),
}

impl Known {
    pub fn element(&self) -> Self {
        if let Self::Entities(kind) = self { Self::Entity(kind.clone()) } else { Self::Nothing }
    }

    pub fn listed(&self) -> Self {
        if let Self::Entity(kind) = self { Self::Entities(kind.clone()) } else { Self::Nothing }
    }
}

impl From<Code> for Node {
    fn from(code: Code) -> Self {
        Self::new(code, Known::Nothing)
    }
}

impl Node {
    pub fn new(code: Code, known: Known) -> Self {
        Self { code, known, steps: 1, depth: 1 }
    }

    pub fn constant(value: Value) -> Self {
        let (known, bytes) = match &value {
            Value::Entity(id) => (id.kind().map(|kind| Known::Entity(kind.into())), 0),
            Value::Text(text) => (text.split_once(':').map(|(base, _)| Known::Prefix(base.into())), text.len()),
            _ => (None, 0),
        };
        let steps = 1 + bytes / super::budget::VALUE_BYTES;
        Self { code: Code::Constant(value), known: known.unwrap_or_default(), steps, depth: 1 }
    }
}

/// The view at compile time, when there is nothing to see yet.
#[derive(Default)]
struct Blind {
    clock_read: Cell<bool>,
}

impl View for Blind {
    fn read(&mut self, _: &Id, _: &[Name]) -> Result<Found, Stop> {
        Err(Stop::Suspended)
    }

    fn field(&mut self, _: &Id, _: &str) -> Result<Option<Value>, Stop> {
        Err(Stop::Suspended)
    }

    fn fields(&mut self, _: &Id) -> Result<Value, Stop> {
        Err(Stop::Suspended)
    }

    fn exists(&mut self, _: &Id) -> Result<bool, Stop> {
        Err(Stop::Suspended)
    }

    fn lookup(&mut self, _: Name, _: &str) -> Result<Vec<Id>, Stop> {
        Err(Stop::Suspended)
    }

    fn totals(&mut self, _: Name) -> Result<Vec<Total>, Stop> {
        Err(Stop::Suspended)
    }

    fn clock(&self) -> Timestamp {
        self.clock_read.set(true);
        Timestamp::UNIX_EPOCH
    }

    fn recalculate_at(&mut self, _: Timestamp) {}
}
