//! Standard A2A, through the real binary.

mod card;
mod errors;
#[cfg(feature = "grpc")]
mod grpc;
mod older;
mod ownership;
mod rest;
mod script;
mod streams;
#[path = "../support/mod.rs"]
mod support;
mod tasks;
mod webhooks;
