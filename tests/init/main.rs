#[path = "../support/mod.rs"]
mod support;

mod wrapper;
