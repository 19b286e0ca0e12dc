//! Group commit: the calls that are waiting share one transaction and one trip to another thread.

use std::time::{Duration, Instant};

use rusqlite::{ErrorCode, ffi};
use tokio::sync::{mpsc, oneshot};

use super::Tables;
use super::syncer::Syncer;
use crate::store::{Retention, StoreError};

const MAX_BATCH: usize = 256;

/// A transaction takes no further call once it has written this much, which bounds the log.
const MAX_TRANSACTION: u64 = 4 << 20;

/// Retention is applied after this many bytes, or a 64th of the store's size if that is less.
const TRIM_AFTER: usize = 512 * 1024;

/// How often retention is applied while there are calls, and how soon after them the file rests.
const TICK: Duration = Duration::from_secs(1);

const MAX_SLEEP: Duration = Duration::from_secs(60);

pub(super) struct Queue(mpsc::UnboundedSender<Box<dyn Job>>);

struct Worker {
    tables: Tables,
    retention: Retention,
    /// When retention was last met, and how much had been written by then.
    trimmed: (Instant, u64),
    /// Whether the last step of retention left more to delete.
    is_behind: bool,
    has_warned: bool,
}

trait Job: Send {
    /// May be called again, if the transaction fails.
    fn run(&mut self, tables: &mut Tables) -> rusqlite::Result<()>;
    fn fail(&mut self, error: StoreError);
    fn reply(self: Box<Self>);
}

struct Call<F, T> {
    work: F,
    result: Option<Result<T, StoreError>>,
    caller: oneshot::Sender<Result<T, StoreError>>,
}

impl Queue {
    pub(super) fn start(tables: Tables, retention: Retention) -> Self {
        let (sender, jobs) = mpsc::unbounded_channel();
        let worker = Worker {
            tables,
            retention,
            trimmed: (Instant::now(), 0),
            is_behind: false,
            has_warned: false,
        };
        tokio::spawn(Box::new(worker).serve(jobs));
        Self(sender)
    }

    /// Gives the result once all that the work wrote or saw is committed.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Tables) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (caller, reply) = oneshot::channel();
        let _ = self.0.send(Box::new(Call { work, result: None, caller }));
        reply.await.unwrap_or_else(|_| Err(StoreError::Unavailable("its file is closed".into())))
    }
}

impl Worker {
    async fn serve(mut self: Box<Self>, mut jobs: mpsc::UnboundedReceiver<Box<dyn Job>>) {
        let (mut batch, mut patience) = (Vec::new(), TICK);
        let mut syncer = Syncer::new(&self.tables.path);
        loop {
            match tokio::time::timeout(patience, jobs.recv_many(&mut batch, MAX_BATCH)).await {
                Ok(0) => return,
                Ok(_) => gather(&mut jobs, &mut batch).await,
                Err(_) => {}
            }
            let work = tokio::task::spawn_blocking(move || {
                self.commit(&mut batch);
                self.maintain(batch.is_empty());
                (self, batch)
            });
            let Ok(done) = work.await else { return };
            (self, batch) = done;
            patience = match batch.is_empty() {
                _ if self.is_behind => Duration::ZERO,
                true => (self.retention.age / 10).clamp(TICK, MAX_SLEEP),
                false => TICK,
            };
            // From here, not from the other thread, where each reply would cost a wake-up.
            batch.drain(..).for_each(Job::reply);
            syncer.start_if_due(&mut self.tables);
        }
    }

    fn commit(&mut self, mut jobs: &mut [Box<dyn Job>]) {
        while !jobs.is_empty() {
            let (mut taken, limit) = (0, self.tables.written + MAX_TRANSACTION);
            let result = self.tables.transaction(|tables| {
                while taken < jobs.len() && tables.written < limit {
                    taken += 1;
                    jobs[taken - 1].run(tables)?;
                }
                Ok(())
            });
            let group;
            (group, jobs) = jobs.split_at_mut(taken.max(1));
            // On a full disk, reads and small writes should not fail for a large neighbour.
            for job in group.iter_mut().filter(|_| result.is_err()) {
                if let Err(error) = self.tables.transaction(|tables| job.run(tables)) {
                    job.fail(self.explain(&error));
                }
            }
        }
    }

    fn maintain(&mut self, is_idle: bool) {
        let (at, written) = self.trimmed;
        let allowance = TRIM_AFTER.min(self.retention.size / 64) as u64;
        let is_due = at.elapsed() >= TICK || self.tables.written - written > allowance;
        if !(is_idle || is_due || self.is_behind) {
            return;
        }
        (self.trimmed, self.is_behind) = ((Instant::now(), self.tables.written), false);
        let result = self.tidy(is_idle);
        if let Err(error) = &result
            && !self.has_warned
        {
            tracing::warn!("cannot tidy up: {}", self.explain(error));
        }
        self.has_warned = result.is_err();
    }

    fn tidy(&mut self, is_idle: bool) -> rusqlite::Result<()> {
        self.is_behind = self.tables.transaction(|tables| tables.trim(self.retention))?;
        let Tables { db, aliases, segments, .. } = &mut self.tables;
        segments.sweep(db)?;
        aliases.refresh(db, usize::MAX)?;
        if is_idle && !self.is_behind {
            // So that the next start has no log to replay.
            db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE); PRAGMA shrink_memory")?;
        }
        Ok(())
    }

    fn explain(&self, error: &rusqlite::Error) -> StoreError {
        let text = format!("{}: {error}", self.tables.path.display());
        // This is how a quota or a limit on file sizes shows.
        let is_refused = error.sqlite_extended_error_code() == Some(ffi::SQLITE_IOERR_WRITE);
        match error.sqlite_error_code() {
            Some(code) if code == ErrorCode::DiskFull || is_refused => StoreError::Full(text),
            Some(ErrorCode::DatabaseCorrupt) | None => StoreError::Damaged(text),
            Some(_) => StoreError::Unavailable(text),
        }
    }
}

/// Lets the runtime finish its other work for as long as that adds calls. No timer is involved,
/// so a lone call is not delayed.
async fn gather(jobs: &mut mpsc::UnboundedReceiver<Box<dyn Job>>, batch: &mut Vec<Box<dyn Job>>) {
    let mut seen = 0;
    while seen < batch.len() && batch.len() < MAX_BATCH {
        seen = batch.len();
        tokio::task::yield_now().await;
        batch.extend(std::iter::from_fn(|| jobs.try_recv().ok()).take(MAX_BATCH - seen));
    }
}

impl<F, T> Job for Call<F, T>
where
    F: FnMut(&mut Tables) -> rusqlite::Result<T> + Send,
    T: Send,
{
    fn run(&mut self, tables: &mut Tables) -> rusqlite::Result<()> {
        self.result = Some(Ok((self.work)(tables)?));
        Ok(())
    }

    fn fail(&mut self, error: StoreError) {
        self.result = Some(Err(error));
    }

    fn reply(self: Box<Self>) {
        if let Some(result) = self.result {
            let _ = self.caller.send(result);
        }
    }
}
