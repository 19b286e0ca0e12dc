//! The messages of Sekuire's handshake, in which the agent and a client prove who they are.

use http::request::Parts;
use http::{Response, StatusCode};
use serde_json::{Value, json};

use super::card::Card;
use super::{add_failure_headers, http_status, json_response};
use crate::http::Body;
use crate::task::{Code, Failure};

#[derive(Clone, Copy)]
pub enum Step {
    About,
    Hello,
    Auth,
}

pub struct Request(Value);

impl Step {
    pub fn of(head: &Parts, card: &Card) -> Option<Self> {
        let is_for = |route| card.address.names(head.uri.path(), route);
        match head.method.as_str() {
            "GET" | "HEAD" if is_for("/sekuire/hello") => Some(Self::About),
            "POST" if is_for("/sekuire/hello") || is_for("/sekuire/handshake") => Some(Self::Hello),
            "POST" if is_for("/sekuire/auth") => Some(Self::Auth),
            _ => None,
        }
    }
}

impl Request {
    pub fn parse(body: &[u8]) -> Option<Self> {
        serde_json::from_slice(body).ok().map(Self)
    }

    pub fn nonce(&self) -> Result<&str, Failure> {
        self.field("client_nonce")
    }

    /// The client's nonce, public key and signature.
    pub fn proof<'a>(&'a self, head: &'a Parts) -> Result<[&'a str; 3], Failure> {
        let in_header = head.headers.get("x-client-nonce").and_then(|nonce| nonce.to_str().ok());
        let nonce = self.nonce().or_else(|missing| in_header.ok_or(missing))?;
        Ok([nonce, self.field("client_public_key")?, self.field("signature_a")?])
    }

    /// Sekuire's SDK writes camelCase, and its command line and its specification snake_case.
    fn field(&self, name: &str) -> Result<&str, Failure> {
        let camel = camel_case(name);
        (self.0[&camel].as_str().or(self.0[name].as_str()))
            .ok_or_else(|| Failure::invalid_request(format!("{camel} is missing")))
    }
}

pub fn about(card: &Card) -> Value {
    let skills = card.skills.iter().filter(|skill| skill.is_public);
    json!({
        "agent_id": card.agent_id,
        "protocol_version": "1.0",
        "capabilities": skills.map(|skill| &skill.id).collect::<Vec<_>>(),
        "status": "ready",
    })
}

pub fn welcome(card: &Card, nonce: &str, signature: &str, public_key: &str) -> Value {
    in_both_spellings([
        ("agent_id", json!(card.agent_id)),
        ("agent_nonce", json!(nonce)),
        ("signature_c", json!(signature)),
        ("agent_public_key", json!(public_key)),
        ("credentials", json!([])),
    ])
}

pub fn session(token: &str, seconds: u32) -> Value {
    in_both_spellings([
        ("success", json!(true)),
        ("session_token", json!(token)),
        ("expires_in_seconds", json!(seconds)),
    ])
}

/// Sekuire answers every bad handshake with 400.
pub fn respond(reply: Result<Value, Failure>) -> Response<Body> {
    let mut failure = match reply {
        Ok(reply) => return json_response(StatusCode::OK, |out| out.serialize(&reply)),
        Err(failure) => failure,
    };
    if failure.code == Code::Unauthorized {
        failure.code = Code::InvalidRequest;
    }
    let reply = json!({ "error": failure.message });
    let mut response = json_response(http_status(failure.code), |out| out.serialize(&reply));
    add_failure_headers(response.headers_mut(), &failure);
    response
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
