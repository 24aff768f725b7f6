//! Compiling selects. A run of them, such as `self.category.?name`, becomes one [`Path`] and so one read.

use super::code::{Code, Known, Node};
use super::compile::{Compiled, Compiler, DEPTH, binary, type_named};
use super::path::{self, Path};
use super::{Place, Selection};
use crate::rules::Value;
use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, operators as spelling};

/// A value, and the names selected from it one after another.
#[derive(Clone)]
pub struct Chain {
    pub root: Node,
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub struct Step {
    name: String,
    optional: bool,
    place: Place,
}

/// The operand, the name and whether it is optional, of `a.b`, `a.?b`, `a['b']` or `a[?'b']`.
fn last_step(tree: &IdedExpr) -> Option<(&IdedExpr, &str, bool)> {
    match &tree.expr {
        Expr::Select(select) => Some((&select.operand, &select.field, false)),
        Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
            (
                operator @ (spelling::INDEX | spelling::OPT_INDEX | spelling::OPT_SELECT),
                [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(name)), .. }],
            ) => Some((operand, name.inner(), operator != spelling::INDEX)),
            _ => None,
        },
        _ => None,
    }
}

/// The dotted name that a tree spells, such as `google.protobuf.Timestamp`.
fn dotted(tree: &IdedExpr) -> Option<String> {
    match &tree.expr {
        Expr::Ident(name) => Some(name.clone()),
        Expr::Select(select) => Some(format!("{}.{}", dotted(&select.operand)?, select.field)),
        _ => None,
    }
}

pub fn is_select(tree: &IdedExpr) -> bool {
    last_step(tree).is_some()
}

impl Compiler<'_> {
    pub fn select(&mut self, tree: &IdedExpr) -> Compiled {
        let chain = self.chain(tree)?;
        Ok(self.follow(chain, false))
    }

    pub fn has(&mut self, tree: &IdedExpr) -> Compiled {
        if !is_select(tree) {
            return Err(self.source.error(tree, "has takes a field, as in has(self.price)"));
        }
        let chain = self.chain(tree)?;
        Ok(self.follow(chain, true))
    }

    /// Takes the selects off the end of any tree. If they start at a variable, they continue its chain.
    pub fn chain(&mut self, tree: &IdedExpr) -> Compiled<Chain> {
        if let Some(kind) = dotted(tree).filter(|name| name.contains('.')).and_then(|name| type_named(&name)) {
            return Ok(Chain { root: Node::constant(Value::Type(kind)), steps: Vec::new() });
        }
        let Some((operand, name, optional)) = last_step(tree) else {
            return match &tree.expr {
                Expr::Ident(name) => Ok(self.variable(tree, name)?.chain),
                _ => Ok(Chain { root: self.apart(tree)?, steps: Vec::new() }),
            };
        };
        let mut chain = self.chain(operand)?;
        chain.steps.push(Step { name: name.into(), optional, place: self.source.place(tree) });
        if chain.steps.len() > DEPTH { Err(self.too_deep(tree)) } else { Ok(chain) }
    }

    /// The code of a chain: its value, or with `test`, whether its last name is there.
    pub fn follow(&mut self, Chain { root, steps }: Chain, test: bool) -> Node {
        self.parts.add(&root);
        self.parts.steps += steps.len();
        let Some(last) = steps.len().checked_sub(1) else { return root };
        let names: Vec<_> = steps.iter().map(|step| (step.name.clone(), step.place)).collect();
        self.note_selections(&root.known, &names);
        let optional_from = steps.iter().position(|step| step.optional);
        let lenient_from = optional_from.unwrap_or(if test { last } else { steps.len() });
        let path = Path::new(root.code, steps.iter().map(|step| step.name.as_str()), lenient_from);
        Node::from(if test {
            Code::of_test(move |frame| Ok(path.walk(frame, &mut false)?.is_some()))
        } else if optional_from.is_some() {
            Code::of_maybe(move |frame| path.walk(frame, &mut false))
        } else {
            Code::of_value(move |frame| {
                let mut optional = false;
                match path.walk(frame, &mut optional)? {
                    Some(value) if !optional => Ok(value),
                    found => Ok(found.into()),
                }
            })
        })
    }

    pub fn note_selections(&mut self, root: &Known, names: &[(String, Place)]) {
        let mut entity_type = if let Known::Entity(kind) = root { Some(kind.clone()) } else { None };
        for first in 0..names.len() {
            let selection = Selection { entity_type: entity_type.take(), path: names[first..].to_vec() };
            self.hold(selection.bytes());
            self.facts.selections.insert(selection);
        }
    }

    /// `of[key]` or `of[?key]`, where the key is not literal text.
    pub fn index(&mut self, of: &IdedExpr, key: &IdedExpr, optional: bool) -> Compiled {
        let (of, key) = (self.node(of)?, self.code(key)?);
        Ok(if optional {
            Code::Maybe(binary(of.code, key, path::index_if_there)).into()
        } else {
            Node::new(Code::Value(binary(of.code, key, path::index)), of.known.element())
        })
    }
}
