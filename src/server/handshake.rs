//! The routes by which a stranger checks who the agent is, and gets a Sekuire session.

use http::request::Parts;
use http::{HeaderMap, Response, StatusCode};
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::Site;
use crate::auth::{CardKey, Sekuire};
use crate::http::{Body, Chunks, Limits, Peer};
use crate::protocol::{add_failure_headers, http_status, json_response};
use crate::store::Store;
use crate::task::{Code, Failure};

const MAX_BODY: usize = 4096;

pub(super) enum Route<'a> {
    CardKeys(&'a CardKey),
    About(&'a Sekuire),
    Hello(&'a Sekuire),
    Auth(&'a Sekuire),
}

impl<'a> Route<'a> {
    pub(super) fn of(site: &'a Site, head: &Parts) -> Option<Self> {
        let (sekuire, path) = (site.auth.sekuire(), head.uri.path().trim_end_matches('/'));
        let path = (path.strip_prefix(site.card.address.prefix()))
            .filter(|rest| rest.matches('/').count() == 2)
            .unwrap_or(path);
        match (head.method.as_str(), path) {
            ("GET" | "HEAD", CardKey::PATH) => site.auth.card_key.as_deref().map(Self::CardKeys),
            ("GET" | "HEAD", "/sekuire/hello") => sekuire.map(Self::About),
            ("POST", "/sekuire/hello" | "/sekuire/handshake") => sekuire.map(Self::Hello),
            ("POST", "/sekuire/auth") => sekuire.map(Self::Auth),
            _ => None,
        }
    }

    pub(super) async fn handle(
        self,
        site: &Site,
        store: &Store,
        peer: &Peer,
        head: &Parts,
        body: Incoming,
    ) -> Response<Body> {
        // A stranger that stalls here must not keep its connection when room is needed.
        let _uploading = peer.uploads.clone();
        let reply = async {
            match self {
                Self::CardKeys(key) => Ok(key.key_set()),
                Self::About(sekuire) => Ok(about(sekuire, site)),
                Self::Hello(sekuire) => hello(sekuire, &read(site, body).await?),
                Self::Auth(sekuire) => {
                    auth(sekuire, &read(site, body).await?, head, store, peer).await
                }
            }
        };
        let mut response = match reply.await {
            Ok(reply) => json_response(StatusCode::OK, |out| out.serialize(&reply)),
            Err(failure) => refuse(failure),
        };
        if let Self::CardKeys(_) = self {
            let anybody = http::HeaderValue::from_static("*");
            response.headers_mut().insert(http::header::ACCESS_CONTROL_ALLOW_ORIGIN, anybody);
        }
        response
    }
}

fn about(sekuire: &Sekuire, site: &Site) -> Value {
    let skills = site.card.skills.iter().filter(|skill| skill.is_public);
    json!({
        "agent_id": sekuire.agent_id,
        "protocol_version": "1.0",
        "capabilities": skills.map(|skill| &skill.id).collect::<Vec<_>>(),
        "status": "ready",
    })
}

fn hello(sekuire: &Sekuire, request: &Value) -> Result<Value, Failure> {
    let welcome = (sekuire.welcome(field(request, "client_nonce")?))
        .ok_or_else(|| Failure::invalid_request("the client's nonce must be 64 hex digits"))?;
    Ok(in_both_spellings([
        ("agent_id", json!(sekuire.agent_id)),
        ("agent_nonce", json!(welcome.nonce)),
        ("signature_c", json!(welcome.signature)),
        ("agent_public_key", json!(welcome.public_key)),
        ("credentials", json!([])),
    ]))
}

async fn auth(
    sekuire: &Sekuire,
    request: &Value,
    head: &Parts,
    store: &Store,
    peer: &Peer,
) -> Result<Value, Failure> {
    let in_header = head.headers.get("x-client-nonce").and_then(|nonce| nonce.to_str().ok());
    let nonce = field(request, "client_nonce").or_else(|missing| in_header.ok_or(missing))?;
    let proof = [nonce, field(request, "client_public_key")?, field(request, "signature_a")?];
    Ok(in_both_spellings([
        ("success", json!(true)),
        ("session_token", json!(sekuire.open_session(proof, store, peer).await?)),
        ("expires_in_seconds", json!(Sekuire::SESSION_SECONDS)),
    ]))
}

/// A stranger's body is never decompressed, since a decoder alone can take megabytes.
async fn read(site: &Site, body: Incoming) -> Result<Value, Failure> {
    let limits = Limits { body: MAX_BODY, ..site.limits.clone() };
    let body = async { Chunks::new(&HeaderMap::new(), body, &limits)?.collect().await }.await;
    (body.ok().and_then(|body| serde_json::from_slice(&body).ok()))
        .ok_or_else(|| Failure::invalid_request("the body must be JSON of at most 4 KiB"))
}

/// Sekuire's SDK writes camelCase, and its command line and its specification snake_case.
fn field<'a>(request: &'a Value, name: &str) -> Result<&'a str, Failure> {
    let camel = camel_case(name);
    (request[&camel].as_str().or(request[name].as_str()))
        .ok_or_else(|| Failure::invalid_request(format!("{camel} is missing")))
}

fn in_both_spellings<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let both =
        |(name, value): (&str, Value)| [(camel_case(name), value.clone()), (name.into(), value)];
    fields.into_iter().flat_map(both).collect()
}

/// The name is one of ours, and so ASCII.
fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |name, word| name + &word[..1].to_ascii_uppercase() + &word[1..])
}

/// Sekuire answers every bad handshake with 400.
fn refuse(mut failure: Failure) -> Response<Body> {
    if failure.code == Code::Unauthorized {
        failure.code = Code::InvalidRequest;
    }
    let reply = json!({ "error": failure.message });
    let mut response = json_response(http_status(failure.code), |out| out.serialize(&reply));
    add_failure_headers(response.headers_mut(), &failure);
    response
}
