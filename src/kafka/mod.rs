//! The log on Apache Kafka.

use crate::log::{Log, LogError};
use std::sync::Arc;

/// How to reach a space. It has no `Debug`, as properties hold secrets.
#[derive(Clone, Default)]
pub struct Settings {
    pub brokers: String,
    pub space: String,
    /// librdkafka properties. Of two with one name, the later wins.
    pub properties: Vec<(String, String)>,
}

/// Fails within seconds, with the cause, if no broker answers.
pub fn connect(_settings: Settings) -> Result<Arc<dyn Log>, LogError> {
    todo!()
}
