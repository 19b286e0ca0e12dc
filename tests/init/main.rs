//! `init`, `run --agent` and wrapper mode, through the real binary.

mod keys;
mod known;
mod openapi;
mod servers;
#[path = "../support/mod.rs"]
mod support;
mod wrapper;
