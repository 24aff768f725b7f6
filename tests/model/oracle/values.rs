//! JSON values whose numbers have one spelling each, so that `==` compares them by value.

use super::Verdict;
use rust_decimal::Decimal;
use serde_json::{Map, Value, json};

pub type Object = Map<String, Value>;

pub fn parse(text: &str) -> Verdict<Value> {
    serde_json::from_str(text).map(normal).map_err(|error| format!("{error} in {text}"))
}

pub fn normal(value: Value) -> Value {
    match value {
        Value::Number(_) => as_decimal(&value).map_or(value, number),
        Value::Array(elements) => elements.into_iter().map(normal).collect(),
        Value::Object(members) => members.into_iter().map(|(key, member)| (key, normal(member))).collect(),
        other => other,
    }
}

pub fn number(decimal: impl Into<Decimal>) -> Value {
    Value::Number(decimal.into().normalize().to_string().parse().unwrap())
}

pub fn as_decimal(value: &Value) -> Option<Decimal> {
    let text = value.as_number()?.as_str();
    Decimal::from_str_exact(text).or_else(|_| Decimal::from_scientific(text)).ok()
}

pub fn link(id: &str) -> Value {
    json!({ "#link": id })
}

pub fn as_link(value: &Value) -> Option<&str> {
    value.get("#link")?.as_str()
}

/// A list's elements, or any other value alone.
pub fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// An object's members. What is absent has none.
pub fn object(value: &Value) -> Object {
    value.as_object().cloned().unwrap_or_default()
}

/// The patch that turns one object into another.
pub fn difference(old: &Object, new: &Object) -> Object {
    let gone = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let set = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    gone.chain(set.map(|(key, value)| (key.clone(), value.clone()))).collect()
}

/// An object without its empty members, which an event may leave out.
pub fn without_empty(value: &Value) -> Value {
    object(value).into_iter().filter(|(_, member)| *member != json!({}) && *member != json!([])).collect()
}
