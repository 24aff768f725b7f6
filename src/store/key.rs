//! Every key that the engine stores. Each starts with its scope, `.` for the live space, and a letter for its kind.
//!
//! Numbers and inner texts are [`packed`], so no key of a kind is a prefix of another's by accident. An instant is
//! fixed-width hexadecimal, which sorts by time.

use crate::model::packed;

/// What every key of the live space starts with.
pub const LIVE: &str = ".";
/// The newest transaction, and the next id to allocate.
pub const HEAD: &str = ".h";
/// The rules in force, and the numbers of their nodes.
pub const CATALOG: &str = ".c";
/// The numbers of the paths that rules have read.
pub const PATHS: &str = ".n";
/// Where each part of the backlog has got to.
pub const BACKLOG: &str = ".l";
/// Followed by an id: that entity's row.
pub const ROW: &str = ".r";
/// Followed by a request id: its first receipt.
pub const REQUEST: &str = ".q";
/// Ordered. Followed by an instant and a request id: when to forget that request.
pub const REQUEST_EXPIRY: &str = ".e";

const INSTANT_BYTES: usize = 12;

fn of(kind: &str, numbers: &[u64], text: &str) -> String {
    let mut key = String::with_capacity(text.len() + 48);
    key.push_str(kind);
    numbers.iter().for_each(|&number| packed::put_number(&mut key, number));
    packed::put_text(&mut key, text);
    key
}

/// A further part of a row that is too large for one Kafka record.
pub fn row_part(id: &str, part: u64) -> String {
    of(".R", &[part], id)
}

/// One page of the entities whose `node` reads `path` of `target`.
pub fn reader_page(target: &str, path: u32, node: u32, page: u32) -> String {
    of(".p", &[path.into(), node.into(), page.into()], target)
}

/// One item in a node's queue of backlog.
pub fn task(node: u32, sequence: u64) -> String {
    of(".b", &[node.into(), sequence], "")
}

/// Ordered. Followed by an instant and an id: when `node` is next due for that entity.
pub fn timers(node: u32) -> String {
    of(".t", &[node.into()], "")
}

/// Ordered. Followed by an id: an entity that the index `node` holds under `key`.
pub fn members(node: u32, key: &str) -> String {
    of(".i", &[node.into()], key)
}

/// Ordered. Followed by an id: an entity whose failure fails what `node` gathers for `target`.
pub fn failures(node: u32, target: &str) -> String {
    of(".f", &[node.into()], target)
}

/// Ordered. Followed by a sortable value and an id: a candidate for a rollup's minimum or maximum.
pub fn extremes(node: u32, column: u32, target: &str) -> String {
    of(".x", &[node.into(), column.into()], target)
}

/// Ordered. Followed by a record's key: the record that a parked projection owes.
pub fn owed(projection: &str) -> String {
    of(".o", &[], projection)
}

/// An instant and then some text, as the end of an ordered key.
pub fn timed(instant_ms: u64, text: &str) -> String {
    format!("{instant_ms:0INSTANT_BYTES$x}{text}")
}

/// The inverse of [`timed`].
pub fn split_timed(suffix: &str) -> Option<(u64, &str)> {
    let (instant, text) = suffix.split_at_checked(INSTANT_BYTES)?;
    Some((u64::from_str_radix(instant, 16).ok()?, text))
}
