//! A store in Redis or Valkey, which replicas share. `redis/store.lua` has the layout of the keys.

mod address;
mod link;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

pub use self::address::RedisAddress;
use self::link::{Link, SILENCE, milliseconds};
use super::{
    Backend, Body, Cursor, Listing, Outage, Query, Record, Retention, StoreError, Versioned,
};
use crate::task::{Owner, State, Timestamp};

/// A replica that has not been heard for this long, while others were, is dead.
const LEASE: Duration = Duration::from_secs(10);

/// For how many searches a write that got no reply is looked for. It may still be on its way.
const DOUBT_ROUNDS: u32 = 30;

/// Lua takes a limited number of arguments.
const MAX_DOUBTFUL: usize = 4096;

pub struct Redis {
    link: Arc<Link>,
    /// Working tasks whose write got no reply, and so may be stored with nobody running them.
    doubtful: Mutex<VecDeque<(String, u32)>>,
    _heartbeat: AbortOnDropHandle<()>,
}

impl Redis {
    /// Joins the replicas of the agent `name`. It connects in the background, and again whenever
    /// the connection is lost.
    pub fn open(address: RedisAddress, name: &str, retention: Retention) -> Self {
        let link = Arc::new(Link::new(address, name, retention));
        let heartbeat = AbortOnDropHandle::new(tokio::spawn(link.clone().keep_up()));
        Self { link, doubtful: Mutex::default(), _heartbeat: heartbeat }
    }

    async fn page(
        &self,
        index: String,
        range: [String; 2],
        limit: usize,
        size: usize,
    ) -> Result<Listing, StoreError> {
        let mut call = self.link.call("list");
        call.arg(index).arg(&range).arg(limit.min(1 << 30)).arg(size);
        let (total, bodies, last): (_, _, Option<String>) = self.link.send(&call).await?;
        let next = last.and_then(|member| {
            let (updated, id) = member.split_at_checked(16)?;
            let updated = Timestamp(i64::from_str_radix(updated, 16).ok()?);
            Some(Cursor { updated, id: id.to_owned() })
        });
        Ok(Listing { bodies, total, next })
    }
}

#[async_trait]
impl Backend for Redis {
    fn is_shared(&self) -> bool {
        true
    }

    fn outage(&self) -> Option<Outage> {
        self.link.outage()
    }

    async fn get(&self, id: &str) -> Result<Option<Bytes>, StoreError> {
        self.link.send(redis::cmd("GET").arg(self.link.key("task:", id))).await
    }

    async fn put(&self, record: Record, body: Body) -> Result<bool, StoreError> {
        let queue = match record.state {
            _ if record.spent => "spent",
            State::Working => "running",
            state if state.is_paused() => "paused",
            _ => "finished",
        };
        let member = member(record.updated, &record.id);
        let mut call = self.link.call("put");
        call.arg(&record.id).arg(record.revision).arg(queue).arg(&member);
        call.arg(&self.link.replica).arg(self.link.retention.size).arg(&body.joined()[..]);
        call.arg(record.alias.map(alias_index));
        if record.listed {
            for context in [None, Some(&*record.context_id)] {
                call.arg(
                    &[None, Some(record.state)].map(|state| index(record.owner, context, state)),
                );
            }
        }
        self.link.connection().await?;
        let result = self.link.send(&call).await;
        if result.is_err() && record.state == State::Working {
            let mut doubtful = self.doubtful.lock();
            doubtful.push_front((member, DOUBT_ROUNDS));
            doubtful.truncate(MAX_DOUBTFUL);
        }
        result
    }

    async fn list(&self, query: &Query) -> Result<Listing, StoreError> {
        let from = query.after.as_ref().map(|after| member(after.updated, &after.id));
        let to = query.since.map(|since| member(since, ""));
        let range = [
            from.map_or_else(|| "+".into(), |member| format!("({member}")),
            to.map_or_else(|| "-".into(), |member| format!("[{member}")),
        ];
        let index = index(query.owner, query.context_id.as_deref(), query.state);
        self.page(index, range, query.limit, Listing::SIZE).await
    }

    fn may_have_alias(&self, _: u128) -> bool {
        true
    }

    async fn aliased(&self, key: u128) -> Result<Vec<Bytes>, StoreError> {
        let all = ["+".into(), "-".into()];
        Ok(self.page(alias_index(key), all, Record::ALIASED, usize::MAX).await?.bodies)
    }

    async fn revisions(&self, ids: &[String]) -> Result<Vec<u64>, StoreError> {
        let key = self.link.key("revisions", "");
        let found: Vec<Option<u64>> = self.link.send(redis::cmd("HMGET").arg(key).arg(ids)).await?;
        Ok(found.into_iter().map(Option::unwrap_or_default).collect())
    }

    async fn orphans(&self) -> Result<Vec<String>, StoreError> {
        self.link.connection().await?;
        let mut call = self.link.call("orphans");
        call.arg(&self.link.replica).arg(milliseconds(LEASE)).arg(milliseconds(SILENCE));
        self.doubtful.lock().retain_mut(|(member, rounds)| {
            call.arg(&*member);
            *rounds -= 1;
            *rounds > 0
        });
        self.link.send(&call).await
    }

    async fn value(&self, key: &str) -> Result<Option<Versioned>, StoreError> {
        let key = self.link.key("value:", key);
        let (revision, body): (Option<u64>, Option<Bytes>) =
            self.link.send(redis::cmd("HMGET").arg(key).arg("revision").arg("body")).await?;
        Ok(revision.zip(body).map(|(revision, body)| Versioned { revision, body }))
    }

    async fn put_value(
        &self,
        key: &str,
        revision: u64,
        body: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<bool, StoreError> {
        let lifetime = lifetime.map(|lifetime| milliseconds(lifetime).to_string());
        let mut call = self.link.call("put_value");
        call.arg(key).arg(revision).arg(lifetime.unwrap_or_default());
        self.link.send(call.arg(self.link.retention.size).arg(&body[..])).await
    }
}

/// Each filter of a list has its own index, so that a page and its total cost no search.
fn index(owner: Owner, context: Option<&str>, state: Option<State>) -> String {
    let scope = context.map_or(owner, |context| owner.within(["list", context]));
    format!("index:{:x}:{}", scope.0, state.map_or("all", State::name))
}

fn alias_index(key: u128) -> String {
    format!("index:{key:x}:alias")
}

/// Members sort as cursors do.
fn member(updated: Timestamp, id: &str) -> String {
    format!("{:016x}{id}", updated.0.max(0))
}
