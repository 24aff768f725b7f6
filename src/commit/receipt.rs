//! Tells the sender what became of a request: on the receipts topic, and on the rejected topic.

use super::rejection::Rejection;
use crate::log::{Input, Origin, Outbox, Topic};
use crate::model::{Id, limits};
use serde::Serialize;
use std::collections::BTreeMap;

/// What a rejected record's key and value may each take, leaving room for its headers.
const KEY_BYTES: usize = 64 << 10;
const VALUE_BYTES: usize = limits::RECORD_BYTES - 2 * KEY_BYTES;

pub enum Outcome {
    Committed { tx: u64, ids: BTreeMap<String, Id> },
    Unchanged { tx: u64 },
    Rejected(Rejection),
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Receipt<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<&'a str>,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tx: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    ids: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    source: String,
}

impl Outcome {
    /// The receipt, if this outcome gets one.
    pub fn receipt(&self, request_id: Option<&str>, origin: Origin<'_>) -> Option<String> {
        let receipt = match self {
            Self::Committed { ids, .. } if request_id.is_none() && ids.is_empty() => return None,
            Self::Unchanged { .. } if request_id.is_none() => return None,
            Self::Committed { tx, ids } => {
                let ids = ids.iter().map(|(name, id)| (name.as_str(), id.as_str())).collect();
                Receipt { status: "committed", tx: Some(*tx), ids, ..Receipt::default() }
            }
            Self::Unchanged { tx } => Receipt { status: "unchanged", tx: Some(*tx), ..Receipt::default() },
            Self::Rejected(Rejection { code, message }) => {
                Receipt { status: "rejected", code: Some(code.as_str()), message: Some(message), ..Receipt::default() }
            }
        };
        serde_json::to_string(&Receipt { request_id, source: origin.to_string(), ..receipt }).ok()
    }
}

pub fn send(out: &mut Outbox, request_id: Option<&str>, receipt: &str) {
    out.push_with_headers(Topic::Receipts, request_id.map(str::as_bytes), Some(receipt.as_bytes()), Vec::new());
}

/// Keeps a rejected record's bytes, with the reason in its headers.
pub fn send_rejected(out: &mut Outbox, input: &Input<'_>, rejection: &Rejection) {
    let mut headers = vec![
        ("settled.code", rejection.code.as_str().into()),
        ("settled.message", rejection.message.clone()),
        ("settled.source", input.origin.to_string()),
    ];
    let key = input.key.map(|key| key.get(..KEY_BYTES).unwrap_or(key));
    let value = input.value.map(|value| value.get(..VALUE_BYTES).unwrap_or(value));
    if (key, value) != (input.key, input.value) {
        headers.push(("settled.truncated", "true".into()));
    }
    out.push_with_headers(Topic::Rejected, key, value, headers);
}
