//! Regular expressions, charged by their size with each repeat written out: `a{5000}` is short only as text.

use super::text;
use crate::rules::expr::Frame;
use crate::rules::expr::budget::Budget;
use crate::rules::{Stop, Value};
use regex::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};

const TEXT_BYTES: usize = 16 << 10;
/// What compiling costs: for any pattern, and for each byte of its text or range of characters that it tests.
const STEPS: usize = 10_000;
const RANGE_STEPS: usize = 20;
/// What a compiled pattern holds, likewise.
const BYTES: usize = 8 << 10;
const RANGE_BYTES: usize = 80;

pub struct Pattern {
    regex: Regex,
    /// How many characters it tests, all of which a search may try at each byte of its text.
    width: usize,
    /// How many ranges those tests have together. `\w` has hundreds.
    ranges: usize,
}

/// Adds up what `weight` gives for each class, and one for each other character.
fn size(tree: &Hir, weight: fn(&Class) -> usize) -> usize {
    match tree.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(class) => weight(class),
        HirKind::Repetition(repeat) => {
            size(&repeat.sub, weight).saturating_mul(repeat.max.unwrap_or(repeat.min).max(1) as usize)
        }
        kind => kind.subs().iter().map(|part| size(part, weight)).fold(0, usize::saturating_add).max(1),
    }
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self, Stop> {
        if pattern.len() > TEXT_BYTES {
            return Err(Stop::invalid(format!("a regular expression is at most {TEXT_BYTES} bytes")));
        }
        let refuse = |error: &dyn std::error::Error| {
            // The lines before the last draw the pattern.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Stop::invalid(format!("{} is not a regular expression: {cause}", Value::from(pattern).quoted()))
        };
        let tree = regex_syntax::parse(pattern).map_err(|error| refuse(&error))?;
        let ranges = size(&tree, |class| if let Class::Unicode(class) = class { class.ranges().len() } else { 1 });
        Ok(Self { regex: Regex::new(pattern).map_err(|error| refuse(&error))?, width: size(&tree, |_| 1), ranges })
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.ranges.saturating_mul(RANGE_BYTES).saturating_add(BYTES)
    }

    pub fn matches(&self, whole: &Value, budget: &mut Budget) -> Result<bool, Stop> {
        let whole = text(whole)?;
        budget.scan(whole.len().saturating_mul(4 + self.width / 2))?;
        Ok(self.regex.is_match(whole))
    }
}

pub fn matches_computed(whole: &Value, pattern: &Value, frame: &mut Frame) -> Result<bool, Stop> {
    let pattern = text(pattern)?;
    let compiled = match frame.pattern.take().filter(|last| last.regex.as_str() == pattern) {
        Some(last) => last,
        None => {
            let compiled = Pattern::new(pattern);
            // One that is refused may have been built up to the library's own limit first.
            let ranges = compiled.as_ref().map_or(TEXT_BYTES, |compiled| compiled.ranges.saturating_add(pattern.len()));
            frame.budget.step(ranges.saturating_mul(RANGE_STEPS).saturating_add(STEPS))?;
            Box::new(compiled?)
        }
    };
    frame.pattern.insert(compiled).matches(whole, &mut frame.budget)
}
