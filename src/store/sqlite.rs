//! A store in a SQLite file, for one process.

mod aliases;
mod batch;
mod file;
mod segments;
mod syncer;
mod tables;
mod trim;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};

use self::aliases::Aliases;
use self::batch::Queue;
pub use self::file::OpenError;
use self::tables::Tables;
use super::{Backend, Body, Listing, Query, Record, Retention, StoreError, Versioned};

pub struct Sqlite {
    queue: Queue,
    aliases: Arc<Aliases>,
}

impl Sqlite {
    /// Opens or creates the file, and holds its lock until the store is dropped.
    pub fn open(path: &Path, retention: Retention) -> Result<Self, OpenError> {
        // Unless the signal is handled, a write past a limit on file sizes ends the process.
        let _ = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()));
        let aliases = Arc::new(Aliases::default());
        let tables = file::open(path, retention, aliases.clone())?;
        Ok(Self { queue: Queue::start(tables, retention), aliases })
    }
}

#[async_trait]
impl Backend for Sqlite {
    async fn get(&self, id: &str) -> Result<Option<Bytes>, StoreError> {
        let id = id.to_owned();
        self.queue.run(move |tables| tables.get(&id)).await
    }

    async fn put(&self, record: Record, body: Body) -> Result<bool, StoreError> {
        self.queue.run(move |tables| tables.put(&record, &body)).await
    }

    async fn list(&self, query: &Query) -> Result<Listing, StoreError> {
        let query = query.clone();
        self.queue.run(move |tables| tables.list(&query)).await
    }

    fn may_have_alias(&self, key: u128) -> bool {
        self.aliases.may_contain(key)
    }

    async fn aliased(&self, key: u128) -> Result<Vec<Bytes>, StoreError> {
        self.queue.run(move |tables| tables.aliased(key)).await
    }

    async fn revisions(&self, ids: &[String]) -> Result<Vec<u64>, StoreError> {
        let ids = ids.to_vec();
        self.queue.run(move |tables| ids.iter().map(|id| tables.revision(id)).collect()).await
    }

    async fn orphans(&self) -> Result<Vec<String>, StoreError> {
        self.queue.run(|tables| tables.orphans()).await
    }

    async fn value(&self, key: &str) -> Result<Option<Versioned>, StoreError> {
        let key = key.to_owned();
        self.queue.run(move |tables| tables.value(&key)).await
    }

    async fn put_value(
        &self,
        key: &str,
        revision: u64,
        body: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<bool, StoreError> {
        let key = key.to_owned();
        self.queue.run(move |tables| tables.put_value(&key, revision, &body, lifetime)).await
    }
}
