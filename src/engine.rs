//! A task's life: start, continue, cancel, subscribe, deadline. Every protocol comes through here.

mod admit;
mod conversation;
mod detached;
mod live;
mod observe;
mod place;
mod retry;
mod run;
mod service;
mod subscription;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use http::{Extensions, HeaderMap};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::detached::Detached;
use self::live::Live;
pub use self::observe::{Observer, Report};
use self::retry::Retries;
pub use self::service::Service;
pub use self::subscription::Subscription;
use crate::store::{Page, Query, Store, StoreError};
use crate::task::{Caller, Failure, Json, Message, Owner, Platform, State, Status, Task, Webhook};

/// How often a shared store is searched for the tasks of a dead replica.
const ORPHAN_INTERVAL: Duration = Duration::from_secs(1);

const MAX_WEBHOOKS: usize = 10;

pub struct Engine {
    store: Store,
    observers: Vec<Arc<dyn Observer>>,
    /// The turns that run here and whose tasks are in the store.
    live: Mutex<HashMap<String, Arc<Live>>>,
    retries: Retries,
    work: TaskTracker,
    is_closed: AtomicBool,
    releasing: CancellationToken,
}

/// A message for a skill, in no particular protocol.
pub struct Request {
    pub caller: Arc<Caller>,
    pub owner: Owner,
    pub message: Message,
    pub target: Target,
    pub skill: Option<String>,
    pub context_id: Option<String>,
    pub metadata: Option<Json>,
    /// A task from the platform is stored only while somebody may come back for it.
    pub platform: Option<Platform>,
    /// Can only shorten the deadline.
    pub timeout: Option<Duration>,
    pub webhook: Option<Webhook>,
    pub arrival: Arrival,
}

/// How a request came in.
pub struct Arrival {
    pub at: Instant,
    /// A label for logs and metrics.
    pub protocol: &'static str,
    /// Headers to pass on to the agent.
    pub headers: HeaderMap,
    /// Goes on to the turn, for observers.
    pub extensions: Extensions,
}

pub enum Target {
    New,
    /// The id of a paused task.
    Task(String),
    /// An id that the caller made up. [`Engine::send`] takes a request with the same `content`
    /// fingerprint as a retry, and any other as the answer to a question or else a new task.
    Alias {
        name: String,
        content: u128,
    },
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Failure),
    #[error("there is no such task")]
    NotFound,
    #[error("the task has already ended as {}", .0.name())]
    Ended(State),
    #[error("the task is still working; wait for it to ask a question, or start a new task")]
    Busy,
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Refused(error.into())
    }
}

impl Request {
    pub fn new(caller: Arc<Caller>, message: Message, arrival: Arrival) -> Self {
        Self {
            owner: caller.owner,
            caller,
            message,
            target: Target::New,
            skill: None,
            context_id: None,
            metadata: None,
            platform: None,
            timeout: None,
            webhook: None,
            arrival,
        }
    }
}

impl Engine {
    /// Fails the tasks that an earlier process left running, before anybody can read them.
    pub async fn open(store: Store, observers: Vec<Arc<dyn Observer>>) -> Result<Arc<Self>, Error> {
        let engine = Arc::new(Self {
            store,
            observers,
            live: Mutex::default(),
            retries: Retries::default(),
            work: TaskTracker::new(),
            is_closed: AtomicBool::new(false),
            releasing: CancellationToken::new(),
        });
        if !engine.store.is_shared() {
            engine.fail_orphans().await?;
            return Ok(engine);
        }
        let weak = Arc::downgrade(&engine);
        tokio::spawn(async move {
            while let Some(engine) = weak.upgrade() {
                // The store logs its own outage, and the next round tries again.
                let _ = engine.fail_orphans().await;
                drop(engine);
                tokio::time::sleep(ORPHAN_INTERVAL).await;
            }
        });
        Ok(engine)
    }

    /// Runs a turn and gives the task once it has ended or paused. Dropping the future does not
    /// stop the turn. A completed task that is not `listed` is a direct answer or the platform's.
    pub async fn send(
        self: &Arc<Self>,
        service: Arc<Service>,
        request: Request,
    ) -> Result<Arc<Task>, Error> {
        // Boxed once, since each future that it passes through would hold room for it.
        let request = Box::new(request);
        if let Target::Alias { name, content } = &request.target {
            let (key, content) = (request.owner.alias(name), *content);
            return self.send_once(service, request, key, content).await;
        }
        let engine = self.clone();
        Detached::new(async move {
            let run = engine.admit(service, request).await?;
            Ok(Arc::new(run.finish(run::Audience::Blocking).await?))
        })
        .await
    }

    /// Starts a turn, and gives the stored task with the events that follow, to the turn's end.
    pub async fn start(
        self: &Arc<Self>,
        service: Arc<Service>,
        request: Request,
    ) -> Result<(Task, Subscription), Error> {
        let engine = self.clone();
        Detached::new(async move {
            let mut run = engine.admit(service, Box::new(request)).await?;
            run.place.publish().await?;
            let subscribed = Subscription::to_turn(engine, run.place.live.clone());
            tokio::spawn(run.finish(run::Audience::Subscribers));
            Ok(subscribed)
        })
        .await
    }

    pub async fn get(&self, owner: Owner, id: &str) -> Result<Task, Error> {
        let mut task = self.owned(owner, id).await?;
        self.add_progress(&mut task);
        Ok(task)
    }

    /// The id of the newest task to which `owner` gave this name.
    pub async fn resolve(&self, owner: Owner, alias: &str) -> Result<Option<String>, Error> {
        let tasks = self.store.aliased(owner.alias(alias)).await?;
        Ok(tasks.into_iter().find(|task| task.listed).map(|task| task.id))
    }

    pub async fn list(&self, query: &Query) -> Result<Page, Error> {
        // Without an identity, knowing the context id is the only proof of ownership.
        if query.owner == Owner::ANONYMOUS && query.context_id.is_none() {
            return Ok(Page { tasks: Vec::new(), total: 0, next: None });
        }
        Ok(self.store.list(query).await?)
    }

    /// Gives the task as it is, and the events that follow until it ends, across pauses.
    pub async fn subscribe(
        self: &Arc<Self>,
        owner: Owner,
        id: &str,
    ) -> Result<(Task, Subscription), Error> {
        let task = self.owned(owner, id).await?;
        if task.status.state.is_final() {
            return Err(Error::Ended(task.status.state));
        }
        Ok(Subscription::to_task(self.clone(), task))
    }

    /// The process that runs the task sees the new state in the store, and stops. A paused task
    /// has no request of its own left, so the agent is told of it with `headers`.
    pub async fn cancel(
        self: &Arc<Self>,
        service: Arc<Service>,
        caller: Arc<Caller>,
        headers: HeaderMap,
        id: &str,
    ) -> Result<Task, Error> {
        let (engine, id) = (self.clone(), id.to_owned());
        Detached::new(async move {
            let mut paused = None;
            let cancel = |task: &mut Task| {
                if task.status.state.is_final() {
                    return Err(Error::Ended(task.status.state));
                }
                engine.add_progress(task);
                paused = task.resume.take();
                task.status = Status::new(State::Canceled);
                Ok(())
            };
            let task = engine.update(caller.owner, &id, cancel).await?;
            engine.announce(&task);
            if let Some(resume) = paused {
                engine.cancel_paused(&service, caller, headers, &task, resume);
            }
            Ok(task)
        })
        .await
    }

    /// Adds a webhook, or replaces the one with the same id.
    pub async fn set_webhook(
        &self,
        owner: Owner,
        id: &str,
        webhook: Webhook,
    ) -> Result<Task, Error> {
        self.update(owner, id, |task| add_webhook(task, webhook.clone())).await
    }

    pub async fn remove_webhook(&self, owner: Owner, id: &str, webhook: &str) -> Result<(), Error> {
        if self.owned(owner, id).await?.webhooks.iter().all(|known| known.id != webhook) {
            return Ok(());
        }
        let remove = |task: &mut Task| {
            task.webhooks.retain(|known| known.id != webhook);
            Ok(())
        };
        self.update(owner, id, remove).await.map(drop)
    }

    /// How many turns are running, or still have something to tell the store or the agent.
    pub fn running(&self) -> usize {
        self.work.len()
    }

    /// From now on, a turn that would call the agent is refused. Retries still join theirs.
    pub fn refuse_new_turns(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
    }

    /// Ends the subscriptions to tasks that are not running here, now or from when they pause.
    pub fn release_subscribers(&self) {
        self.releasing.cancel();
    }

    /// Ask after taking a place among the running work, so that a drain sees one or the other.
    pub fn check_open(&self) -> Result<(), Failure> {
        match self.is_closed.load(Ordering::SeqCst) {
            true => Err(Failure::overloaded("this sidecar is shutting down; send it again")),
            false => Ok(()),
        }
    }

    /// Waits for a moment at which nothing is running.
    pub async fn idle(&self) {
        self.work.close();
        self.work.wait().await;
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    async fn owned(&self, owner: Owner, id: &str) -> Result<Task, Error> {
        self.store
            .get(id)
            .await?
            .filter(|task| task.owner == owner && task.listed)
            .ok_or(Error::NotFound)
    }

    async fn update(
        &self,
        owner: Owner,
        id: &str,
        mut change: impl FnMut(&mut Task) -> Result<(), Error>,
    ) -> Result<Task, Error> {
        loop {
            let mut task = self.owned(owner, id).await?;
            change(&mut task)?;
            if self.store.put(&mut task).await? {
                return Ok(task);
            }
        }
    }

    fn live(&self, id: &str) -> Option<Arc<Live>> {
        self.live.lock().get(id).cloned()
    }

    /// Text and status lines reach the store only when the turn ends.
    fn add_progress(&self, task: &mut Task) {
        if task.status.state == State::Working
            && let Some(live) = self.live(&task.id)
        {
            let Task { status, artifacts, .. } = live.snapshot();
            if status.state == State::Working {
                (task.status, task.artifacts) = (status, artifacts);
            }
        }
    }

    fn announce(&self, task: &Task) {
        self.observers.iter().for_each(|observer| observer.state_changed(task));
    }

    async fn fail_orphans(&self) -> Result<(), StoreError> {
        for id in self.store.orphans().await? {
            let is_orphan =
                |task: &Task| task.status.state == State::Working && self.live(&id).is_none();
            let Some(mut task) = self.store.get(&id).await?.filter(is_orphan) else { continue };
            task.status = Status::failed(Failure::internal(
                "the sidecar stopped while the task was running; the agent may have done part of the work",
            ));
            if let Some(alias) = &mut task.alias {
                alias.undelivered = true;
            }
            if self.store.put(&mut task).await? {
                tracing::warn!(task = id, "failed a task whose sidecar had stopped");
                self.announce(&task);
            }
        }
        Ok(())
    }
}

fn add_webhook(task: &mut Task, webhook: Webhook) -> Result<(), Error> {
    task.webhooks.retain(|known| known.id != webhook.id);
    if task.webhooks.len() >= MAX_WEBHOOKS {
        return Err(Failure::invalid_request(format!(
            "a task can have at most {MAX_WEBHOOKS} webhooks"
        ))
        .into());
    }
    task.webhooks.push(webhook);
    Ok(())
}
