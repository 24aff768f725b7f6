//! What users see, tested through the engine with no broker. One behaviour a test, and whole sequences of events.

mod events;
mod examples;
mod rules_file;
mod rules_kinds;
mod rules_native;
mod rules_program;
mod rules_rollup;
mod space;
