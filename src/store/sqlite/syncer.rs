//! Brings what was written to the disk, on a thread that no caller waits for.
//!
//! SQLite syncs its log before each checkpoint, and all calls wait meanwhile. With this, little
//! is left to sync by then.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

use super::Tables;
use super::file::beside;

const INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Syncer {
    log: PathBuf,
    /// How much had been written when the last sync began.
    written: u64,
    last: Option<(Instant, JoinHandle<()>)>,
}

impl Syncer {
    pub(super) fn new(database: &Path) -> Self {
        Self { log: beside(database, "-wal"), written: 0, last: None }
    }

    pub(super) fn start_if_due(&mut self, tables: &mut Tables) {
        let is_resting =
            |(at, sync): &(Instant, JoinHandle<()>)| at.elapsed() > INTERVAL && sync.is_finished();
        if self.written == tables.written || !self.last.as_ref().is_none_or(is_resting) {
            return;
        }
        // Never the database itself: closing it here would drop SQLite's lock.
        let paths: Vec<_> = tables.segments.unsynced.drain().chain([self.log.clone()]).collect();
        let work = tokio::task::spawn_blocking(move || paths.iter().for_each(|path| sync(path)));
        (self.written, self.last) = (tables.written, Some((Instant::now(), work)));
    }
}

pub(super) fn sync(path: &Path) {
    // Retention may have deleted the file, and there may be no descriptor to spare.
    if let Ok(Err(error)) = File::open(path).map(|file| file.sync_data()) {
        tracing::warn!("cannot bring {} to the disk: {error}", path.display());
    }
}
