//! Logs go to standard error, as JSON unless a person is watching, and never hold a secret.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use crate::mapping::Secrets;

static SECRETS: LazyLock<ArcSwap<Secrets>> = LazyLock::new(ArcSwap::default);

/// Does nothing the second time.
pub(super) fn start() {
    let filter =
        EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(|| Scrubbed)
        .log_internal_errors(false);
    let _ = match io::stderr().is_terminal() {
        true => logs.with_target(false).try_init(),
        false => logs.json().flatten_event(true).try_init(),
    };
}

pub(super) fn hide(secrets: Arc<Secrets>) {
    SECRETS.store(secrets);
}

/// The formatter writes each line in one call, so no secret is split between two.
struct Scrubbed;

impl Write for Scrubbed {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr()
            .write_all(SECRETS.load().scrub(&String::from_utf8_lossy(line)).as_bytes())
            .map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
