//! Requests that go to the agent as they are, for the clients that it had before the sidecar.

mod headers;
mod paths;
mod relay;

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use hyper::body::{Body as _, Incoming};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::task_tracker::TaskTrackerToken;

pub use self::paths::Prefix;
use self::relay::Relay;
use super::routes::{linger, read};
use super::{Server, Site};
use crate::agent::Agent;
use crate::auth::{Identity, Names, Visit};
use crate::http::{Body, Peer, SendError};
use crate::protocol::{add_failure_headers, http_status, json_response};
use crate::task::{Caller, Code, Failure};

pub struct Passthrough {
    pub prefixes: Vec<Prefix>,
    /// Without a list, no credentials are asked for.
    pub callers: Option<Names>,
    /// Set on every request.
    pub headers: HeaderMap,
}

/// One request on its way through.
pub(super) struct Passage<'a> {
    passthrough: &'a Passthrough,
    agent: &'a Agent,
    server: &'a Server,
    site: &'a Site,
    peer: &'a Peer,
    head: &'a Parts,
}

struct Admitted {
    caller: Arc<Caller>,
    /// The body, if it had to be read to check a signature.
    signed: Option<Bytes>,
    /// Among the running requests, of the process and of the caller.
    place: (TaskTrackerToken, Option<OwnedSemaphorePermit>),
}

impl<'a> Passage<'a> {
    /// Nothing unless the path is listed.
    pub(super) fn of(
        server: &'a Server,
        site: &'a Site,
        peer: &'a Peer,
        head: &'a Parts,
    ) -> Option<Self> {
        let (passthrough, agent) = (site.passthrough.as_ref()?, site.agent.as_ref()?);
        let is_listed = passthrough.prefixes.iter().any(|prefix| prefix.covers(head.uri.path()));
        is_listed.then_some(Self { passthrough, agent, server, site, peer, head })
    }

    pub(super) async fn handle(self, mut body: Incoming) -> Response<Body> {
        let upgrade = self.head.headers.get(UPGRADE);
        if upgrade.is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket")) {
            let failure = Failure::invalid_request("WebSockets are not passed through");
            return refuse(StatusCode::NOT_IMPLEMENTED, &failure);
        }
        let passed = match self.admit(&mut body).await {
            Ok(admitted) => self.pass(admitted, body).await,
            Err(failure) => {
                linger(self.head, body);
                Err(failure)
            }
        };
        passed.unwrap_or_else(|failure| refuse(http_status(failure.code), &failure))
    }

    async fn admit(&self, body: &mut Incoming) -> Result<Admitted, Failure> {
        if !paths::is_plain(self.head.uri.path()) {
            return Err(Failure::invalid_request(
                "a path with `..`, a control character or a doubtful escape is not passed through",
            ));
        }
        let (caller, signed) = self.identify(body).await?;
        if self.passthrough.callers.as_ref().is_some_and(|listed| !listed.contains(&caller.name)) {
            tracing::warn!(caller = caller.name, "refused: not one of agent.passthrough.callers");
            return Err(Failure::new(Code::Forbidden, "this caller may not use this path"));
        }
        let passing = &self.server.drain.passing;
        let place = (passing.token(), caller.take_slot()?);
        self.server.engine.check_open()?;
        if passing.len() > self.site.service.max_tasks {
            return Err(Failure::overloaded(
                "too many requests are passing through (limits.tasks)",
            ));
        }
        Ok(Admitted { caller, signed, place })
    }

    async fn identify(&self, body: &mut Incoming) -> Result<(Arc<Caller>, Option<Bytes>), Failure> {
        let Self { site, peer, head, .. } = *self;
        // With no method set, the check below is still what keeps web pages out.
        if self.passthrough.callers.is_none() && site.auth.methods().is_some() {
            return Ok((Caller::anonymous(), None));
        }
        let _uploading = peer.uploads.clone();
        let (public_url, store) = (site.public_url.as_ref(), self.server.engine.store());
        match site.auth.identify(Visit { head, peer, public_url, store }).await? {
            Identity::Proven(caller) => Ok((caller, None)),
            signed => {
                let body = read(site, head, body).await?;
                let (caller, body) = signed.confirm(body, &site.limits.budget).await?;
                Ok((caller, Some(body)))
            }
        }
    }

    async fn pass(&self, admitted: Admitted, body: Incoming) -> Result<Response<Body>, Failure> {
        let Self { agent, site, peer, head, .. } = *self;
        let Admitted { caller, signed, place } = admitted;
        let mut sent = headers::for_agent(head, peer);
        if self.passthrough.callers.is_some() {
            site.auth.remove_credentials(&mut sent, &caller);
        }
        sent.extend(self.passthrough.headers.clone());
        let mut request = Request::new(match signed {
            Some(bytes) => {
                sent.remove(CONTENT_ENCODING);
                sent.insert(CONTENT_LENGTH, bytes.len().into());
                bytes.into()
            }
            None => {
                // Left to itself, hyper would drop a GET's body of unknown length.
                if !body.is_end_stream() && !sent.contains_key(CONTENT_LENGTH) {
                    sent.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
                }
                Body::stream(Relay::new(body, site.limits.idle, peer.uploads.clone()))
            }
        });
        *request.method_mut() = head.method.clone();
        *request.uri_mut() = head.uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
        *request.headers_mut() = sent;

        let reply = tokio::time::timeout(site.service.timeout, agent.client.send(request)).await;
        let reply = reply.map_err(|_| {
            Failure::new(Code::Timeout, "the agent did not answer in time (agent.timeout)")
        })?;
        let (reply, body) = reply.map_err(|error| self.failure(&error))?.into_parts();
        tracing::debug!(caller = caller.name, status = reply.status.as_u16(), "passed through");
        let mut response = Response::new(Body::stream(Relay::new(body, agent.limits.idle, place)));
        *response.status_mut() = reply.status;
        *response.headers_mut() = headers::for_caller(reply.headers, &agent.url);
        Ok(response)
    }

    fn failure(&self, error: &SendError) -> Failure {
        match error {
            SendError::Broken(error) if error.is_user() => {
                Failure::invalid_request("the request's body stalled or broke off")
            }
            error => self.agent.send_failure(error),
        }
    }
}

fn refuse(status: StatusCode, failure: &Failure) -> Response<Body> {
    let mut response = json_response(status, |out| {
        out.object(|members| {
            members.field("error", failure.message.as_str());
            members.field("code", failure.code.name());
        });
    });
    add_failure_headers(response.headers_mut(), failure);
    response
}
