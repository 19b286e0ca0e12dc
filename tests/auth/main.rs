//! Who may call, through the real binary.

mod card;
mod credentials;
mod every_route;
mod jwt;
mod key_server;
mod limits;
mod mtls;
mod passthrough;
mod sekuire;
mod settings;
mod skills;
#[path = "../support/mod.rs"]
mod support;
