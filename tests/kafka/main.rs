//! The real binary on a real Apache Kafka, which `SETTLED_TEST_BROKERS` names. Each test has a space of its own.

mod crashes;
#[path = "../support/mod.rs"]
mod support;
