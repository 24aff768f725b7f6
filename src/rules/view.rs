//! What a rule sees. Every call is recorded as a dependency of the evaluation that made it.

use super::Value;
use crate::model::number::ExactSum;
use crate::model::{Id, Name};
use jiff::Timestamp;
use std::rc::Rc;

/// The facts, derived values and clock as of one transaction.
pub trait View {
    /// Follows a path that is not empty through an entity's fields and rules, and on through any link on the way.
    fn read(&mut self, entity: &Id, path: &[Name]) -> Result<Found, Stop>;

    /// One source field whose name comes from data. It depends on all of the entity's fields.
    fn field(&mut self, entity: &Id, name: &str) -> Result<Option<Value>, Stop>;

    /// All of an entity's source fields, as a map.
    fn fields(&mut self, entity: &Id) -> Result<Value, Stop>;

    fn exists(&mut self, entity: &Id) -> Result<bool, Stop>;

    /// The entities for which the [`super::Kind::Index`] node of this name gave `key`, by id.
    fn lookup(&mut self, index: Name, key: &str) -> Result<Vec<Id>, Stop>;

    /// What the [`super::Kind::Share`] node of this name has gathered for the entity being evaluated, by column.
    fn totals(&mut self, share: Name) -> Result<Vec<Total>, Stop>;

    /// The clock. Whoever reads it calls [`Self::recalculate_at`] with the instant at which its answer changes.
    fn clock(&self) -> Timestamp;

    /// Evaluates the rule again when the clock reaches `instant`. An instant that has passed is ignored.
    fn recalculate_at(&mut self, instant: Timestamp);
}

/// Where a path led.
#[derive(Clone, Debug)]
pub enum Found {
    Value(Value),
    /// The entity or object that should hold `path[depth]` does not.
    Absent {
        depth: usize,
    },
    /// `path[..depth]` is this value, which is neither an object nor a link.
    Stopped {
        depth: usize,
        value: Value,
    },
}

impl Found {
    /// The value at the end of the path, or the one that stopped it.
    #[inline]
    pub fn value(&self) -> Option<&Value> {
        if let Self::Value(value) | Self::Stopped { value, .. } = self { Some(value) } else { None }
    }
}

/// One column of a rollup, over the contributors whose value was not null.
#[derive(Debug, Default)]
pub struct Total {
    pub count: u64,
    /// Of a [`super::Column::Sum`].
    pub sum: ExactSum,
    /// Of a [`super::Column::Min`] or [`super::Column::Max`]. Numbers order before text.
    pub extreme: Option<Value>,
}

/// Why an evaluation gave no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// The rule read a field that is not there.
    #[error("{0}")]
    Absent(Box<str>),
    /// Any other mistake of the rule's own. As in CEL, `||`, `&&`, `all` and `exists` may outvote this and `Absent`.
    #[error("{0}")]
    Invalid(Box<str>),
    /// The evaluation went past its budget. Nothing absorbs this.
    #[error("{0}")]
    Exhausted(Box<str>),
    /// The rule read a rule that failed. Nothing absorbs this.
    #[error("{0}")]
    Failed(Rc<Failure>),
    /// The engine has other work to do first, and will start this evaluation again. Nothing absorbs this.
    #[error("the evaluation is suspended")]
    Suspended,
}

impl Stop {
    pub fn invalid(message: impl Into<Box<str>>) -> Self {
        Self::Invalid(message.into())
    }
}

/// The root cause of a failed rule, which its readers pass on unchanged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{rule} of {entity} failed: {message}")]
pub struct Failure {
    pub entity: Id,
    pub rule: String,
    pub message: String,
}
