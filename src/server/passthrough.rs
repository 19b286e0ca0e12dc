//! Requests that go to the agent as they are, for the clients that it had before the sidecar.
//!
//! Servers differ in how they decode and tidy a path. So nothing is tidied here: a path must start
//! with a prefix letter for letter, and hold nothing that any reading could take as a step up.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::header::{
    CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, EXPECT, HOST, LOCATION, TRANSFER_ENCODING,
    UPGRADE,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use hyper::body::{Body as _, Frame, Incoming, SizeHint};
use percent_encoding::percent_decode_str;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Sleep;
use tokio_util::task::task_tracker::TaskTrackerToken;
use url::{Position, Url};

use super::routes::{linger, read};
use super::{Server, Site};
use crate::agent::Agent;
use crate::auth::{Identity, Names, Visit};
use crate::http::{Body, BoxError, Peer, SendError};
use crate::protocol::{add_failure_headers, http_status, json_response};
use crate::task::{Caller, Code, Failure};

/// Each proxy or framework on the way may decode once.
const MAX_DECODINGS: usize = 4;

/// With the characters that Unicode normalization or Windows turns into them.
const DOTS: [char; 5] = ['.', '\u{2024}', '\u{fe52}', '\u{ff0e}', '\u{3002}'];
const TWO_DOTS: [char; 2] = ['\u{2025}', '\u{fe30}'];
const SLASHES: [char; 7] = ['/', '\\', '\u{2044}', '\u{2215}', '\u{fe68}', '\u{ff0f}', '\u{ff3c}'];

/// Headers about one connection (RFC 9110, section 7.6.1).
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// Some frameworks route by these in place of the path that was checked. CGI-style servers read
/// `_` in a name as `-`.
const OTHER_PATHS: [&str; 4] =
    ["x-original-url", "x_original_url", "x-rewrite-url", "x_rewrite_url"];

const FORWARDED_FOR: &str = "x-forwarded-for";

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
        if !is_plain(self.head.uri.path()) {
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
        let mut sent = headers_for_agent(head, peer);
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
        *response.headers_mut() = headers_for_caller(reply.headers, &agent.url);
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

/// Whole segments from the root, with no slash at the end.
#[derive(Clone, Debug)]
pub struct Prefix(String);

impl Prefix {
    /// Takes `/v1`, `/v1/`, `/v1/*` and `/v1/**` alike.
    pub fn new(written: &str) -> Option<Self> {
        let bare =
            ["/**", "/*"].iter().find_map(|end| written.strip_suffix(end)).unwrap_or(written);
        let is_literal = bare.chars().all(|c| c.is_ascii_graphic() && !"*?#{}".contains(c));
        (written.starts_with('/') && is_literal && is_plain(bare))
            .then(|| Self(bare.trim_end_matches('/').to_owned()))
    }

    fn covers(&self, path: &str) -> bool {
        let rest = path.strip_prefix(&self.0).filter(|_| path.starts_with('/'));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

fn is_plain(path: &str) -> bool {
    let mut path = path.to_owned();
    for _ in 0..MAX_DECODINGS {
        // Bytes that are not UTF-8 may be an overlong dot.
        let Ok(decoded) = percent_decode_str(&path).decode_utf8() else { return false };
        if decoded == path {
            return !path.contains(char::is_control)
                && !has_wide_escape(&path)
                && !path.split(SLASHES).any(steps_up);
        }
        path = decoded.into_owned();
    }
    false
}

/// Only the start counts, since servers drop endings such as `;x`, spaces and further dots.
fn steps_up(segment: &str) -> bool {
    let mut letters = segment.chars().filter(|letter| !letter.is_whitespace());
    letters.next().is_some_and(|first| {
        TWO_DOTS.contains(&first)
            || (DOTS.contains(&first) && letters.next().is_some_and(|next| DOTS.contains(&next)))
    })
}

/// `%u002e`, which some servers decode.
fn has_wide_escape(path: &str) -> bool {
    path.as_bytes().windows(6).any(|escape| {
        matches!(escape, [b'%', b'u' | b'U', digits @ ..] if digits.iter().all(u8::is_ascii_hexdigit))
    })
}

fn headers_for_agent(head: &Parts, peer: &Peer) -> HeaderMap {
    let mut headers = end_to_end(head.headers.clone());
    headers.remove(EXPECT);
    for name in OTHER_PATHS {
        headers.remove(name);
    }
    // The agent is called by its own name, which a virtual host or a rebinding check needs.
    let host = headers.remove(HOST).or_else(|| head.uri.authority()?.as_str().parse().ok());
    if let Some(host) = host {
        headers.entry("x-forwarded-host").or_insert(host);
    }
    let scheme = if peer.is_secure { "https" } else { "http" };
    headers.entry("x-forwarded-proto").or_insert(HeaderValue::from_static(scheme));
    if let Ok(address) = peer.remote.ip().to_canonical().to_string().parse() {
        headers.append(FORWARDED_FOR, address);
    }
    join(&mut headers, FORWARDED_FOR, b", ");
    // HTTP/2 sends each cookie by itself, and HTTP/1.1 allows only one such header.
    join(&mut headers, "cookie", b"; ");
    headers
}

fn headers_for_caller(headers: HeaderMap, agent: &Url) -> HeaderMap {
    let mut headers = end_to_end(headers);
    // A redirect to the agent's own address would lead around the sidecar, or nowhere.
    let own = (headers.get(LOCATION))
        .and_then(|location| Url::parse(location.to_str().ok()?).ok())
        .filter(|url| url.host() == agent.host() && url.port() == agent.port())
        .filter(|url| !url.path().starts_with("//"));
    if let Some(path) = own.and_then(|url| url[Position::BeforePath..].parse().ok()) {
        headers.insert(LOCATION, path);
    }
    headers
}

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    // Two framings would let the next server read a body as a request.
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    let options: Vec<_> = headers.get_all(CONNECTION).iter().cloned().collect();
    let named = options.iter().flat_map(|names| names.to_str().unwrap_or_default().split(','));
    for name in named.map(str::trim).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    headers
}

fn join(headers: &mut HeaderMap, name: &'static str, separator: &[u8]) {
    let values: Vec<_> = headers.get_all(name).iter().map(HeaderValue::as_bytes).collect();
    if values.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&values.join(separator))
    {
        headers.insert(name, joined);
    }
}

/// A body that goes on frame by frame, fails after a silence, and holds `T` until it is dropped.
struct Relay<B, T> {
    body: B,
    patience: Option<Duration>,
    silence: Option<Pin<Box<Sleep>>>,
    _held: T,
}

impl<B, T> Relay<B, T> {
    fn new(body: B, patience: Option<Duration>, held: T) -> Self {
        Self { body, patience, silence: None, _held: held }
    }
}

impl<B, T: Unpin> hyper::body::Body for Relay<B, T>
where
    B: hyper::body::Body<Data = Bytes, Error = hyper::Error> + Unpin,
{
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(cx) {
            self.silence = None;
            return Poll::Ready(frame.map(|frame| Ok(frame?)));
        }
        let Some(patience) = self.patience else { return Poll::Pending };
        let silence = self.silence.get_or_insert_with(|| Box::pin(tokio::time::sleep(patience)));
        ready!(silence.as_mut().poll(cx));
        Poll::Ready(Some(Err(io::Error::from(io::ErrorKind::TimedOut).into())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
