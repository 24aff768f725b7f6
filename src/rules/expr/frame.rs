//! The state of one evaluation.

use super::budget::{Budget, owned_bytes};
use super::library::pattern::Pattern;
use super::memo::Memo;
use crate::model::{Id, Name};
use crate::rules::{Found, Stop, Value, View};
use smallvec::SmallVec;
use std::borrow::Cow;

/// What a call of the view costs, before the size of its answer.
pub(super) const READ_STEPS: usize = 4;
/// How many reads an evaluation makes before it starts to remember their answers.
const PLAIN_READS: u32 = 500;

/// The view, `self`, `item`, the `let`s evaluated so far and the budget. Use it with the expressions of one scope.
pub struct Frame<'a> {
    pub(super) view: &'a mut dyn View,
    pub(super) entity: Cow<'a, Id>,
    pub(super) item: Option<Value>,
    pub(super) budget: Budget,
    /// The last computed pattern given to `matches`, so that a loop compiles it once.
    pub(super) pattern: Option<Box<Pattern>>,
    reads: u32,
    memo: Option<Box<Memo>>,
    /// Each variable has a slot of its own, as a `let` may first be needed in the middle of any loop.
    slots: SmallVec<[Option<Result<Value, Stop>>; 8]>,
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn new(view: &'a mut dyn View, entity: &'a Id) -> Self {
        let entity = Cow::Borrowed(entity);
        Self {
            view,
            entity,
            item: None,
            budget: Budget::EVALUATION,
            pattern: None,
            reads: 0,
            memo: None,
            slots: SmallVec::new(),
        }
    }

    pub fn view(&mut self) -> &mut dyn View {
        self.view
    }

    /// Makes `self` another entity, and forgets the `let`s. The budget runs on.
    pub fn set_self(&mut self, entity: Id) {
        self.entity = Cow::Owned(entity);
        self.slots.clear();
    }

    /// Binds `item`, and forgets the `let`s. The budget runs on.
    pub fn set_item(&mut self, item: Value) {
        self.item = Some(item);
        self.slots.clear();
    }

    /// A copy of what a slot holds.
    #[inline]
    pub(super) fn load(&mut self, slot: usize) -> Option<Result<Value, Stop>> {
        Some(match self.slots.get(slot)?.as_ref()? {
            Ok(value) => self.budget.copy(value),
            Err(stop) => Err(stop.clone()),
        })
    }

    pub(super) fn store(&mut self, slot: usize, content: Option<Result<Value, Stop>>) {
        while self.slots.len() <= slot {
            self.slots.push(None);
        }
        self.slots[slot] = content;
    }

    /// Follows a path from an entity, or from `self`.
    #[inline]
    pub(super) fn read(&mut self, entity: Option<&Id>, path: &[Name]) -> Result<Found, Stop> {
        let entity = entity.unwrap_or(&self.entity);
        let found = match &mut self.memo {
            None => self.view.read(entity, path)?,
            Some(memo) => memo.read(self.view, entity, path, &mut self.budget)?,
        };
        self.paid(found.value())?;
        Ok(found)
    }

    /// A source field whose name comes from data.
    pub(super) fn field(&mut self, entity: &Id, name: &str) -> Result<Option<Value>, Stop> {
        let found = match &mut self.memo {
            None => self.view.field(entity, name)?,
            Some(memo) => memo.field(self.view, entity, name, &mut self.budget)?,
        };
        self.paid(found.as_ref())?;
        Ok(found)
    }

    #[inline]
    fn paid(&mut self, answer: Option<&Value>) -> Result<(), Stop> {
        self.reads += 1;
        if self.reads == PLAIN_READS {
            self.memo = Some(Box::default());
        }
        self.budget.step(READ_STEPS)?;
        self.budget.scan(answer.map_or(0, owned_bytes))
    }
}
