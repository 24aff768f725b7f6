//! `assess`: checks that give findings, and a status that is the worst of them.

use super::{check_size, holds, mismatch, or_null};
use crate::model::json;
use crate::rules::draft::{Draft, Lets};
use crate::rules::error::Mistake;
use crate::rules::expr::{Expression, Frame};
use crate::rules::file::{self, Severity};
use crate::rules::{Stop, Value};

pub struct Assess(Vec<Check>);

struct Check {
    name: String,
    when: Option<Expression>,
    require: Expression,
    severity: Severity,
    message: Option<Expression>,
    /// For a check with no message, or whose message reads the very field that is absent.
    default_message: String,
}

impl Assess {
    pub fn compile(draft: &mut Draft, lets: &Lets, checks: &[file::Check]) -> Result<Self, Mistake> {
        draft.sign(&["assess"]);
        let compile = |check: &file::Check| {
            draft.sign(&["check", &check.name.value, check.severity.as_str()]);
            Ok(Check {
                name: check.name.value.clone(),
                when: draft.optional(lets, "when", check.when.as_ref())?,
                require: draft.expression(lets, "require", &check.require)?,
                severity: check.severity,
                message: draft.optional(lets, "message", check.message.as_ref())?,
                default_message: format!("requires {}", check.require.value.trim()),
            })
        };
        checks.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub fn write(&self, frame: &mut Frame, out: &mut String) -> Result<(), Stop> {
        let mut worst = None;
        out.push_str(r#"{"findings":["#);
        for check in &self.0 {
            if holds(check.when.as_ref(), "when", frame)? && !check.passes(frame)? {
                worst = worst.max(Some(check.severity));
                check.write_finding(frame, out)?;
            }
        }
        out.push_str(r#"],"status":"#);
        json::write_text(out, worst.map_or("ok", Severity::as_str));
        out.push('}');
        Ok(())
    }
}

impl Check {
    fn passes(&self, frame: &mut Frame) -> Result<bool, Stop> {
        match holds(Some(&self.require), "require", frame) {
            Err(Stop::Absent(_)) => Ok(false),
            other => other,
        }
    }

    fn write_finding(&self, frame: &mut Frame, out: &mut String) -> Result<(), Stop> {
        json::separate(out);
        out.push_str(r#"{"check":"#);
        json::write_text(out, &self.name);
        out.push_str(r#","message":"#);
        match self.message.as_ref().map(|message| or_null(message, frame)).transpose()? {
            None | Some(Value::Null) => json::write_text(out, &self.default_message),
            Some(value) => json::write_text(out, &value.to_text().ok_or_else(|| mismatch("message", "text", &value))?),
        }
        out.push_str(r#","severity":"#);
        json::write_text(out, self.severity.as_str());
        out.push('}');
        check_size(out)
    }
}
