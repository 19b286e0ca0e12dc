//! Push notifications: each new state of a task goes to its webhooks, in order.

mod guard;

use std::collections::{HashMap, VecDeque};
use std::net::Ipv4Addr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::{Host, Position, Url};

pub use self::guard::{Allowed, Guard};
use super::a2a::Dialect;
use super::a2a::write::Extent;
use crate::engine::Observer;
use crate::http::{Budget, Charge, Client, Origin, SendError};
use crate::task::{Failure, State, Task, Webhook, Writer};

const TIMEOUT: Duration = Duration::from_secs(10);

/// A webhook is stored with its task, and written again with each change.
const MAX_SIZE: usize = 16 * 1024;

/// The pause before the second attempt; each later one is twice as long, two minutes in all.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const ATTEMPTS: u32 = 9;

/// Enough for the attempt that is under way, and then one with the newest state.
const LAST_DELIVERIES: Duration = TIMEOUT.saturating_mul(2);

/// Every notification holds the whole task, so the oldest can go when this many wait.
const MAX_WAITING: usize = 8;

/// The bytes that may wait, and the requests that may be open, in all and for one server.
/// One slow server can so use up only its own share.
const MEMORY: usize = 256 << 20;
const SERVER_MEMORY: usize = 80 << 20;
const REQUESTS: usize = 512;
const SERVER_REQUESTS: usize = 32;

/// What a waiting notification costs beside its body, roughly.
const OVERHEAD: usize = 4096;

pub struct Webhooks {
    this: Weak<Self>,
    /// Asked before each attempt, so that a reload holds for what already waits.
    guard: Box<dyn Fn() -> Arc<Guard> + Send + Sync>,
    queues: Mutex<Queues>,
    all: Share,
    work: TaskTracker,
    stopping: CancellationToken,
}

/// A task's id and its webhook's.
type Key = (String, String);

#[derive(Default)]
struct Queues {
    by_webhook: HashMap<Key, Queue>,
    servers: HashMap<String, Weak<Share>>,
}

struct Queue {
    waiting: VecDeque<Notification>,
    /// Of the newest task that was queued.
    revision: u64,
    worker: AbortHandle,
}

struct Notification {
    destination: Destination,
    body: Bytes,
    server: Arc<Share>,
    _charges: [Charge; 2],
}

struct Share {
    memory: Budget,
    requests: Semaphore,
}

impl Webhooks {
    pub fn new(guard: impl Fn() -> Arc<Guard> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            guard: Box::new(guard),
            queues: Mutex::default(),
            all: Share::new(MEMORY, REQUESTS),
            work: TaskTracker::new(),
            stopping: CancellationToken::new(),
        })
    }

    /// What still waits would be lost, so pauses are cut short and a state that fails gives way to
    /// a newer one.
    pub async fn finish(&self) {
        self.stopping.cancel();
        self.work.close();
        if timeout(LAST_DELIVERIES, self.work.wait()).await.is_err() {
            tracing::warn!(webhooks = self.work.len(), "stopping with notifications undelivered");
        }
    }

    /// Refuses a webhook that could never be called.
    pub(super) fn check(&self, webhook: &Webhook) -> Result<(), Failure> {
        if Destination::of(webhook)?.is_plainly_barred(&(self.guard)()) {
            return Err(Failure::invalid_request(
                "the webhook's address is not public, and this agent's push.allow does not list it",
            ));
        }
        Ok(())
    }

    /// The task may have ended or paused just before its caller got to add the webhook.
    pub(super) fn added(&self, task: &Task, webhook: &Webhook) {
        if task.status.state != State::Working {
            self.notify(task, webhook);
        }
    }

    pub(super) fn removed(&self, task_id: &str, webhook_id: &str) {
        let key = (task_id.to_owned(), webhook_id.to_owned());
        if let Some(queue) = self.queues.lock().by_webhook.remove(&key) {
            queue.worker.abort();
        }
    }

    fn notify(&self, task: &Task, webhook: &Webhook) {
        let (Ok(destination), Some(this)) = (Destination::of(webhook), self.this.upgrade()) else {
            return;
        };
        let mut out = Writer::default();
        destination.dialect.tagged_task(&mut out, task, Extent::WHOLE);
        let body = out.into_bytes();

        let mut queues = self.queues.lock();
        let server = queues.share_of(destination.server());
        let mut charges = [self.all.memory.charge(), server.memory.charge()];
        if charges.iter_mut().any(|charge| charge.grow_to(body.len() + OVERHEAD).is_err()) {
            let server = destination.server();
            return tracing::warn!(
                task = task.id,
                server,
                "dropped a notification: too many are waiting"
            );
        }
        let key = (task.id.clone(), webhook.id.clone());
        let queue = queues.by_webhook.entry(key).or_insert_with_key(|key| Queue {
            waiting: VecDeque::new(),
            revision: 0,
            worker: self.work.spawn(this.drain(key.clone())).abort_handle(),
        });
        // Two writers of one task can announce their states in the wrong order.
        if task.revision > queue.revision {
            queue.revision = task.revision;
            if queue.waiting.len() == MAX_WAITING {
                queue.waiting.pop_front();
            }
            queue.waiting.push_back(Notification { destination, body, server, _charges: charges });
        }
    }

    async fn drain(self: Arc<Self>, key: Key) {
        while let Some(notification) = self.take(&key) {
            self.deliver(&key, &notification).await;
        }
    }

    fn take(&self, key: &Key) -> Option<Notification> {
        let queues = &mut self.queues.lock().by_webhook;
        let next = queues.get_mut(key)?.waiting.pop_front();
        if next.is_none() {
            queues.remove(key);
        }
        next
    }

    async fn deliver(&self, key: &Key, notification: &Notification) {
        let Notification { destination, body, server, .. } = notification;
        for attempt in 1..=ATTEMPTS {
            let permits = (server.requests.acquire().await, self.all.requests.acquire().await);
            let Err(error) = destination.post(body.clone(), (self.guard)()).await else {
                return;
            };
            drop(permits);
            if !error.may_pass || attempt == ATTEMPTS || self.must_give_way(key) {
                let (task, server, reason) = (&key.0, destination.server(), error.reason);
                return tracing::warn!(task, server, attempt, "gave up on a webhook: {reason}");
            }
            let pause =
                self.stopping.run_until_cancelled(sleep(FIRST_PAUSE * (1 << (attempt - 1))));
            tokio::join!(pause, sleep(FIRST_PAUSE));
        }
    }

    /// The newest state holds all that those before it do, so at a shutdown only it is kept.
    fn must_give_way(&self, key: &Key) -> bool {
        let mut queues = self.queues.lock();
        let queue = queues.by_webhook.get_mut(key).filter(|_| self.stopping.is_cancelled());
        queue.is_some_and(|Queue { waiting, .. }| {
            waiting.drain(..waiting.len().saturating_sub(1));
            !waiting.is_empty()
        })
    }
}

impl Observer for Webhooks {
    fn state_changed(&self, task: &Task) {
        task.webhooks.iter().for_each(|webhook| self.notify(task, webhook));
    }
}

impl Queues {
    fn share_of(&mut self, server: &str) -> Arc<Share> {
        if let Some(share) = self.servers.get(server).and_then(Weak::upgrade) {
            return share;
        }
        // Idle servers are cleared out only when the table would otherwise grow.
        if self.servers.len() == self.servers.capacity() {
            self.servers.retain(|_, share| share.strong_count() > 0);
            self.servers.reserve(self.servers.len());
        }
        let share = Arc::new(Share::new(SERVER_MEMORY, SERVER_REQUESTS));
        self.servers.insert(server.to_owned(), Arc::downgrade(&share));
        share
    }
}

impl Share {
    fn new(memory: usize, requests: usize) -> Self {
        Self { memory: Budget::new(memory), requests: Semaphore::new(requests) }
    }
}

/// A webhook that has been found fit to call.
struct Destination {
    url: Url,
    origin: Origin,
    path: PathAndQuery,
    headers: HeaderMap,
    dialect: Dialect,
}

/// Why a notification did not arrive. It names neither the path nor a credential.
struct Undelivered {
    reason: String,
    may_pass: bool,
}

impl Destination {
    fn of(webhook: &Webhook) -> Result<Self, Failure> {
        let invalid = |problem: &str| Failure::invalid_request(format!("the webhook's {problem}"));
        let texts = [&webhook.id, &webhook.url].into_iter().chain(&webhook.schemes);
        let texts = texts.chain(&webhook.token).chain(&webhook.credentials);
        if texts.map(|text| text.len() + 1).sum::<usize>() > MAX_SIZE {
            return Err(invalid("settings are larger than 16 KiB"));
        }
        let not_http = || invalid("url must be an http or https URL");
        let url = Url::parse(&webhook.url).map_err(|_| not_http())?;
        let origin = Origin::of(&url).ok_or_else(not_http)?;
        let path =
            url[Position::BeforePath..Position::AfterQuery].parse().map_err(|_| not_http())?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("url must hold no password; put it in authentication"));
        }

        let (dialect, label) = match webhook.version == Dialect::V1.version() {
            true => (Dialect::V1, "application/a2a+json"),
            false => (Dialect::V03, "application/json"),
        };
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(label));
        headers.insert(USER_AGENT, HeaderValue::from_static("a2a-sidecar"));
        let header = |value: &str| {
            HeaderValue::from_str(value)
                .map_err(|_| invalid("token and credentials must fit in a header"))
        };
        if let Some(token) = &webhook.token {
            headers.insert("x-a2a-notification-token", header(token)?);
        }
        if let Some(credentials) = &webhook.credentials {
            let scheme = webhook.schemes.first().map_or("Bearer", String::as_str);
            headers.insert(AUTHORIZATION, header(&format!("{scheme} {credentials}"))?);
        }
        Ok(Self { url, origin, path, headers, dialect })
    }

    /// The scheme, host and port.
    fn server(&self) -> &str {
        &self.url[..Position::AfterPort]
    }

    /// What can be told without resolving a name.
    fn is_plainly_barred(&self, guard: &Guard) -> bool {
        let address = match self.url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            Some(Host::Domain("localhost")) => Ipv4Addr::LOCALHOST.into(),
            _ => return false,
        };
        !guard.permits(self.url.host_str().unwrap_or_default(), address)
    }

    /// The guard judges the very address that is connected to, so a name cannot change its mind.
    async fn post(&self, body: Bytes, guard: Arc<Guard>) -> Result<(), Undelivered> {
        let (mut origin, host) =
            (self.origin.clone(), self.url.host_str().unwrap_or_default().to_owned());
        origin.filter = Some(Arc::new(move |address| guard.permits(&host, address)));
        let mut request = Request::new(body.into());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.path.clone().into();
        *request.headers_mut() = self.headers.clone();

        let (reason, may_pass) = match timeout(TIMEOUT, Client::new(origin).send(request)).await {
            Ok(Ok(reply)) if reply.status().is_success() => return Ok(()),
            Ok(Ok(reply)) => {
                let status = reply.status();
                let is_busy =
                    matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
                (format!("it answered {status}"), is_busy || status.is_server_error())
            }
            Ok(Err(SendError::NotAllowed)) => {
                ("its address is not public, and push.allow does not list it".to_owned(), false)
            }
            Ok(Err(error)) => (error.to_string(), true),
            Err(_) => ("it did not answer in time".to_owned(), true),
        };
        Err(Undelivered { reason, may_pass })
    }
}
