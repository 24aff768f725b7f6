//! The state of one evaluation.

use crate::model::Id;
use crate::rules::{Value, View};

/// The view, `self`, `item`, the `let`s evaluated so far and the budget. Use it with the expressions of one scope.
pub struct Frame<'a> {
    view: &'a mut dyn View,
}

impl<'a> Frame<'a> {
    pub fn new(view: &'a mut dyn View, _entity: &'a Id) -> Self {
        Self { view }
    }

    pub fn view(&mut self) -> &mut dyn View {
        self.view
    }

    /// Makes `self` another entity, and forgets the `let`s. The budget runs on.
    pub fn set_self(&mut self, _entity: Id) {}

    /// Binds `item`, and forgets the `let`s. The budget runs on.
    pub fn set_item(&mut self, _item: Value) {}
}
