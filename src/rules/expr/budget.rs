//! The limits on one evaluation.
//!
//! Only the rule's own work counts, never that of the rules it reads, so whether it runs out does not depend on what
//! was evaluated before. An expression's size bounds its straight-line work, so steps are charged in lumps: once for
//! the expression, once for each turn of a loop, and by the functions whose work grows with their arguments.

use crate::rules::{Stop, Value};
use std::sync::Arc;

const STEPS: usize = 10_000_000;
const BUILT_BYTES: usize = 64 << 20;
/// The room that a value takes in a list. Handling this many bytes is one step.
pub const VALUE_BYTES: usize = 32;
/// Text up to this long needs no room beyond its value's.
const INLINE_BYTES: usize = 24;

#[derive(Clone, Copy)]
pub struct Budget {
    steps: usize,
    bytes: usize,
}

impl Budget {
    pub const EVALUATION: Self = Self { steps: STEPS, bytes: BUILT_BYTES };
    /// For all the constants of one expression. What does not fit is left to be evaluated each time.
    pub const FOLDING: Self = Self { steps: 200_000, bytes: 4 << 20 };

    #[inline]
    pub fn step(&mut self, steps: usize) -> Result<(), Stop> {
        self.steps = self.steps.checked_sub(steps).ok_or_else(out_of_steps)?;
        Ok(())
    }

    /// Charges for a pass over this many bytes.
    #[inline]
    pub fn scan(&mut self, bytes: usize) -> Result<(), Stop> {
        self.step(bytes / VALUE_BYTES)
    }

    /// Copies a value. Text is charged by its length, which also pays for one pass over it by whatever takes it.
    #[inline]
    pub fn copy(&mut self, value: &Value) -> Result<Value, Stop> {
        if let Value::Text(text) = value {
            self.scan(text.len())?;
        }
        Ok(value.clone())
    }

    /// How many bytes may yet be built.
    pub fn room(&self) -> usize {
        self.bytes
    }

    /// Fails unless this many bytes may yet be built. For results that can be far larger than their arguments.
    pub fn afford(&self, bytes: usize) -> Result<(), Stop> {
        if bytes <= self.bytes { Ok(()) } else { Err(out_of_room()) }
    }

    #[inline]
    pub fn build(&mut self, bytes: usize) -> Result<(), Stop> {
        self.bytes = self.bytes.checked_sub(bytes).ok_or_else(out_of_room)?;
        Ok(())
    }

    /// Charges for a value that goes into a list or map.
    pub fn keep(&mut self, value: Value) -> Result<Value, Stop> {
        self.build(VALUE_BYTES + owned_bytes(&value))?;
        Ok(value)
    }
}

/// The memory that only this value holds. Shared parts were paid for when they were made.
#[inline]
pub fn owned_bytes(value: &Value) -> usize {
    let spilled = |bytes| if bytes > INLINE_BYTES { bytes } else { 0 };
    match value {
        Value::Text(text) => spilled(text.len()),
        Value::Entity(id) => spilled(id.as_str().len()),
        Value::List(_) | Value::Map(_) | Value::Optional(_) => nested_bytes(value),
        _ => 0,
    }
}

fn nested_bytes(value: &Value) -> usize {
    let room = |part| VALUE_BYTES + owned_bytes(part);
    match value {
        Value::List(list) if Arc::strong_count(list) == 1 => list.iter().map(room).sum(),
        Value::Map(map) if Arc::strong_count(&map.0) == 1 => map.0.iter().map(|(k, v)| room(k) + room(v)).sum(),
        Value::Optional(Some(inner)) if Arc::strong_count(inner) == 1 => room(inner),
        _ => 0,
    }
}

#[cold]
fn out_of_steps() -> Stop {
    Stop::Exhausted(format!("the evaluation went past its budget of {STEPS} steps").into())
}

#[cold]
fn out_of_room() -> Stop {
    Stop::Exhausted(format!("the evaluation went past its budget of {} MiB of values", BUILT_BYTES >> 20).into())
}
