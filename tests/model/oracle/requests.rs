//! Only real differences are committed, each patch whole or not at all, exactly once.
//!
//! The requests are applied naively, in the order of their receipts. The changelog must hold what that gives, and
//! nothing else but ticks.

use super::changelog::{self, Facts, Transaction};
use super::history::Step;
use super::values::{Object, as_link, difference, link, normal, object, parse};
use super::{Record, Verdict, ensure};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

pub fn check(steps: &[Step], receipts: &[Record], log: &[Transaction]) -> Verdict {
    let mut unanswered = BTreeMap::<&str, Vec<&Step>>::new();
    for step in steps {
        step.request_id().into_iter().for_each(|id| unanswered.entry(id).or_default().push(step));
    }
    let mut first_receipts = BTreeMap::new();
    let mut applier = Applier::default();
    let mut rest = log.iter().filter(|entry| !entry.writes.is_empty() || entry.rules.is_some()).peekable();
    let mut newest = 0;
    for record in receipts {
        let receipt = parse(record.value.as_deref().unwrap_or_default())?;
        let step = unanswered.get_mut(record.key.as_str()).and_then(Vec::pop);
        let step = step.ok_or_else(|| format!("a receipt too many: {receipt}"))?;
        ensure!(receipt["requestId"] == record.key, "a receipt under the wrong key: {record:?}");
        if let Some(first) = first_receipts.insert(&record.key, receipt.clone()) {
            ensure!(first == receipt, "a retry got {receipt}, and not {first}");
            continue;
        }
        let tx = receipt["tx"].as_u64().unwrap_or_default();
        let outcome = applier.take(step, &object(&receipt["ids"]))?;
        ensure!(receipt["status"] == outcome.status(), "{step} should be {}, and got {receipt}", outcome.status());
        match outcome {
            Outcome::Committed(expected) => {
                let entry = rest.next().filter(|entry| entry.tx == tx);
                let entry = entry.ok_or_else(|| format!("the changelog's next change is not that of {receipt}"))?;
                let logged = json!({"writes": entry.writes, "rules": entry.rules, "notes": entry.notes});
                ensure!(logged == expected, "transaction {tx} is {logged}, and should be {expected}");
                newest = tx;
            }
            Outcome::Unchanged => {
                let next = rest.peek().map_or(log.len() as u64 + 1, |entry| entry.tx);
                ensure!((newest..next).contains(&tx), "{receipt} does not name the newest transaction");
            }
            Outcome::Rejected => {}
        }
    }
    unanswered.retain(|_, steps| !steps.is_empty());
    ensure!(unanswered.is_empty(), "no receipt for {:?}", unanswered.keys());
    rest.next().map_or(Ok(()), |entry| Err(format!("nobody asked for transaction {}", entry.tx)))
}

enum Outcome {
    Committed(Value),
    Unchanged,
    Rejected,
}

impl Outcome {
    fn status(&self) -> &'static str {
        match self {
            Self::Committed(_) => "committed",
            Self::Unchanged => "unchanged",
            Self::Rejected => "rejected",
        }
    }
}

#[derive(Default)]
struct Applier {
    facts: Facts,
    allocated: BTreeSet<String>,
    rules: String,
}

impl Applier {
    /// `ids` is what the receipt says was allocated.
    fn take(&mut self, step: &Step, ids: &Object) -> Verdict<Outcome> {
        let Step::Patch { patch, merges, .. } = step else {
            let source = step.rules_source().unwrap_or_default();
            let is_same = std::mem::replace(&mut self.rules, source.clone()) == source;
            let logged = json!({"writes": {}, "rules": source, "notes": {}});
            return Ok(if is_same { Outcome::Unchanged } else { Outcome::Committed(logged) });
        };
        let mut patch = object(&normal(patch.clone()));
        let notes = object(&patch.remove("#_tx").unwrap_or_default());
        let Some(writes) = self.writes(&patch, ids, *merges) else { return Ok(Outcome::Rejected) };
        if writes.is_empty() {
            return Ok(Outcome::Unchanged);
        }
        for id in ids.values() {
            ensure!(self.allocated.insert(id.as_str().unwrap_or_default().into()), "the id {id} was allocated twice");
        }
        changelog::apply(&mut self.facts, &writes);
        Ok(Outcome::Committed(json!({"writes": writes, "rules": null, "notes": notes})))
    }

    /// A patch's differences, or `None` if it must be rejected.
    fn writes(&self, patch: &Object, ids: &Object, merges: bool) -> Option<Object> {
        let resolve = |name: &str| {
            if name.starts_with("#_") {
                patch.contains_key(name).then(|| ids.get(name).and_then(Value::as_str).unwrap_or(name).to_owned())
            } else {
                (name.contains('/') || self.allocated.contains(name)).then(|| name.to_owned())
            }
        };
        let mut writes = Object::new();
        for (name, given) in patch {
            let id = resolve(name).filter(|id| !id.starts_with("tx/") && !id.starts_with("settled/"))?;
            let old = self.facts.get(&id).cloned().unwrap_or_default();
            let mut new = if given.is_null() { Object::new() } else { old.clone() };
            for (field, value) in object(&with_links(given, &resolve)?) {
                if field == "@expect" {
                    let holds = |(field, value): (&String, &Value)| old.get(field).unwrap_or(&Value::Null) == value;
                    object(&value).iter().all(holds).then_some(())?;
                } else {
                    let value = if merges { merged(old.get(&field).unwrap_or(&Value::Null), &value) } else { value };
                    new.insert(field, value);
                }
            }
            new.retain(|_, value| !value.is_null());
            if !old.is_empty() && !new.is_empty() && old.get("@type") != new.get("@type") {
                return None;
            }
            if old.is_empty() && !new.is_empty() && self.allocated.contains(name) {
                return None;
            }
            if new != old {
                writes.insert(id, if new.is_empty() { Value::Null } else { difference(&old, &new).into() });
            }
        }
        Some(writes)
    }
}

fn with_links(value: &Value, resolve: &impl Fn(&str) -> Option<String>) -> Option<Value> {
    match value {
        _ if as_link(value).is_some() => Some(link(&resolve(as_link(value)?)?)),
        Value::Array(elements) => elements.iter().map(|element| with_links(element, resolve)).collect(),
        Value::Object(members) => members.iter().map(|(key, value)| Some((key, with_links(value, resolve)?))).collect(),
        other => Some(other.clone()),
    }
}

/// RFC 7396.
fn merged(old: &Value, patch: &Value) -> Value {
    let Value::Object(members) = patch else { return patch.clone() };
    let mut new = object(old);
    for (key, member) in members {
        match member {
            Value::Null => new.remove(key),
            _ => new.insert(key.clone(), merged(&old[key], member)),
        };
    }
    new.into()
}
