//! Requests under an id that the caller made up: a retry never runs the agent again.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::admit::Start;
use super::run::Audience;
use super::{Detached, Engine, Error, Request, Service, Target};
use crate::task::{Alias, Owner, State, Task, ordered_id, uuid_from};

/// The requests that are being answered, by alias key and content.
#[derive(Default)]
pub(super) struct Retries(Mutex<HashMap<(u128, u128), Arc<Reply>, foldhash::fast::RandomState>>);

type Reply = SetOnce<Result<Arc<Task>, Error>>;

/// The callers that wait for one request: every holder of its reply but the table and the work.
pub(super) struct Waiting(Arc<Reply>);

impl Waiting {
    pub(super) fn is_empty(&self) -> bool {
        Arc::strong_count(&self.0) <= 2
    }
}

impl Engine {
    pub(super) async fn send_once(
        self: &Arc<Self>,
        service: Arc<Service>,
        request: Box<Request>,
        key: u128,
        content: u128,
    ) -> Result<Arc<Task>, Error> {
        let (reply, is_first) = match self.retries.0.lock().entry((key, content)) {
            Entry::Occupied(entry) => (entry.get().clone(), false),
            Entry::Vacant(entry) => (entry.insert(Arc::default()).clone(), true),
        };
        if is_first {
            let (engine, waiting) = (self.clone(), Waiting(reply.clone()));
            Detached::new(async move {
                let mut result = engine.answer(service, request, key, content, &waiting).await;
                if let Ok(task) = &mut result {
                    engine.note_delivery(task, &waiting).await;
                }
                engine.retries.0.lock().remove(&(key, content));
                let _ = waiting.0.set(result.map(Arc::new));
            })
            .await;
        }
        reply.wait().await.clone()
    }

    async fn answer(
        self: &Arc<Self>,
        service: Arc<Service>,
        request: Box<Request>,
        key: u128,
        content: u128,
        waiting: &Waiting,
    ) -> Result<Task, Error> {
        let is_open = |task: &Task| {
            task.alias.as_ref().is_some_and(|alias| {
                alias.requests.contains(&content)
                    && (alias.undelivered || !task.status.state.is_final())
            })
        };
        let mut known = self.store.aliased(key).await?;
        if let Some(position) = known.iter().position(is_open) {
            return self.follow(known.swap_remove(position)).await;
        }
        let (start, earlier) = self.start_under_alias(known, &request, key, content).await?;
        if let Some(task) = earlier.filter(is_open) {
            return self.follow(task).await;
        }
        match self.admit_as(service, request, start).await {
            Ok(run) => run.finish(Audience::Retriers(waiting)).await,
            // Another replica was quicker, with this same request or with another answer.
            Err(Error::Busy) => {
                let has_request = |task: &Task| {
                    task.alias.as_ref().is_some_and(|alias| alias.requests.contains(&content))
                };
                let winner = self.store.aliased(key).await?.into_iter().find(has_request);
                self.follow(winner.ok_or(Error::Busy)?).await
            }
            Err(error) => Err(error),
        }
    }

    /// How the request starts, and the task that already has the id that replicas would choose.
    /// There can be one under a much used alias, of which `known` holds only the newest tasks.
    pub(super) async fn start_under_alias(
        &self,
        known: Vec<Task>,
        request: &Request,
        key: u128,
        content: u128,
    ) -> Result<(Start, Option<Task>), Error> {
        let may_be_taken = self.store.is_shared() && !known.is_empty();
        let mut start = Start::for_alias(known, request, key, content, self.store.is_shared());
        if may_be_taken
            && let Start::New { id, .. } = &mut start
            && let Some(earlier) = self.store.get(id).await?
        {
            *id = ordered_id();
            return Ok((start, Some(earlier)));
        }
        Ok((start, None))
    }

    /// Waits for a turn that runs elsewhere.
    async fn follow(&self, mut task: Task) -> Result<Task, Error> {
        while task.status.state == State::Working {
            self.store.changed(&task.id, task.revision).await;
            task = self.store.get(&task.id).await?.ok_or(Error::NotFound)?;
        }
        Ok(task)
    }

    /// A result is kept for a retry exactly when no caller is here to take it.
    async fn note_delivery(&self, task: &mut Task, waiting: &Waiting) {
        while task.status.state.is_final()
            && let Some(alias) =
                task.alias.as_mut().filter(|alias| alias.undelivered != waiting.is_empty())
        {
            alias.undelivered = !alias.undelivered;
            if !matches!(self.store.put(task).await, Ok(true)) {
                return;
            }
        }
    }
}

impl Start {
    /// The answer to a question under this alias, if one is open, or else a new task.
    fn for_alias(
        mut known: Vec<Task>,
        request: &Request,
        key: u128,
        content: u128,
        is_shared: bool,
    ) -> Self {
        let awaits_this = |task: &Task| {
            task.status.state.is_paused()
                && request.skill.as_deref().is_none_or(|skill| skill == &*task.skill)
                && request.context_id.as_ref().is_none_or(|context| *context == task.context_id)
        };
        if let Some(position) = known.iter().position(awaits_this) {
            let mut task = known.swap_remove(position);
            task.alias.iter_mut().for_each(|alias| alias.requests.push(content));
            return Self::Continue(Box::new(task));
        }
        let id = match is_shared {
            // Two replicas that get one request choose one id, so only one of them can store it.
            true => {
                let started_by_this = |task: &&Task| {
                    task.alias
                        .as_ref()
                        .is_some_and(|alias| alias.requests.first() == Some(&content))
                };
                let previous = known.iter().find(started_by_this).map_or("", |task| &task.id);
                uuid_from(Owner(key).within([&content.to_string(), previous]).0.to_le_bytes())
            }
            false => ordered_id(),
        };
        let alias = match &request.target {
            Target::Alias { name, .. } => {
                Some(Alias { name: name.clone(), key, requests: vec![content], undelivered: false })
            }
            _ => None,
        };
        Self::New { id, alias }
    }
}
