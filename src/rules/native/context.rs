//! What native code reads through.

use super::Reads;
use crate::model::{Id, Name};
use crate::rules::expr::{base_of, context_node, sought_keys};
use crate::rules::kinds::Set;
use crate::rules::{Found, Stop, Value, View};
use jiff::Timestamp;
use rust_decimal::Decimal;
use smallvec::SmallVec;
use std::panic::{self, AssertUnwindSafe};

/// The facts, derived values and clock as of one transaction. Each read becomes a dependency of the evaluation.
///
/// Pass its errors on with `?`. If a rule that it read has failed, the evaluation fails whatever the code returns.
pub struct Context<'a> {
    name: &'static str,
    reads: &'a Reads,
    view: &'a mut dyn View,
    /// The first stop that nothing may absorb.
    stopped: Option<Stop>,
    /// Whether the engine is running, so that a panic is not the native code's.
    is_reading: bool,
}

impl<'a> Context<'a> {
    /// Runs the native code called `name`, and makes its panic its error.
    pub(super) fn run(
        name: &'static str,
        reads: &'a Reads,
        view: &'a mut dyn View,
        code: impl FnOnce(&mut Self) -> Result<Value, Stop>,
    ) -> Result<Value, Stop> {
        let mut context = Self { name, reads, view, stopped: None, is_reading: false };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| code(&mut context)));
        match (outcome, context.stopped) {
            (Err(payload), _) if context.is_reading => panic::resume_unwind(payload),
            (_, Some(stop)) => Err(stop),
            // The engine would start it again for ever.
            (Ok(Err(Stop::Suspended)), None) => Err(Stop::invalid(format!("`{name}` cannot suspend itself"))),
            (Ok(result), None) => result,
            (Err(payload), None) => {
                let formatted = payload.downcast_ref::<String>().map(String::as_str);
                let reason = formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no reason was given");
                Err(Stop::invalid(format!("`{name}` panicked: {reason}")))
            }
        }
    }

    fn read<T>(&mut self, read: impl FnOnce(&mut dyn View) -> Result<T, Stop>) -> Result<T, Stop> {
        if let Some(stop) = &self.stopped {
            return Err(stop.clone());
        }
        self.is_reading = true;
        let result = read(self.view);
        self.is_reading = false;
        if let Err(stop @ (Stop::Exhausted(_) | Stop::Failed(_) | Stop::Suspended)) = &result {
            self.stopped = Some(stop.clone());
        }
        result
    }

    fn check_declared(&self, is_declared: bool, call: impl FnOnce() -> String) -> Result<(), Stop> {
        let undeclared = || Stop::invalid(format!("`{}` does not declare `{}` among its reads", self.name, call()));
        is_declared.then_some(()).ok_or_else(undeclared)
    }

    /// The value at a path such as `category.offer.percent`, through fields, rules and links, or `None` if it is absent.
    pub fn get(&mut self, entity: &Id, path: &'static str) -> Result<Option<Value>, Stop> {
        let names: SmallVec<[Name; 4]> = path.split('.').map(Name::new).collect();
        match self.read(|view| view.read(entity, &names))? {
            Found::Value(value) => Ok(Some(value)),
            Found::Absent { .. } | Found::Stopped { value: Value::Null, .. } => Ok(None),
            Found::Stopped { value, .. } => {
                Err(Stop::invalid(format!("`{path}` of {entity} leads through {}, which has no fields", value.kind())))
            }
        }
    }

    /// As [`Self::get`], but an absent value is an error.
    pub fn require(&mut self, entity: &Id, path: &'static str) -> Result<Value, Stop> {
        self.get(entity, path)?.ok_or_else(|| Stop::Absent(format!("{entity} has no `{path}`").into()))
    }

    /// As [`Self::require`], for a number.
    pub fn number(&mut self, entity: &Id, path: &'static str) -> Result<Decimal, Stop> {
        match self.require(entity, path)? {
            Value::Number(number) => Ok(number),
            other => Err(Stop::invalid(format!("`{path}` of {entity} is {}, not a number", other.kind()))),
        }
    }

    /// As [`Self::require`], for text.
    pub fn text(&mut self, entity: &Id, path: &'static str) -> Result<String, Stop> {
        match self.require(entity, path)? {
            Value::Text(text) => Ok(text.into()),
            other => Err(Stop::invalid(format!("`{path}` of {entity} is {}, not text", other.kind()))),
        }
    }

    /// All of an entity's source fields, as a map. Use it where a field's name comes from data.
    pub fn fields(&mut self, entity: &Id) -> Result<Value, Stop> {
        self.read(|view| view.fields(entity))
    }

    pub fn exists(&mut self, entity: &Id) -> Result<bool, Stop> {
        self.read(|view| view.exists(entity))
    }

    /// The entities of a type whose `path` equals or lists `value`, by id. Declare it with [`Reads::find`].
    pub fn find(&mut self, entity_type: &str, path: &str, value: &Value) -> Result<Vec<Id>, Stop> {
        let set = Set::Find { entity_type: entity_type.to_owned(), path: path.to_owned() };
        self.check_declared(self.reads.sets.contains(&set), || format!("find({entity_type:?}, {path:?})"))?;
        let mut found = Vec::new();
        for key in sought_keys(value)? {
            found.extend(self.read(|view| view.lookup(set.node(), &key))?);
        }
        found.sort_unstable();
        found.dedup();
        Ok(found)
    }

    /// The entities in a context, by id. Declare it with [`Reads::members`].
    pub fn members(&mut self, context: &str) -> Result<Vec<Id>, Stop> {
        let set = Set::Members(Some(base_of(context).to_owned()));
        self.check_declared(self.reads.sets.contains(&set), || format!("members({:?})", base_of(context)))?;
        self.read(|view| view.lookup(set.node(), context))
    }

    /// Whether an entity is in a context. Declare it with [`Reads::in_context`].
    pub fn in_context(&mut self, entity: &Id, context: &str) -> Result<bool, Stop> {
        self.check_declared(self.reads.contexts.contains(base_of(context)), || {
            format!("in_context({:?})", base_of(context))
        })?;
        let sources = [Name::new("@contexts"), context_node(base_of(context))];
        let mut is_in = false;
        for source in sources {
            let found = self.read(|view| view.read(entity, &[source]))?;
            is_in |= matches!(found, Found::Value(Value::List(names)) if names.contains(&context.into()));
        }
        Ok(is_in)
    }

    /// Whether the clock has come to `instant`. If not, the rule is evaluated again when it does.
    pub fn reached(&mut self, instant: Timestamp) -> bool {
        self.recalculate_at(instant);
        self.view.clock() >= instant
    }

    /// Reads the clock. `answer` turns it into a result and the later instant at which that may change, when the rule
    /// is evaluated again.
    pub fn with_clock<T>(&mut self, answer: impl FnOnce(Timestamp) -> Result<(T, Timestamp), Stop>) -> Result<T, Stop> {
        let now = self.view.clock();
        let (result, until) = answer(now)?;
        if until <= now {
            return Err(Stop::invalid(format!("`{}` read the clock, and named no later instant", self.name)));
        }
        self.recalculate_at(until);
        Ok(result)
    }

    /// Evaluates the rule again when the clock reaches `instant`. An instant that has passed is ignored.
    pub fn recalculate_at(&mut self, instant: Timestamp) {
        self.view.recalculate_at(instant);
    }
}
