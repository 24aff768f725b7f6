//! What users see, tested through the engine with no broker. One behaviour a test, and whole sequences of events.

mod events;
mod space;
