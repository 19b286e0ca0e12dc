//! `POST /a2a/tasks`, through the real binary.

mod access;
mod bad_input;
mod connections;
mod contract;
mod doubtful_replies;
mod lifecycle;
mod replies;
mod requests;
mod stream_ends;
#[path = "../support/mod.rs"]
mod support;
