//! The inspector's own listener: the files of the page, and the API behind it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::TaskTracker;
use url::Url;

use super::Inspector;
use super::record::Recording;
use super::view::scrubbed;
use crate::admin::{self, TEXT, reply};
use crate::auth::browser;
use crate::http::{Body, Chunks, Peer, Tally};
use crate::protocol::client::{Draft, Interface, Operation, Protocol, local_url, platform};
use crate::server::{Admitted, Server};
use crate::task::{Caller, Json, Part};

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
    inspector: Arc<Inspector>,
    server: Arc<Server>,
    sidecar: SocketAddr,
    refresh: Refresh,
    /// Asked for while `auth` is set, or any program on the machine could get around that.
    key: String,
}

/// A call from the page. It takes the server's own routes, from just past the check of credentials.
struct Outgoing {
    request: Request<Bytes>,
    caller: Arc<Caller>,
    again_of: Option<u64>,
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
        match self.is_guarded() {
            true => format!("http://{address}/#key={}", self.key),
            false => format!("http://{address}/"),
        }
    }

    pub async fn serve(self, listener: TcpListener) {
        let page = Arc::new(self);
        let answer = move |request, remote| page.clone().respond(request, remote);
        admin::serve(listener, TaskTracker::new(), answer).await;
    }

    fn is_guarded(&self) -> bool {
        self.server.site.load().auth.methods().is_some()
    }

    fn sidecar_url(&self) -> Url {
        local_url(self.sidecar, self.server.site.load().tls.is_some())
    }

    async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
        remote: SocketAddr,
    ) -> Response<Body> {
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        let name = if path == "/" { "index.html" } else { path.trim_start_matches('/') };
        let file = FILES.iter().find(|(known, _)| *known == name && head.method == Method::GET);
        let mut response = match (browser::check(&head, None, true), file) {
            (Err(_), _) => {
                reply(StatusCode::FORBIDDEN, TEXT, "Open the address that was printed.".into())
            }
            (Ok(()), Some(&(name, text))) => {
                let label = mime_guess::from_path(name).first_raw().unwrap_or_default();
                reply(StatusCode::OK, label, text.into())
            }
            (Ok(()), None) => match self.api(&head, body, remote).await {
                Ok(answer) => reply(StatusCode::OK, "application/json", answer.to_string()),
                Err((status, reason)) => reply(status, TEXT, reason),
            },
        };
        for (name, value) in GUARDS {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }

    async fn api(
        &self,
        head: &Parts,
        mut body: Incoming,
        remote: SocketAddr,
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
        Ok(json!({ "id": self.dispatch(outgoing, remote, body) }))
    }

    fn check_key(&self, head: &Parts) -> Result<(), Refusal> {
        let missing = || (StatusCode::FORBIDDEN, format!("The header {KEY_HEADER} is missing."));
        let shown = head.headers.get(KEY_HEADER).ok_or_else(missing)?;
        let is_right = blake3::hash(shown.as_bytes()) == blake3::hash(self.key.as_bytes());
        if !is_right && self.is_guarded() {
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

    /// `form` has `protocol`, `skill`, `text`, `data`, `files`, and `after`, the call before.
    fn chat(&self, form: &Json) -> Result<Outgoing, String> {
        let text = |key| Some(form.get(key)?.as_str()?.into_owned()).filter(|it| !it.is_empty());
        let protocol = text("protocol").and_then(|name| Protocol::named(&name));
        let data = text("data").map(|data| Json::parse(data.into())).transpose();
        let data = data.map_err(|error| format!("The data is not JSON: {error}"))?;
        let mut draft = Draft { skill: text("skill"), ..Draft::default() };
        draft.parts.extend(text("text").map(Part::text).into_iter().chain(data.map(Part::data)));
        draft
            .parts
            .extend(form.get("files").iter().flat_map(Json::items).flat_map(|it| Part::file(&it)));
        let before = form.get("after").and_then(|id| self.inspector.find(id.to().ok()?));
        if let Some(turn) =
            before.as_ref().map(|call| call.lock()).as_ref().and_then(|it| it.turn.as_ref())
        {
            let is_paused = turn.ending.as_ref().is_some_and(|ending| ending.state.is_paused());
            draft.context_id = Some(turn.context_id.clone());
            draft.task_id = is_paused.then(|| turn.task_id.clone());
        }
        let interface = Interface::new(protocol.ok_or("No such protocol.")?, self.sidecar_url());
        let request = interface.request(Operation::Send(&draft)).map_err(|it| it.to_string())?;
        let caller = match self.is_guarded() {
            true => Arc::new(Caller::new("inspector", "inspector")),
            false => Caller::anonymous(),
        };
        Ok(Outgoing { request, caller, again_of: None })
    }

    /// Gives the id of the new call. Its reply is only recorded.
    fn dispatch(&self, outgoing: Outgoing, remote: SocketAddr, spent: Incoming) -> u64 {
        let ticket = self.inspector.ticket(outgoing.again_of);
        let (mut head, body) = outgoing.request.into_parts();
        head.extensions.insert(Admitted { caller: outgoing.caller, body });
        head.extensions.insert(ticket);
        let (server, uploads) = (self.server.clone(), Tally::default());
        let peer = Peer { remote, is_secure: false, certificate: None, uploads };
        tokio::spawn(async move {
            let mut reply = server.respond(&peer, &mut head, spent).await.into_body();
            while let Some(Ok(_)) = reply.frame().await {}
        });
        ticket.id
    }
}

impl Recording {
    fn again(&self) -> Result<Outgoing, String> {
        let record = self.lock();
        let kept = record.whole_body.as_ref().zip(record.caller.clone());
        let (body, caller) = match (kept, record.why_not_again()) {
            (Some(kept), None) => kept,
            (_, why) => return Err(why.unwrap_or_default().to_owned()),
        };
        let renamed = record.turn.as_ref().and_then(|turn| platform::renamed(body, &turn.task_id));
        let request = Request::builder().method(&self.method).uri(&self.target);
        let mut request =
            request.body(renamed.unwrap_or_else(|| body.clone())).map_err(|it| it.to_string())?;
        request.headers_mut().clone_from(&record.headers);
        for name in [CONTENT_LENGTH, CONTENT_ENCODING] {
            request.headers_mut().remove(name);
        }
        Ok(Outgoing { request, caller, again_of: Some(self.id) })
    }
}
