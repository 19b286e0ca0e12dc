//! The caller's side of each protocol, for `send`, `doctor` and the inspector. It does no I/O.

#[cfg(feature = "grpc")]
pub mod grpc;
pub mod platform;
mod transcript;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use url::{Position, Url};

pub use self::transcript::{Refusal, Transcript};
use super::a2a::Dialect;
use crate::task::{Json, Members, Part, Writer, new_id};

/// Where a card may be, under an agent's address; the newer name first.
pub const CARD_PATHS: [&str; 2] = ["/.well-known/agent-card.json", "/.well-known/agent.json"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    JsonRpc,
    JsonRpc03,
    Rest,
    #[cfg(feature = "grpc")]
    Grpc,
    Sekuire,
    Platform,
}

/// Where and how to call an agent.
#[derive(Clone, Debug)]
pub struct Interface {
    pub protocol: Protocol,
    pub url: Url,
    pub streams: bool,
    tenant: Option<String>,
}

/// A message that is about to be sent.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub parts: Vec<Part>,
    pub skill: Option<String>,
    pub context_id: Option<String>,
    /// The task whose question this answers.
    pub task_id: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Operation<'a> {
    Send(&'a Draft),
    Get(&'a str),
    Cancel(&'a str),
}

impl Protocol {
    pub const ALL: &[Self] = &[
        Self::JsonRpc,
        Self::JsonRpc03,
        Self::Rest,
        #[cfg(feature = "grpc")]
        Self::Grpc,
        Self::Sekuire,
        Self::Platform,
    ];

    /// Those that a card can offer and that need only HTTP/1.1, the best first.
    pub const STANDARD: [Self; 3] = [Self::JsonRpc, Self::Rest, Self::JsonRpc03];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|protocol| protocol.name() == name)
    }

    /// As in the log.
    pub fn name(self) -> &'static str {
        self.names().0
    }

    pub fn title(self) -> &'static str {
        self.names().1
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::JsonRpc => ("jsonrpc", "A2A 1.0 JSON-RPC"),
            Self::JsonRpc03 => ("jsonrpc-0.3", "A2A 0.3 JSON-RPC"),
            Self::Rest => ("rest", "A2A 1.0 HTTP+JSON"),
            #[cfg(feature = "grpc")]
            Self::Grpc => ("grpc", "A2A 1.0 gRPC"),
            Self::Sekuire => ("jsonrpc-sekuire", "Sekuire tasks/send"),
            Self::Platform => ("platform", "Sekuire platform"),
        }
    }

    fn offered_as(binding: &str, version: &str) -> Option<Self> {
        match (&*binding.to_ascii_uppercase(), version.starts_with("0.")) {
            ("JSONRPC", false) => Some(Self::JsonRpc),
            ("JSONRPC", true) => Some(Self::JsonRpc03),
            ("HTTP+JSON", false) => Some(Self::Rest),
            _ => None,
        }
    }

    fn dialect(self) -> Dialect {
        match self {
            Self::JsonRpc03 => Dialect::V03,
            Self::Sekuire | Self::Platform => Dialect::Sekuire,
            _ => Dialect::V1,
        }
    }
}

impl Interface {
    pub fn new(protocol: Protocol, url: Url) -> Self {
        Self { protocol, url, streams: protocol.dialect() != Dialect::Sekuire, tenant: None }
    }

    /// The best of those that a card of either version offers. `base` is where the card was.
    pub fn of_card(card: &Json, base: &Url) -> Option<Self> {
        let streams = card.get("capabilities").and_then(|all| all.get("streaming")?.as_bool());
        let listed = ["supportedInterfaces", "additionalInterfaces"].map(|key| card.get(key));
        let entries = listed.iter().flatten().flat_map(Json::items);
        let offered = [card.clone()].into_iter().chain(entries).filter_map(|entry| {
            let keys = ["protocolBinding", "transport", "preferredTransport"];
            let binding = keys.into_iter().find_map(|key| string(&entry, key));
            let unstated = if entry.get("protocolBinding").is_some() { "1.0" } else { "0.3" };
            let protocol = Protocol::offered_as(
                binding.as_deref().unwrap_or("JSONRPC"),
                string(&entry, "protocolVersion").as_deref().unwrap_or(unstated),
            )?;
            Some(Self {
                protocol,
                url: base.join(&string(&entry, "url")?).ok()?,
                streams: streams == Some(true),
                tenant: string(&entry, "tenant"),
            })
        });
        offered.min_by_key(|offer| Protocol::STANDARD.iter().position(|&p| p == offer.protocol))
    }

    /// Its URI is only a path and a query.
    pub fn request(&self, operation: Operation<'_>) -> Result<Request<Bytes>, http::Error> {
        let streams = self.streams && matches!(operation, Operation::Send(_));
        let mut request = Request::post(&self.url[Position::BeforePath..Position::AfterQuery])
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, if streams { "text/event-stream" } else { "application/json" });
        if self.protocol.dialect() == Dialect::V1 {
            request = request.header("a2a-version", "1.0");
        }
        let mut out = Writer::default();
        match (self.protocol, operation) {
            (Protocol::Platform, Operation::Send(draft)) => {
                request = request.uri(self.under(platform::PATH));
                platform::write(&mut out, draft);
            }
            #[cfg(feature = "grpc")]
            (Protocol::Grpc, Operation::Send(_)) => {
                out.object(|params| self.params(params, operation));
                return grpc::request(out);
            }
            (Protocol::Rest, Operation::Get(_)) => {
                request = request.method(Method::GET).uri(self.resource(operation));
            }
            (Protocol::Rest, _) => {
                request = request.uri(self.resource(operation));
                out.object(|params| self.params(params, operation));
            }
            _ => out.object(|call| {
                call.field("jsonrpc", "2.0").field("id", &1_u64);
                let params = call.field("method", self.method(operation)).key("params");
                params.object(|params| self.params(params, operation));
            }),
        }
        request.body(out.into_bytes())
    }

    fn method(&self, operation: Operation<'_>) -> &'static str {
        match (self.protocol.dialect(), operation) {
            (Dialect::V1, Operation::Send(_)) if self.streams => "SendStreamingMessage",
            (Dialect::V1, Operation::Send(_)) => "SendMessage",
            (Dialect::V1, Operation::Get(_)) => "GetTask",
            (Dialect::V1, Operation::Cancel(_)) => "CancelTask",
            (Dialect::Sekuire, Operation::Send(_)) => "tasks/send",
            (_, Operation::Send(_)) if self.streams => "message/stream",
            (_, Operation::Send(_)) => "message/send",
            (_, Operation::Get(_)) => "tasks/get",
            (_, Operation::Cancel(_)) => "tasks/cancel",
        }
    }

    fn resource(&self, operation: Operation<'_>) -> String {
        const SEGMENT: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
        let segment = |text: &str| format!("/{}", utf8_percent_encode(text, SEGMENT));
        let resource = match operation {
            Operation::Send(_) if self.streams => "/message:stream".to_owned(),
            Operation::Send(_) => "/message:send".to_owned(),
            Operation::Get(id) => format!("/tasks{}", segment(id)),
            Operation::Cancel(id) => format!("/tasks{}:cancel", segment(id)),
        };
        self.under(&(self.tenant.as_deref().map(segment).unwrap_or_default() + &resource))
    }

    fn under(&self, path: &str) -> String {
        let query = &self.url[Position::AfterPath..Position::AfterQuery];
        format!("{}{path}{query}", self.url.path().trim_end_matches('/'))
    }

    fn params(&self, params: &mut Members<'_>, operation: Operation<'_>) {
        params.optional("tenant", self.tenant.as_ref());
        let draft = match operation {
            Operation::Send(draft) => draft,
            Operation::Get(id) | Operation::Cancel(id) => return params.entry("id", id),
        };
        let dialect = self.protocol.dialect();
        let ids = |members: &mut Members<'_>| {
            members.optional("taskId", draft.task_id.as_ref());
            members.optional("contextId", draft.context_id.as_ref());
        };
        params.key("message").object(|message| {
            if dialect != Dialect::Sekuire {
                message.optional("kind", Some("message").filter(|_| dialect == Dialect::V03));
                ids(message.field("messageId", &new_id()));
            }
            draft.write_content(message, dialect);
        });
        if dialect == Dialect::Sekuire {
            ids(params);
        }
        if let Some(skill) = &draft.skill {
            params.key("metadata").object(|metadata| _ = metadata.field("skill", skill));
        }
    }
}

impl Draft {
    fn write_content(&self, message: &mut Members<'_>, dialect: Dialect) {
        message.field("role", if dialect == Dialect::V1 { "ROLE_USER" } else { "user" });
        message.key("parts").list(&self.parts, |out, part| dialect.part(out, part));
    }
}

/// The address, on its own machine, of a sidecar that listens here.
pub fn local_url(listen: SocketAddr, is_tls: bool) -> Url {
    let host = match listen.ip() {
        host if !host.is_unspecified() => host,
        _ if listen.is_ipv4() => Ipv4Addr::LOCALHOST.into(),
        _ => Ipv6Addr::LOCALHOST.into(),
    };
    let scheme = if is_tls { "https" } else { "http" };
    let url = format!("{scheme}://{}", SocketAddr::new(host, listen.port()));
    url.parse().expect("an IP address and a port make a URL")
}

/// The method of a JSON-RPC request.
pub fn method_of(request: &Json) -> Option<String> {
    request.get("jsonrpc").and(string(request, "method"))
}

/// Protobuf writes an unset string as an empty one, so that counts as absent.
fn string(json: &Json, key: &str) -> Option<String> {
    Some(json.get(key)?.as_id()?.into_owned()).filter(|text| !text.is_empty())
}
