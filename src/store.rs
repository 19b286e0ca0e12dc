//! Tasks and conversations at rest.
//!
//! Every write is a compare-and-set on a revision, which is all that replicas need to share a
//! store. A [`Backend`] keeps opaque records; [`Store`] turns them into tasks.

mod backend;
mod memory;
mod record;
mod redis;
mod sqlite;
mod totals;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

pub use self::backend::{
    Backend, Body, Cursor, Listing, Outage, Query, Record, Retention, StoreError, Versioned,
};
pub use self::memory::Memory;
pub use self::redis::{Redis, RedisAddress};
pub use self::sqlite::{OpenError, Sqlite};
use self::watch::Watchers;
use crate::task::Task;

/// The version of what the file and Redis hold. Raise it with any change to either.
const FORMAT: i32 = 1;

#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    watchers: Arc<Watchers>,
}

pub struct Page {
    pub tasks: Vec<Task>,
    /// How many tasks match, on all pages.
    pub total: usize,
    pub next: Option<Cursor>,
}

impl Store {
    pub fn new(backend: impl Backend) -> Self {
        Self { backend: Arc::new(backend), watchers: Arc::default() }
    }

    /// Whether other processes use the same tasks.
    pub fn is_shared(&self) -> bool {
        self.backend.is_shared()
    }

    pub fn outage(&self) -> Option<Outage> {
        self.backend.outage()
    }

    /// Fails during an outage, and costs nothing at other times.
    pub async fn reach(&self) -> Result<(), StoreError> {
        match self.backend.outage() {
            // This waits for the first connection, if that is all that is missing.
            Some(_) => self.backend.get("").await.map(drop),
            None => Ok(()),
        }
    }

    pub async fn get(&self, id: &str) -> Result<Option<Task>, StoreError> {
        self.backend.get(id).await?.map(record::decode).transpose()
    }

    /// Writes the task and raises its revision, unless it changed since it was read.
    pub async fn put(&self, task: &mut Task) -> Result<bool, StoreError> {
        let (record, body) = record::encode(task, task.revision + 1);
        let written = self.backend.put(record, body).await?;
        if written {
            task.revision += 1;
            self.watchers.wake(&task.id);
        }
        Ok(written)
    }

    pub async fn list(&self, query: &Query) -> Result<Page, StoreError> {
        let Listing { bodies, total, next } = self.backend.list(query).await?;
        let tasks = bodies.into_iter().map(record::decode).collect::<Result<_, _>>()?;
        Ok(Page { tasks, total, next })
    }

    /// The tasks with this alias key, newest first.
    pub async fn aliased(&self, key: u128) -> Result<Vec<Task>, StoreError> {
        if !self.backend.may_have_alias(key) {
            return Ok(Vec::new());
        }
        self.backend.aliased(key).await?.into_iter().map(record::decode).collect()
    }

    /// The ids of tasks that read as running, though the process that ran them is gone.
    pub async fn orphans(&self) -> Result<Vec<String>, StoreError> {
        self.backend.orphans().await
    }

    /// Waits until the task is gone or no longer at `revision`.
    pub async fn changed(&self, id: &str, revision: u64) {
        self.watchers.changed(&self.backend, id, revision).await;
    }

    /// A conversation, a session, or any other small value.
    pub async fn value(&self, key: &str) -> Result<Option<Versioned>, StoreError> {
        self.backend.value(key).await
    }

    /// Writes a value if it is still at `revision`; 0 means that there must be none.
    pub async fn put_value(
        &self,
        key: &str,
        revision: u64,
        body: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<bool, StoreError> {
        self.backend.put_value(key, revision, body, lifetime).await
    }
}
