//! The development loop: the schema, help, `send`, `doctor` and the inspector.

#[path = "../support/mod.rs"]
mod support;

mod help;
mod schema;
