//! Which handler a request goes to, and what is checked on the way.

use std::future::poll_fn;
use std::sync::LazyLock;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ALLOW, EXPECT};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};

use super::passthrough::Passage;
use super::{Admitted, Server, Site, handshake};
use crate::auth::Visit;
use crate::http::{Body, Chunks, Peer, ReadError};
use crate::protocol::a2a::{Endpoint, Route};
use crate::protocol::{Call, json_response, platform};
use crate::task::{Code, Failure};

/// How long the rest of a refused body is read and dropped. Closing at once would reset the
/// connection, and the client would never see the refusal.
const LINGER: Duration = Duration::from_secs(2);

const PLATFORM: &str = "/a2a/tasks";

const NO_ROUTE: &str = "there is no such route; the card is at /.well-known/agent-card.json, and tasks go to POST / (A2A) or POST /a2a/tasks";

/// The header of every reply to HEAD by which `doctor` tells one process from another.
pub const INSTANCE: HeaderName = HeaderName::from_static("sidecar-instance");

impl Server {
    pub async fn respond(&self, peer: &Peer, head: &mut Parts, body: Incoming) -> Response<Body> {
        static ID: LazyLock<u64> = LazyLock::new(rand::random);
        let site = self.site.load_full();
        let outlet = self.watcher.get().and_then(|watcher| watcher.arrived(head, &site));
        let mut response = route(self, &site, peer, head, body).await;
        if head.method == Method::HEAD {
            response.headers_mut().insert(INSTANCE, (*ID).into());
        }
        match outlet {
            Some(outlet) => outlet(response),
            None => response,
        }
    }
}

async fn route(
    server: &Server,
    site: &Site,
    peer: &Peer,
    head: &Parts,
    body: Incoming,
) -> Response<Body> {
    let arrived = Instant::now();
    let is_for = |route| site.card.address.names(head.uri.path(), route);
    if head.method == Method::POST && is_for(PLATFORM) {
        return match admit(server, site, peer, head, body, arrived).await {
            Ok(call) => platform::handle(call).await,
            Err(failure) => platform::refuse(&failure, arrived),
        };
    }
    if matches!(head.method, Method::GET | Method::HEAD) && is_for("/health") {
        return Box::pin(health(site)).await;
    }
    if let Some(route) = handshake::Route::of(site, head) {
        return Box::pin(route.handle(site, server.engine.store(), peer, head, body)).await;
    }
    let a2a = Endpoint { card: &site.card, webhooks: &server.webhooks };
    match a2a.route(head) {
        Some(Route::Card) => site.card.respond(head),
        Some(Route::Binding(binding)) => {
            match admit(server, site, peer, head, body, arrived).await {
                Ok(call) => a2a.handle(binding, call).await,
                Err(failure) => binding.refuse(head, &failure),
            }
        }
        None if is_for(PLATFORM) => {
            let mut response =
                platform::refuse(&Failure::invalid_request("tasks are sent with POST"), arrived);
            *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
            response
        }
        None if let Some(passage) = Passage::of(server, site, peer, head) => {
            Box::pin(passage.handle(body)).await
        }
        None => plain(StatusCode::NOT_FOUND, "error", NO_ROUTE),
    }
}

/// Checks the caller before it reads the body.
async fn admit<'a>(
    server: &'a Server,
    site: &'a Site,
    peer: &Peer,
    head: &'a Parts,
    mut body: Incoming,
    arrived: Instant,
) -> Result<Call<'a>, Failure> {
    let _uploading = peer.uploads.clone();
    let admitted = async {
        if let Some(Admitted { caller, body }) = head.extensions.get().cloned() {
            return Ok((caller, body));
        }
        let (public_url, store) = (site.public_url.as_ref(), server.engine.store());
        let identity = site.auth.identify(Visit { head, peer, public_url, store }).await?;
        identity.confirm(read(site, head, &mut body).await?, &site.limits.budget).await
    }
    .await;
    let (caller, body) = admitted.inspect_err(|_: &Failure| linger(head, body))?;
    take_next_turn().await;
    server.watcher.get().inspect(|watcher| watcher.admitted(head, &caller, &body));
    Ok(Call {
        engine: &server.engine,
        service: &site.service,
        head,
        body,
        caller,
        arrived,
        forwarded: &site.forwarded,
        budget: &site.limits.budget,
    })
}

/// Reading a body makes hyper schedule this task again. Waiting for that here costs less than
/// having it arrive later and poll the whole call to the agent for nothing.
async fn take_next_turn() {
    let mut has_waited = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

pub(super) async fn read(site: &Site, head: &Parts, body: &mut Incoming) -> Result<Bytes, Failure> {
    let read = async { Chunks::new(&head.headers, body, &site.limits)?.collect().await };
    read.await.map_err(|error| {
        let code = match error {
            ReadError::Exhausted(error) => return Failure::overloaded(error.to_string()),
            ReadError::TooLarge(_) => Code::PayloadTooLarge,
            ReadError::UnknownEncoding => Code::UnsupportedContent,
            ReadError::Stalled(_) | ReadError::TooSlow | ReadError::Broken(_) => {
                Code::InvalidRequest
            }
        };
        Failure::new(code, format!("the request's body {error}"))
    })
}

pub(super) fn linger(head: &Parts, mut body: Incoming) {
    // A client that waits for "100 Continue" would take the read as a sign to send.
    if !body.is_end_stream() && !head.headers.contains_key(EXPECT) {
        tokio::spawn(tokio::time::timeout(LINGER, async move {
            while let Some(Ok(_)) = body.frame().await {}
        }));
    }
}

async fn health(site: &Site) -> Response<Body> {
    match &site.agent {
        Some(agent) if agent.check().await.is_err() => {
            plain(StatusCode::SERVICE_UNAVAILABLE, "status", "agent_unavailable")
        }
        _ => plain(StatusCode::OK, "status", "ok"),
    }
}

fn plain(status: StatusCode, key: &'static str, text: &str) -> Response<Body> {
    json_response(status, |out| {
        out.object(|members| {
            members.field(key, text);
        });
    })
}
