//! One suite for every store, and what is particular to the file and to Redis.
//!
//! The Redis tests are ignored unless asked for, and take the server's URL from `TEST_REDIS_URL`.
//! `tests/interop/run test_replicas.py` starts a server and runs them.

mod crash;
mod file;
mod fixture;
mod redis_url;
mod segments;
mod settings;
mod suite;
#[path = "../support/mod.rs"]
mod support;
