//! Logs go to standard error, as JSON unless a person is watching, and never hold a secret.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use parking_lot::RwLock;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::config::Config;
use crate::mapping::Secrets;

/// Those of each config that is in use, the newest last.
static SECRETS: RwLock<Vec<Arc<Secrets>>> = RwLock::new(Vec::new());

/// Called again, it only hides more secrets.
pub(super) fn start(config: &Config) {
    hide(config.secrets.clone());
    let wanted = std::env::var("RUST_LOG").ok().filter(|wanted| !wanted.trim().is_empty());
    let filter = wanted.and_then(|wanted| wanted.replace(' ', "").parse().ok());
    let filter = filter.unwrap_or_else(|| Targets::new().with_default(LevelFilter::INFO));
    let logs = tracing_subscriber::fmt::layer().with_writer(|| Scrubbed).log_internal_errors(false);
    let registry = tracing_subscriber::registry().with(filter);
    let _ = match io::stderr().is_terminal() {
        true => registry.with(logs.with_target(false)).try_init(),
        false => registry.with(logs.json().flatten_event(true)).try_init(),
    };
}

pub(super) fn hide(secrets: Arc<Secrets>) {
    let mut hidden = SECRETS.write();
    // A turn that began before a reload still holds the old ones.
    hidden.retain(|old| Arc::strong_count(old) > 1);
    hidden.push(secrets);
}

/// The formatter writes each line in one call, so no secret is split between two.
struct Scrubbed;

impl Write for Scrubbed {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut text = String::from_utf8_lossy(line);
        for secrets in SECRETS.read().iter().rev() {
            if let Cow::Owned(clean) = secrets.scrub(&text) {
                text = clean.into();
            }
        }
        io::stderr().write_all(text.as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
