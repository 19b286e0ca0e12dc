//! The agent's own HTTP API, run as a [`Skill`](crate::task::Skill) through a mapping.

mod frames;
mod health;
mod skill;

use std::sync::Arc;
use std::time::Duration;

use http::header::LOCATION;
use http::{HeaderMap, Response, StatusCode, Uri};
use url::{Position, Url};

pub use self::frames::Decoder;
pub use self::health::Health;
pub use self::skill::MappedSkill;
use crate::http::{Client, Limits, ReadError, ReplyBody, SendError};
use crate::mapping::{Frame, Outgoing, Reply, Scope, Secrets, Step};
use crate::task::{Code, Failure, Saved};

/// How long a task waits for an agent that is still starting.
pub const CONNECT_PATIENCE: Duration = Duration::from_secs(5);

const MAX_REDIRECTS: usize = 3;

/// A process that dies may close its connections a moment before its listener.
const DYING_TIME: Duration = Duration::from_millis(25);

/// The server behind the sidecar.
pub struct Agent {
    /// Without a user name or a password.
    pub url: Url,
    pub client: Client,
    pub limits: Limits,
    pub health: Health,
    pub secrets: Arc<Secrets>,
}

/// Sees a turn's traffic with the agent. An observer puts an `Arc<dyn Tap>` into the turn's
/// extensions. Nothing that it is given has been scrubbed of secrets.
pub trait Tap: Send + Sync {
    /// Before its request is made, which may fail.
    fn entered(&self, step: &Step, scope: &Scope, saved: &Saved);

    fn sent(&self, request: &Outgoing);

    fn replied(&self, reply: &Reply);

    /// `rules` has the positions of those that matched.
    fn received(&self, frame: &Frame, rules: &[usize]);
}

impl Agent {
    /// Sends what `render` gives, again for each redirect that keeps the method and the origin.
    async fn send(
        &self,
        forwarded: &HeaderMap,
        render: impl Fn() -> Result<Outgoing, Failure>,
    ) -> Result<Response<ReplyBody>, Failure> {
        let mut moved_to = None;
        for _ in 0..=MAX_REDIRECTS {
            let (uri, reply) = {
                let request = self.complete(render()?, forwarded, moved_to.take())?;
                (request.uri().clone(), self.client.send(request.map(Into::into)))
            };
            let reply = match self.limits.idle {
                Some(idle) => tokio::time::timeout(idle, reply)
                    .await
                    .map_err(|_| self.read_failure(ReadError::Stalled(idle)))?,
                None => reply.await,
            };
            let reply = reply.map_err(|error| self.send_failure(&error))?;
            moved_to = self.redirect(&uri, &reply).map(Box::new);
            if moved_to.is_none() {
                return Ok(reply);
            }
        }
        Err(Failure::new(Code::AgentError, "the agent keeps redirecting the request"))
    }

    fn complete(
        &self,
        mut request: Outgoing,
        forwarded: &HeaderMap,
        moved_to: Option<Box<Uri>>,
    ) -> Result<Outgoing, Failure> {
        if request.body().iter().map(bytes::Bytes::len).sum::<usize>() > self.limits.body {
            return Err(Failure::new(
                Code::PayloadTooLarge,
                format!("the request to the agent {}", ReadError::TooLarge(self.limits.body)),
            ));
        }
        for name in forwarded.keys() {
            if !request.headers().contains_key(name) {
                request.headers_mut().extend(
                    forwarded.get_all(name).iter().map(|value| (name.clone(), value.clone())),
                );
            }
        }
        if let Some(uri) = moved_to {
            *request.uri_mut() = *uri;
        }
        Ok(request)
    }

    fn redirect(&self, from: &Uri, reply: &Response<ReplyBody>) -> Option<Uri> {
        if !matches!(
            reply.status(),
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        ) {
            return None;
        }
        let target = self
            .url
            .join(&from.to_string())
            .ok()?
            .join(reply.headers().get(LOCATION)?.to_str().ok()?)
            .ok()?;
        (target.origin() == self.url.origin())
            .then(|| target[Position::BeforePath..Position::AfterQuery].parse().ok())?
    }

    /// A reply with no length and no chunks ends in a close whether it is whole or the agent has
    /// crashed. What tells the two apart is that the agent is still there.
    async fn confirm_close(&self) -> Result<(), Failure> {
        tokio::time::sleep(DYING_TIME).await;
        self.client.probe().await.map_err(|error| {
            tracing::warn!(agent = self.address(), "after its reply closed: {error}");
            Failure::new(Code::AgentError, "the agent stopped, so its reply may be cut short")
        })
    }

    /// The address for the log, without a query that may hold a key.
    pub fn address(&self) -> &str {
        &self.url[..Position::AfterPath]
    }

    pub fn send_failure(&self, error: &SendError) -> Failure {
        tracing::warn!(agent = self.address(), "{error}");
        match error {
            SendError::Unreachable(_) | SendError::NotAllowed => {
                Failure::new(Code::AgentUnavailable, "the agent cannot be reached").retry_after(1)
            }
            SendError::Tls(_) => {
                Failure::new(Code::AgentUnavailable, "the TLS handshake with the agent failed")
            }
            SendError::Broken(error) if error.is_parse() => {
                Failure::invalid_reply("the agent's reply is not HTTP")
            }
            SendError::Broken(_) => {
                Failure::new(Code::AgentError, "the agent closed the connection before it answered")
            }
        }
    }

    fn read_failure(&self, error: ReadError) -> Failure {
        tracing::warn!(
            agent = self.address(),
            cause = std::error::Error::source(&error).map(ToString::to_string),
            "the reply {error}"
        );
        match error {
            ReadError::Exhausted(error) => Failure::overloaded(error.to_string()),
            ReadError::Stalled(_) | ReadError::TooSlow => {
                Failure::new(Code::Timeout, format!("the agent {error} (agent.idle_timeout)"))
            }
            ReadError::Broken(_) => {
                Failure::new(Code::AgentError, format!("the agent's reply {error}"))
            }
            ReadError::TooLarge(_) | ReadError::UnknownEncoding => {
                Failure::invalid_reply(format!("the agent's reply {error}"))
            }
        }
    }
}
