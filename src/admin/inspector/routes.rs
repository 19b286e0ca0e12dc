//! The inspector's own listener: the files of the page, and the API behind it.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use url::Url;

use super::Inspector;
use super::view::scrubbed;
use crate::auth::browser;
use crate::http::{Body, Chunks, Peer, Tally};
use crate::protocol::client::{Protocol, local_url};
use crate::server::{ACCEPT_BACKOFF, Server};
use crate::task::Json;

/// How long a request for the list waits for a change.
const LONG_POLL: Duration = Duration::from_secs(20);

/// Every call of the API must have it, even if empty: a page of another origin cannot set it.
const KEY_HEADER: &str = "x-inspector-key";

const GUARDS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "index.html" "style.css" "icon.svg" "main.js" "api.js" "dom.js" "code.js" "list.js" "detail.js"
    "timeline.js" "chat.js" "card.js" "curl.js"
};

/// Loads the settings again if they have changed, and says why not if it cannot. It may block.
pub type Refresh = Arc<dyn Fn() -> Option<String> + Send + Sync>;

pub struct Page {
    pub(super) inspector: Arc<Inspector>,
    pub(super) server: Arc<Server>,
    sidecar: SocketAddr,
    refresh: Refresh,
    /// Asked for while `auth` is set, or any program on the machine could get around that.
    key: String,
}

type Refusal = (StatusCode, String);

impl Page {
    /// The inspector must be among the observers of the server's engine.
    pub fn new(
        inspector: Arc<Inspector>,
        server: Arc<Server>,
        sidecar: SocketAddr,
        refresh: Refresh,
    ) -> Self {
        let _ = server.watcher.set(inspector.clone());
        Self { inspector, server, sidecar, refresh, key: hex::encode(rand::random::<[u8; 16]>()) }
    }

    /// What to open, when the page is served at this address.
    pub fn url(&self, address: SocketAddr) -> String {
        match self.server.site.load().auth.methods().is_some() {
            true => format!("http://{address}/#key={}", self.key),
            false => format!("http://{address}/"),
        }
    }

    pub async fn serve(self, listener: TcpListener) {
        let page = Arc::new(self);
        loop {
            let Ok((stream, remote)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_BACKOFF).await;
                continue;
            };
            let (page, local) = (page.clone(), page.sidecar);
            let uploads = Tally::default();
            let peer =
                Arc::new(Peer { remote, local, is_secure: false, certificate: None, uploads });
            let service = service_fn(move |request| {
                let (page, peer) = (page.clone(), peer.clone());
                async move { Ok::<_, Infallible>(page.respond(request, peer).await) }
            });
            let mut builder = http1::Builder::new();
            tokio::spawn(
                builder.timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
            );
        }
    }

    pub(super) fn sidecar_url(&self) -> Url {
        local_url(self.sidecar, self.server.site.load().tls.is_some())
    }

    async fn respond(&self, request: Request<Incoming>, peer: Arc<Peer>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        let name = if path == "/" { "index.html" } else { path.trim_start_matches('/') };
        let file = FILES.iter().find(|(known, _)| *known == name && head.method == Method::GET);
        let answer = match (browser::check(&head, None, true), file) {
            (Err(_), _) => {
                Err((StatusCode::FORBIDDEN, "Open the address that was printed.".into()))
            }
            (Ok(()), Some((name, text))) => {
                let label = mime_guess::from_path(name).first_raw().unwrap_or_default();
                Ok((label, Bytes::from_static(text.as_bytes())))
            }
            (Ok(()), None) => self
                .api(&head, body, peer)
                .await
                .map(|it| ("application/json", it.to_string().into())),
        };
        let (status, (label, content)) = match answer {
            Ok(answer) => (StatusCode::OK, answer),
            Err((status, reason)) => (status, ("text/plain; charset=utf-8", reason.into())),
        };
        let mut response = Response::new(content.into());
        *response.status_mut() = status;
        for (name, value) in GUARDS.into_iter().chain([(CONTENT_TYPE.as_str(), label)]) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }

    async fn api(
        &self,
        head: &Parts,
        mut body: Incoming,
        peer: Arc<Peer>,
    ) -> Result<Value, Refusal> {
        let not_found = || (StatusCode::NOT_FOUND, "There is no such thing here.".to_owned());
        let route = head.uri.path().strip_prefix("/api/").ok_or_else(not_found)?;
        self.check_key(head)?;
        let find =
            |id: &str| id.parse().ok().and_then(|id| self.inspector.find(id)).ok_or_else(not_found);
        let outgoing = match (head.method.as_str(), &route.split('/').collect::<Vec<_>>()[..]) {
            ("GET", ["status"]) => return Ok(self.status().await),
            ("GET", ["calls"]) => {
                return Ok(self.calls(head.uri.query().unwrap_or_default()).await);
            }
            ("GET", ["calls", id]) => return Ok(find(id)?.detail()),
            ("DELETE", ["calls"]) => {
                self.inspector.clear();
                return Ok(json!({}));
            }
            ("POST", ["calls", id, "again"]) => find(id)?.again(),
            ("POST", ["chat"]) => {
                self.read(head, &mut body).await.and_then(|form| self.chat(&form))
            }
            _ => return Err(not_found()),
        };
        let outgoing = outgoing.map_err(|reason| (StatusCode::BAD_REQUEST, reason))?;
        // The file may have been saved a moment ago.
        if self.mistakes().await.is_some() {
            return Err((StatusCode::CONFLICT, "Not sent: the settings have a mistake.".into()));
        }
        Ok(json!({ "id": self.dispatch(outgoing, peer, body) }))
    }

    fn check_key(&self, head: &Parts) -> Result<(), Refusal> {
        let missing = || (StatusCode::FORBIDDEN, format!("The header {KEY_HEADER} is missing."));
        let shown = head.headers.get(KEY_HEADER).ok_or_else(missing)?;
        let is_right = blake3::hash(shown.as_bytes()) == blake3::hash(self.key.as_bytes());
        if !is_right && self.server.site.load().auth.methods().is_some() {
            let reason = "The sidecar has `auth` set, so open the address with #key= that it prints as it starts.";
            return Err((StatusCode::UNAUTHORIZED, reason.into()));
        }
        Ok(())
    }

    async fn read(&self, head: &Parts, body: &mut Incoming) -> Result<Json, String> {
        let site = self.server.site.load_full();
        let whole = async { Chunks::new(&head.headers, body, &site.limits)?.collect().await };
        let bytes = whole.await.map_err(|error| format!("The message {error}."))?;
        Json::parse(bytes).map_err(|error| error.to_string())
    }

    /// Waits until the list differs from the one that the query names as `after=REVISION`.
    async fn calls(&self, query: &str) -> Value {
        let mut revision = self.inspector.revision.subscribe();
        if let Some(seen) = query.strip_prefix("after=").and_then(|seen| seen.parse::<u64>().ok()) {
            let _ = tokio::time::timeout(LONG_POLL, revision.wait_for(|now| *now != seen)).await;
        }
        let revision = *revision.borrow();
        let calls = self.inspector.calls.lock().clone();
        let calls: Vec<_> = calls.iter().rev().map(|call| call.summary()).collect();
        json!({ "revision": revision, "calls": calls })
    }

    async fn status(&self) -> Value {
        let mistakes = self.mistakes().await;
        let site = self.server.site.load_full();
        let protocols: Vec<_> = Protocol::ALL.iter().map(|it| [it.name(), it.title()]).collect();
        let mut status = json!({
            "sidecar": self.sidecar_url().origin().ascii_serialization(),
            "asksForCredentials": site.auth.methods().is_some(),
            "settings": site.card.built.as_microsecond(),
            "mistakes": mistakes,
            "card": site.card.to_json(),
            "skills": site.service.skills().map(|(id, _)| id).collect::<Vec<_>>(),
            "protocols": protocols,
        });
        let Some(agent) = &site.agent else { return status };
        let url = agent.url[..url::Position::AfterPath].trim_end_matches('/');
        status["agent"] = json!({ "url": url, "problem": agent.check().await.err() });
        scrubbed(status, &agent.secrets)
    }

    async fn mistakes(&self) -> Option<String> {
        let refresh = self.refresh.clone();
        tokio::task::spawn_blocking(move || refresh()).await.ok().flatten()
    }
}
