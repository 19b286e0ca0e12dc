//! Tasks and conversations at rest.
//!
//! Every write is a compare-and-set on a revision, which is all that replicas need to share a
//! store. A [`Backend`] keeps opaque records; [`Store`] turns them into tasks.

mod backend;
mod memory;
mod record;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

pub use self::backend::{
    Backend, Cursor, Listing, Query, Record, Retention, StoreError, Versioned,
};
pub use self::memory::Memory;
use self::watch::Watchers;
use crate::task::Task;

/// A page ends early once its tasks are this large together.
const PAGE_SIZE: usize = 32 << 20;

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

    pub async fn get(&self, id: &str) -> Result<Option<Task>, StoreError> {
        self.backend.get(id).await?.map(record::decode).transpose()
    }

    /// Writes the task and raises its revision, unless it changed since it was read.
    pub async fn put(&self, task: &mut Task) -> Result<bool, StoreError> {
        let written = self.backend.put(record::encode(task, task.revision + 1)).await?;
        if written {
            task.revision += 1;
            self.watchers.wake(&task.id);
        }
        Ok(written)
    }

    pub async fn list(&self, query: &Query) -> Result<Page, StoreError> {
        let Listing { found, total, more } = self.backend.list(query).await?;
        let mut page =
            Page { tasks: Vec::new(), total, next: found.last().filter(|_| more).cloned() };
        let mut size = 0;
        for (position, cursor) in found.iter().enumerate() {
            let Some(body) = self.backend.get(&cursor.id).await? else { continue };
            size += body.len();
            let task = record::decode(body)?;
            // It may have moved on since it was listed.
            if query.state.is_none_or(|state| state == task.status.state) {
                page.tasks.push(task);
            }
            if size > PAGE_SIZE && position + 1 < found.len() {
                page.next = Some(cursor.clone());
                break;
            }
        }
        Ok(page)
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
