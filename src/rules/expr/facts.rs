//! What an expression may read, known without running it: the edges of the rule graph.

use std::collections::BTreeSet;

/// Where something is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The `let` whose text it is in, by position in the scope; `None` for the expression being compiled.
    pub binding: Option<usize>,
    /// In bytes from the start of that text.
    pub offset: usize,
}

/// Everything that an expression may use, itself or through a `let`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    pub selections: BTreeSet<Selection>,
    pub finds: BTreeSet<Find>,
    /// The base name of each context given to `members`, or `None` where it is computed.
    pub members: BTreeSet<(Option<String>, Place)>,
    /// The same for `inContext`.
    pub in_context: BTreeSet<(Option<String>, Place)>,
    /// The native functions that it calls.
    pub functions: BTreeSet<String>,
    /// The `let`s that it uses, by position in the scope.
    pub lets: BTreeSet<usize>,
    /// A use of `item`.
    pub item: Option<Place>,
}

/// A name that may be selected on an entity. Any step may be a link, so `self.a.b` gives both `a.b` on the type of
/// `self`, and `b` on an unknown type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selection {
    /// `None` if it may be of any type, or no entity at all.
    pub entity_type: Option<String>,
    /// The name, then those that follow it. Never empty.
    pub path: Vec<(String, Place)>,
}

/// A call of `find`, which needs the index [`super::find_node`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Find {
    pub entity_type: String,
    /// Names with dots between them, none empty.
    pub path: String,
    pub place: Place,
}

impl Selection {
    /// Roughly the memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        self.path.iter().map(|step| size_of_val(step) + step.0.len()).sum()
    }
}

impl Facts {
    /// Roughly the memory that a copy takes.
    pub(super) fn bytes(&self) -> usize {
        let contexts =
            self.members.iter().chain(&self.in_context).map(|(base, _)| base.as_ref().map_or(0, String::len));
        let sets = self.finds.iter().map(|find| find.entity_type.len() + find.path.len()).chain(contexts);
        let selections = self.selections.iter().map(Selection::bytes);
        sets.chain(selections).map(|bytes| size_of::<Find>() + bytes).sum::<usize>()
            + self.lets.len() * size_of::<Place>()
    }

    /// Adds what another expression uses.
    pub fn extend(&mut self, other: &Self) {
        self.selections.extend(other.selections.iter().cloned());
        self.finds.extend(other.finds.iter().cloned());
        self.members.extend(other.members.iter().cloned());
        self.in_context.extend(other.in_context.iter().cloned());
        self.functions.extend(other.functions.iter().cloned());
        self.lets.extend(&other.lets);
        self.item = self.item.or(other.item);
    }
}
