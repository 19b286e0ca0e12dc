//! `POST /a2a/tasks`, through the real binary.

mod contract;
#[path = "../support/mod.rs"]
mod support;
