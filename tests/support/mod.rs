//! What the test binaries share: the real sidecar as a process, a mock agent, and a client.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod agent;
mod certificates;
mod client;
mod sidecar;

use std::time::{Duration, Instant};

pub use self::agent::{Agent, Received, Reply};
pub use self::certificates::Authority;
pub use self::client::{Answer, Call, Events};
pub use self::sidecar::{Launch, Output, Sidecar};

/// Generous, because tests must pass on a busy machine. Nothing that passes waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A skill that posts `{"message": text}` to `/chat` and answers with `reply`.
pub const CHAT: &str = r#"
skills:
  chat:
    request: { path: /chat, body: { message: "{{ text }}" } }
    reply: { message: "{{ body.reply }}" }
"#;

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Of a file, or of all that a folder holds. What is deleted meanwhile counts as nothing.
pub fn size_of_files(path: &std::path::Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(files) => files.map(|file| size_of_files(&file.unwrap().path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

/// A port that was free a moment ago.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
