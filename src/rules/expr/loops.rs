//! The macros that bind variables: the loops over lists and maps, `cel.bind`, `optMap` and `optFlatMap`.

use super::code::{Code, Known, Node};
use super::compile::{Compiled, Compiler};
use super::library::{self, lists};
use super::{Frame, operators};
use crate::rules::{Map, Stop, Value};
use cel::IdedExpr;
use cel::common::ast::Expr;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub enum Macro {
    All,
    Exists,
    ExistsOne,
    Filter,
    List,
    Map,
    MapEntry,
    SortBy,
    GroupBy,
    OptMap,
    OptFlatMap,
}

/// Each macro's name, and the lists of arguments that it takes: variables, then perhaps a `condition`, then a body.
pub const MACROS: &[(&str, Macro, &[&str])] = &[
    ("all", Macro::All, &["x, test", "i, x, test"]),
    ("exists", Macro::Exists, &["x, test", "i, x, test"]),
    ("exists_one", Macro::ExistsOne, &["x, test", "i, x, test"]),
    ("existsOne", Macro::ExistsOne, &["x, test", "i, x, test"]),
    ("filter", Macro::Filter, &["x, test"]),
    ("map", Macro::List, &["x, value", "x, condition, value"]),
    ("transformList", Macro::List, &["i, x, value", "i, x, condition, value"]),
    ("transformMap", Macro::Map, &["i, x, value", "i, x, condition, value"]),
    ("transformMapEntry", Macro::MapEntry, &["i, x, map", "i, x, condition, map"]),
    ("sortBy", Macro::SortBy, &["x, key"]),
    ("groupBy", Macro::GroupBy, &["x, key"]),
    ("optMap", Macro::OptMap, &["x, value"]),
    ("optFlatMap", Macro::OptFlatMap, &["x, optional"]),
];

impl Compiler<'_> {
    /// Compiles `range.name(arguments)`, where `form` is the macro's list of that many arguments.
    pub fn expand(&mut self, kind: Macro, form: &str, range: &IdedExpr, arguments: &[IdedExpr]) -> Compiled {
        let range = self.node(range)?;
        let (names, bodies) = arguments.split_at(if form.starts_with("i,") { 2 } else { 1 });
        let (outer, slot) = (self.locals.len(), self.slots);
        for (at, tree) in names.iter().enumerate() {
            let name = self.new_name(tree, outer)?;
            let known = if at + 1 == names.len() { range.known.element() } else { Known::Nothing };
            let slot = self.slot();
            let load = move |frame: &mut Frame| frame.load(slot).unwrap_or(Ok(Value::Null));
            self.locals.push((name, Node::new(Code::Variable(Arc::new(load)), known).into()));
        }
        let condition = bodies.get(1).map(|_| self.node(&bodies[0])).transpose()?;
        let body = self.node(&bodies[bodies.len() - 1])?;
        self.locals.truncate(outer);

        let known = match kind {
            Macro::Filter | Macro::SortBy => range.known.element().listed(),
            Macro::List => body.known.listed(),
            _ => Known::Nothing,
        };
        let steps = 1 + body.steps + condition.as_ref().map_or(0, |condition| condition.steps);
        let condition = condition.map(|condition| condition.code);
        let it = Loop { range: range.code, slot, pair: names.len() == 2, condition, body: body.code, steps };
        let code = match kind {
            Macro::All => Code::of_test(move |frame| it.vote(frame, false)),
            Macro::Exists => Code::of_test(move |frame| it.vote(frame, true)),
            Macro::ExistsOne => Code::of_test(move |frame| it.exists_one(frame)),
            Macro::Filter => Code::of_value(move |frame| it.filter(frame)),
            Macro::List => Code::of_value(move |frame| it.list(frame)),
            Macro::Map => Code::of_value(move |frame| Map::new(it.pairs(frame)?).map(Value::Map)),
            Macro::MapEntry => Code::of_value(move |frame| it.map_entries(frame)),
            Macro::SortBy => Code::of_value(move |frame| lists::sort_by(it.pairs(frame)?, frame)),
            Macro::GroupBy => Code::of_value(move |frame| lists::group_by(it.pairs(frame)?, frame)),
            Macro::OptMap => Code::of_maybe(move |frame| it.within(frame, |body, frame| body.value(frame).map(Some))),
            Macro::OptFlatMap => Code::of_maybe(move |frame| it.within(frame, Code::maybe)),
        };
        Ok(Node::new(code, known))
    }

    /// `cel.bind(name, value, body)`.
    pub fn bind_in(&mut self, name: &IdedExpr, value: &IdedExpr, body: &IdedExpr) -> Compiled {
        let (name, first) = (self.new_name(name, self.locals.len())?, self.slots);
        let variable = self.bind(value)?;
        let slots = first..self.slots;
        self.locals.push((name, variable));
        let Node { code, known, .. } = self.node(body)?;
        self.locals.pop();
        let code = Code::of_value(move |frame| {
            // In a loop, they hold what the last turn remembered.
            slots.clone().for_each(|slot| frame.store(slot, None));
            code.value(frame)
        });
        Ok(Node::new(code, known))
    }

    /// The name of a new variable, which must differ from those of the locals from `siblings` on.
    fn new_name(&self, tree: &IdedExpr, siblings: usize) -> Compiled<String> {
        match &tree.expr {
            Expr::Ident(name) if self.locals[siblings..].iter().all(|local| local.0 != *name) => Ok(name.clone()),
            _ => Err(self.source.error(tree, "expected a name for a new variable")),
        }
    }
}

struct Loop {
    range: Code,
    /// Of the first variable. The second has the next.
    slot: usize,
    /// With two variables, they are an index or key and a value. One alone is a list's element or a map's key.
    pair: bool,
    condition: Option<Code>,
    body: Code,
    /// What one turn costs.
    steps: usize,
}

impl Loop {
    /// Binds the variables for each turn that meets the condition, and visits it with the first one's value.
    fn run(
        &self,
        frame: &mut Frame,
        mut visit: impl FnMut(&mut Frame, &Value) -> Result<ControlFlow<()>, Stop>,
    ) -> Result<ControlFlow<()>, Stop> {
        let range = self.range.value(frame)?;
        let mut index = Value::Null;
        for at in 0_usize.. {
            let turn = match &range {
                Value::List(list) if self.pair => {
                    index = Value::Number(at.into());
                    list.get(at).map(|element| (&index, element))
                }
                Value::List(list) => list.get(at).map(|element| (element, &index)),
                Value::Map(map) => map.0.get(at).map(|(key, value)| (key, value)),
                other => return Err(library::expected("a list or a map", other)),
            };
            let Some((first, second)) = turn else { break };
            if self.enter(frame, first, second)? && visit(frame, first)?.is_break() {
                return Ok(Break(()));
            }
        }
        Ok(Continue(()))
    }

    fn enter(&self, frame: &mut Frame, first: &Value, second: &Value) -> Result<bool, Stop> {
        frame.budget.step(self.steps)?;
        for (slot, value) in (self.slot..).zip([first, second]).take(1 + usize::from(self.pair)) {
            let value = frame.budget.copy(value)?;
            frame.store(slot, Some(Ok(value)));
        }
        self.condition.as_ref().map_or(Ok(true), |condition| condition.test(frame))
    }

    fn each(
        &self,
        frame: &mut Frame,
        mut visit: impl FnMut(&mut Frame, &Value) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        self.run(frame, |frame, first| visit(frame, first).map(Continue)).map(drop)
    }

    /// `exists` when `decisive` is true, and `all` when it is false. That value outvotes any turn's mistake.
    fn vote(&self, frame: &mut Frame, decisive: bool) -> Result<bool, Stop> {
        let mut mistake = None;
        let outcome = self.run(frame, |frame, _| match self.body.test(frame) {
            Ok(flag) => Ok(if flag == decisive { Break(()) } else { Continue(()) }),
            Err(stop) if operators::may_be_outvoted(&stop) => {
                mistake.get_or_insert(stop);
                Ok(Continue(()))
            }
            Err(stop) => Err(stop),
        })?;
        if outcome.is_break() { Ok(decisive) } else { mistake.map_or(Ok(!decisive), Err) }
    }

    fn exists_one(&self, frame: &mut Frame) -> Result<bool, Stop> {
        let mut count = 0;
        self.each(frame, |frame, _| self.body.test(frame).map(|flag| count += usize::from(flag)))?;
        Ok(count == 1)
    }

    fn filter(&self, frame: &mut Frame) -> Result<Value, Stop> {
        let mut kept = Vec::new();
        self.each(frame, |frame, first| {
            if self.body.test(frame)? {
                kept.push(frame.budget.keep(first.clone())?);
            }
            Ok(())
        })?;
        Ok(kept.into())
    }

    fn list(&self, frame: &mut Frame) -> Result<Value, Stop> {
        let mut values = Vec::new();
        self.each(frame, |frame, _| self.kept_body(frame).map(|value| values.push(value)))?;
        Ok(values.into())
    }

    /// Each turn's first variable, with what the body gave.
    fn pairs(&self, frame: &mut Frame) -> Result<Vec<(Value, Value)>, Stop> {
        let mut pairs = Vec::new();
        self.each(frame, |frame, first| {
            pairs.push((frame.budget.keep(first.clone())?, self.kept_body(frame)?));
            Ok(())
        })?;
        Ok(pairs)
    }

    fn map_entries(&self, frame: &mut Frame) -> Result<Value, Stop> {
        let mut entries = Vec::new();
        self.each(frame, |frame, _| {
            for (key, value) in library::map(&self.body.value(frame)?)?.entries() {
                entries.push((frame.budget.keep(key.clone())?, frame.budget.keep(value.clone())?));
            }
            Ok(())
        })?;
        Map::new(entries).map(Value::Map)
    }

    fn kept_body(&self, frame: &mut Frame) -> Result<Value, Stop> {
        let value = self.body.value(frame)?;
        frame.budget.keep(value)
    }

    /// Runs the body on what an optional holds.
    fn within(
        &self,
        frame: &mut Frame,
        run: impl Fn(&Code, &mut Frame) -> Result<Option<Value>, Stop>,
    ) -> Result<Option<Value>, Stop> {
        let Some(value) = self.range.maybe(frame)? else { return Ok(None) };
        frame.store(self.slot, Some(Ok(value)));
        run(&self.body, frame)
    }
}
