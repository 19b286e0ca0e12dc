//! Makes an HTTP agent speak A2A. The `a2a-sidecar` binary does it from YAML; as a library, it
//! also serves skills that are written in Rust:
//!
//! ```
//! use std::sync::Arc;
//!
//! use a2a_sidecar::engine::Service;
//! use a2a_sidecar::server::{Server, Site};
//! use a2a_sidecar::store::{Memory, Retention, Store};
//! use a2a_sidecar::task::{Outcome, Progress, Skill, Turn};
//! use tokio::io::{AsyncReadExt, AsyncWriteExt};
//!
//! struct Shout;
//!
//! #[async_trait::async_trait]
//! impl Skill for Shout {
//!     async fn run(&self, turn: &mut Turn, progress: &Progress) -> Outcome {
//!         progress.status(&"taking a breath".into());
//!         Outcome::text(turn.input.message.text().as_str().to_uppercase())
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let mut service = Service::default();
//!     service.add("shout", Arc::new(Shout));
//!     let retention = Retention { age: std::time::Duration::from_secs(3600), size: 64 << 20 };
//!     let store = Store::new(Memory::new(retention));
//!     let server = Server::open(store, Arc::new(Site::new(service)), Vec::new()).await?;
//!     let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//!     let address = listener.local_addr()?;
//!     tokio::spawn(async move { server.serve(listener).await });
//!
//!     let mut client = tokio::net::TcpStream::connect(address).await?;
//!     client.write_all(b"POST /a2a/tasks HTTP/1.0\r\nContent-Length: 17\r\n\r\n{\"input\":\"hello\"}").await?;
//!     let mut reply = String::new();
//!     client.read_to_string(&mut reply).await?;
//!     assert!(reply.contains(r#""result":{"message":"HELLO"}"#));
//!     Ok(())
//! }
//! ```

pub mod admin;
pub mod agent;
pub mod auth;
pub mod cli;
pub mod config;
pub mod engine;
pub mod http;
pub mod mapping;
pub mod protocol;
pub mod server;
pub mod store;
pub mod task;
