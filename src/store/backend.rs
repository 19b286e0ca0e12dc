use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::task::{Failure, Owner, State, Timestamp};

/// Somewhere to keep records. A write that has returned must outlive the process, if the
/// backend does, and writes take effect in the order in which they were started.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    fn is_shared(&self) -> bool {
        false
    }

    fn outage(&self) -> Option<Outage> {
        None
    }

    async fn get(&self, id: &str) -> Result<Option<Bytes>, StoreError>;

    /// Writes if the stored revision is one less than the record's; no record counts as 0.
    async fn put(&self, record: Record, body: Body) -> Result<bool, StoreError>;

    /// Finds listed tasks, newest status first.
    async fn list(&self, query: &Query) -> Result<Listing, StoreError>;

    /// False only if there is no such task. Asked for every task from the platform, so it
    /// must not wait.
    fn may_have_alias(&self, key: u128) -> bool;

    /// At most [`Record::ALIASED`] tasks, newest first.
    async fn aliased(&self, key: u128) -> Result<Vec<Bytes>, StoreError>;

    /// The revision of each task; 0 where there is none.
    async fn revisions(&self, ids: &[String]) -> Result<Vec<u64>, StoreError>;

    /// The ids of working tasks whose process is gone, and of those that this process may have
    /// written without knowing. An id is given until its task is written.
    async fn orphans(&self) -> Result<Vec<String>, StoreError>;

    async fn value(&self, key: &str) -> Result<Option<Versioned>, StoreError>;

    /// A value with a `lifetime` is kept for exactly that long; any other, as retention allows.
    async fn put_value(
        &self,
        key: &str,
        revision: u64,
        body: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<bool, StoreError>;
}

/// A time in which the backend cannot be reached.
pub struct Outage {
    /// It holds no secret.
    pub cause: String,
    /// This process has never reached it, so the fault may be in its settings.
    pub since_start: bool,
}

/// The fields by which a task is found.
#[derive(Clone)]
pub struct Record {
    pub id: String,
    pub owner: Owner,
    pub context_id: String,
    pub state: State,
    pub updated: Timestamp,
    pub listed: bool,
    pub alias: Option<u128>,
    /// Nobody will ask for it again, except a replica that is waiting for it at this moment.
    pub spent: bool,
    /// It is expected to stay as it is until retention takes it.
    pub settled: bool,
    pub revision: u64,
}

impl Record {
    /// How many tasks under one alias are searched for a retry.
    pub const ALIASED: usize = 16;
}

/// An encoded task. Its large texts are still in the buffers that they arrived in.
pub struct Body(pub(super) Vec<Bytes>);

impl Body {
    pub(super) fn size(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }

    pub(super) fn joined(&self) -> Bytes {
        match &self.0[..] {
            [only] => only.clone(),
            pieces => pieces.concat().into(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Query {
    pub owner: Owner,
    pub context_id: Option<String>,
    pub state: Option<State>,
    /// Only tasks whose status is at least this new.
    pub since: Option<Timestamp>,
    /// Only tasks that sort after this one.
    pub after: Option<Cursor>,
    pub limit: usize,
}

impl Query {
    /// Whether the task is on any page of the list.
    pub(super) fn matches(&self, record: &Record) -> bool {
        record.listed
            && self.owner == record.owner
            && self.context_id.as_ref().is_none_or(|context| *context == record.context_id)
            && self.state.is_none_or(|state| state == record.state)
            && self.since.is_none_or(|since| since <= record.updated)
    }
}

/// A place in a list, which runs from the greatest cursor to the least.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub updated: Timestamp,
    pub id: String,
}

pub struct Listing {
    pub bodies: Vec<Bytes>,
    /// How many tasks match when `after` and `limit` are set aside.
    pub total: usize,
    pub next: Option<Cursor>,
}

impl Listing {
    /// A page ends early once its tasks are this large together.
    pub(super) const SIZE: usize = 32 << 20;

    /// Fills a page from the matches that follow the query's cursor, reading no more than it must.
    pub(super) fn collect<T, E>(
        query: &Query,
        total: usize,
        mut matches: impl Iterator<Item = Result<(Cursor, T), E>>,
        mut read: impl FnMut(T) -> Result<Bytes, E>,
    ) -> Result<Self, E> {
        let (mut bodies, mut size, mut last) = (Vec::new(), 0, None);
        while bodies.len() < total
            && let Some((cursor, found)) = matches.next().transpose()?
        {
            if bodies.len() == query.limit || size > Self::SIZE {
                return Ok(Self { bodies, total, next: last });
            }
            let body = read(found)?;
            size += body.len();
            bodies.push(body);
            last = Some(cursor);
        }
        Ok(Self { bodies, total, next: None })
    }
}

#[derive(Clone)]
pub struct Versioned {
    pub revision: u64,
    pub body: Bytes,
}

/// Past `size`, the oldest finished tasks go first, then conversations, then paused tasks.
/// Running tasks always stay.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub age: Duration,
    pub size: usize,
}

/// The text is for the log; it may name a path or a host.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the task store is full: {0}")]
    Full(String),
    #[error("the task store is not available: {0}")]
    Unavailable(String),
    #[error("a stored record cannot be read: {0}")]
    Damaged(String),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        tracing::error!("{error}");
        match error {
            StoreError::Full(_) => {
                Self::overloaded("the task store has no room left; try again later")
            }
            StoreError::Unavailable(_) => {
                Self::overloaded("the task store is not available; try again shortly")
            }
            StoreError::Damaged(_) => Self::internal("the stored task cannot be read"),
        }
    }
}
