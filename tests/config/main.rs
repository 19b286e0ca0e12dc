//! The settings: what `check` says of them, and which layer wins.

mod layers;
mod mistakes;
mod slips;
#[path = "../support/mod.rs"]
mod support;
