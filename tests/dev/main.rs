//! The development loop: the schema, help, `send`, `doctor` and the inspector.

mod doctor;
mod fixture;
mod help;
mod inspector;
mod inspector_guards;
mod schema;
mod send;
mod send_elsewhere;
#[path = "../support/mod.rs"]
mod support;
