//! A rule and a function written in Rust, beside those of a rules file, tried out with no broker.
//!
//! Run it with `cargo run --example native_rule`.

use settled::jiff::civil::Weekday;
use settled::jiff::{self, tz::TimeZone};
use settled::log::Topic;
use settled::{
    Context, Decimal, Extensions, Id, LocalSpace, NativeFunction, NativeRule, Reads, Stop, Timestamp, Value,
};
use std::error::Error;
use std::io::Write;

const RULES: &str = "
rules:
  - calculate: packed
    for: line
    fields: {grams: self.quantity * self.grams}

  - context: scannable
    for: line
    when: isBarcode(self.barcode)

  - context: freight
    for: order
    when: self.shipping.grams > 20000
";

pub fn extensions() -> Extensions {
    let reads = Reads::default().rule("packed").find("line", "order");
    Extensions::default()
        .rule(NativeRule::new("shipping", "order", shipping).version(1).reads(reads))
        .function(NativeFunction::new("isBarcode", is_barcode))
}

/// What an order weighs, and the day of the next van.
fn shipping(context: &mut Context, order: &Id) -> Result<Value, Stop> {
    let mut grams = Decimal::ZERO;
    for line in context.find("line", "order", &Value::Entity(order.clone()))? {
        grams += context.number(&line, "packed.grams")?;
    }
    // The answer holds until that van leaves, and then the rule runs again.
    let day = context.with_clock(|now| next_van(now).map_err(|error| Stop::invalid(error.to_string())))?;
    Value::object([("grams", grams.into()), ("leaves", day.into())])
}

/// A van leaves at 14:00 in Oslo, Monday to Friday.
fn next_van(now: Timestamp) -> Result<(String, Timestamp), jiff::Error> {
    let oslo = TimeZone::get("Europe/Oslo")?;
    let mut day = oslo.to_datetime(now).date();
    loop {
        let departure = oslo.to_timestamp(day.at(14, 0, 0, 0))?;
        if departure > now && !matches!(day.weekday(), Weekday::Saturday | Weekday::Sunday) {
            return Ok((day.to_string(), departure));
        }
        day = day.tomorrow()?;
    }
}

/// Whether text is an EAN-13 with the right check digit.
fn is_barcode(_: &mut Context, [code]: &[Value; 1]) -> Result<Value, Stop> {
    let Value::Text(code) = code else { return Err(Stop::invalid(format!("a barcode is text, not {}", code.kind()))) };
    let weighted =
        code.chars().zip([1, 3].into_iter().cycle()).map(|(digit, weight)| Some(digit.to_digit(10)? * weight));
    Ok((code.len() == 13 && weighted.sum::<Option<u32>>().is_some_and(|sum| sum % 10 == 0)).into())
}

/// Prints what is derived for an order placed on a Friday morning, as a line grows and as the van leaves.
pub fn try_out(out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    let mut space = LocalSpace::new(extensions(), "2027-01-08T09:00:00Z".parse()?)?;
    let mut records = space.apply_rules(RULES)?;
    records.extend(space.patch(r#"{"order/o1": {"customer": "ada"}}"#)?);
    records.extend(
        space.patch(r#"{"line/l1": {"order": "o1", "barcode": "4006381333931", "quantity": 2, "grams": 900}}"#)?,
    );
    records.extend(space.patch(r#"{"line/l1": {"quantity": 30}}"#)?);
    records.extend(space.advance_to("2027-01-08T13:00:00Z".parse()?)?);
    for record in records.iter().filter(|record| record.topic == Topic::Consistent) {
        let event: serde_json::Value = serde_json::from_str(record.value.as_deref().unwrap_or("null"))?;
        let contexts = event["contexts"].as_array().into_iter().flatten().map(|context| format!(" in {context}"));
        writeln!(out, "tx {} {} {}{}", event["tx"], record.key, event["derived"], contexts.collect::<String>())?;
    }
    Ok(())
}

pub fn main() -> Result<(), Box<dyn Error>> {
    try_out(&mut std::io::stdout())
}
