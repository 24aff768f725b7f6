//! Expressions, run against a small view that logs what is asked of it.

mod compiling;
mod library;
mod limits;
mod reading;

use super::*;
use crate::model::{Id, Name};
use crate::rules::{Failure, Found, Map, Stop, Total, Value, View};
use jiff::Timestamp;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Each entity is a map, which also holds its rules' values. The value `"FAILED"` is a rule that failed.
#[derive(Default)]
struct Fake {
    entities: BTreeMap<Id, Map>,
    /// Index, key and member.
    sets: Vec<(Name, String, Id)>,
    clock: Timestamp,
    log: Vec<String>,
}

fn id(text: &str) -> Id {
    Id::parse(text).unwrap()
}

fn from_json(json: &str) -> Value {
    Value::from_json(&serde_json::from_str::<serde_json::Value>(json).unwrap().to_string()).unwrap()
}

fn shop() -> Fake {
    let entities = [
        (
            "product/p1",
            r##"{"price": 19.90, "currency": "USD", "category": {"#link": "category/shoes"}, "size": {"width": 3},
                "tags": ["b", "a"], "rows": [{"n": null, "to": {"#link": "rate/USD"}}], "broken": "FAILED",
                "@contexts": ["outlet", "risky"], "context:sale": ["sale:dk"], "context:risky": "FAILED"}"##,
        ),
        ("product/p2", r#"{"price": 5}"#),
        ("category/shoes", r##"{"name": "Shoes", "offer": {"percent": 10}, "up": [{"#link": "category/wear"}]}"##),
        ("category/wear", r##"{"up": [{"#link": "category/all"}, {"#link": "category/shoes"}]}"##),
        ("rate/USD", r#"{"value": 0.92}"#),
    ];
    let entity = |(name, json)| (id(name), super::library::map(&from_json(json)).unwrap().clone());
    Fake { entities: entities.map(entity).into(), ..Fake::default() }
}

impl Fake {
    /// The result as JSON, or the kind of stop and its message. `self` is `product/p1`.
    fn run_with(&mut self, lets: &[(&str, &str)], text: &str) -> String {
        let contexts = ["sale".to_owned(), "risky".to_owned()];
        let scope = Scope::new(Setting { contexts: &contexts, ..Setting::default() }, lets).unwrap();
        let expression = scope.compile(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        self.log.clear();
        printed(expression.evaluate(&mut Frame::new(self, &id("product/p1"))))
    }

    fn run(&mut self, text: &str) -> String {
        self.run_with(&[], text)
    }

    fn whole(&self, entity: &Id) -> Map {
        self.entities.get(entity).cloned().unwrap_or_default()
    }
}

fn printed(result: Result<Value, Stop>) -> String {
    let mut out = String::new();
    match result.and_then(|value| value.write_json(&mut out)) {
        Ok(()) => out,
        Err(Stop::Absent(message)) => format!("absent: {message}"),
        Err(Stop::Invalid(message)) => format!("invalid: {message}"),
        Err(Stop::Exhausted(message)) => format!("exhausted: {message}"),
        Err(Stop::Failed(_)) => "failed".into(),
        Err(Stop::Suspended) => "suspended".into(),
    }
}

/// Checks lines of `expression => result` in the shop, and reports all that differ.
#[track_caller]
fn check(table: &str) {
    let cases =
        table.lines().filter(|line| !line.trim().is_empty()).map(|line| line.trim().split_once(" => ").unwrap());
    let results = cases.map(|(text, expected)| (text, expected, shop().run(text)));
    let wrong = results.filter(|(_, expected, result)| result != expected);
    let wrong: Vec<_> = wrong.map(|(text, expected, result)| format!("{text} gave {result}, not {expected}")).collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

impl View for Fake {
    fn read(&mut self, entity: &Id, path: &[Name]) -> Result<Found, Stop> {
        let names: Vec<_> = path.iter().map(Name::to_string).collect();
        self.log.push(format!("{entity} {}", names.join(".")));
        let mut value = Value::Entity(entity.clone());
        for (depth, name) in names.into_iter().enumerate() {
            let holder = match value {
                Value::Entity(entity) => self.whole(&entity),
                Value::Map(map) => map,
                value => return Ok(Found::Stopped { depth, value }),
            };
            let Some(member) = holder.get(&name.as_str().into()) else { return Ok(Found::Absent { depth }) };
            if *member == "FAILED".into() {
                return Err(Stop::Failed(Rc::new(Failure { entity: entity.clone(), rule: name, message: "".into() })));
            }
            value = member.clone();
        }
        Ok(Found::Value(value))
    }

    fn field(&mut self, entity: &Id, name: &str) -> Result<Option<Value>, Stop> {
        self.log.push(format!("{entity} [{name}]"));
        Ok(self.whole(entity).get(&name.into()).cloned())
    }

    fn fields(&mut self, entity: &Id) -> Result<Value, Stop> {
        self.log.push(format!("{entity} *"));
        Ok(Value::Map(self.whole(entity)))
    }

    fn exists(&mut self, entity: &Id) -> Result<bool, Stop> {
        self.log.push(format!("{entity} exists"));
        Ok(self.entities.contains_key(entity))
    }

    fn lookup(&mut self, index: Name, key: &str) -> Result<Vec<Id>, Stop> {
        self.log.push(format!("{index} {key}"));
        Ok(self.sets.iter().filter(|it| it.0 == index && it.1 == key).map(|it| it.2.clone()).collect())
    }

    fn totals(&mut self, _: Name) -> Result<Vec<Total>, Stop> {
        unreachable!("no expression asks for totals")
    }

    fn clock(&self) -> Timestamp {
        self.clock
    }

    fn recalculate_at(&mut self, instant: Timestamp) {
        self.log.push(format!("at {instant}"));
    }
}
