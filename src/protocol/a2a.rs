//! Standard A2A. Each binding turns a request into a [`Method`] and its JSON parameters, and
//! [`operation`] runs it on the engine.

mod error;
mod fields;
#[cfg(feature = "grpc")]
pub(super) mod grpc;
mod jsonrpc;
mod operation;
pub(super) mod read;
mod rest;
mod stream;
pub(super) mod write;

use bytes::Bytes;
use http::Response;
use http::request::Parts;

use self::error::{Error, Problem};
use super::card::Card;
use super::push::Webhooks;
use super::{Call, charge};
use crate::http::{Body, Budget, Charge, MediaType};
use crate::task::{Code, Failure, Json, Writer};

/// A reply up to this size is not counted against the memory budget.
const SMALL_REPLY: usize = 64 * 1024;

/// What A2A needs beside the engine.
pub struct Endpoint<'a> {
    pub card: &'a Card,
    pub webhooks: &'a Webhooks,
}

#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// The only one that is served without credentials.
    Card,
    Binding(Binding),
}

#[derive(Clone, Copy, Debug)]
pub enum Binding {
    JsonRpc,
    Rest,
    #[cfg(feature = "grpc")]
    Grpc,
}

/// A way to spell the same tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    V1,
    V03,
    /// What Sekuire agents send when they delegate.
    Sekuire,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Method {
    Send,
    Stream,
    Get,
    List,
    Cancel,
    Subscribe,
    SetWebhook,
    GetWebhook,
    ListWebhooks,
    DeleteWebhook,
    ExtendedCard,
}

impl Endpoint<'_> {
    pub fn route(&self, head: &Parts) -> Option<Route> {
        let path = self.path(head);
        if matches!(path, "" | "/" | "/a2a" | "/a2a/") {
            return (head.method == http::Method::POST).then_some(Route::Binding(Binding::JsonRpc));
        }
        if self.card.is_asked_for(&head.method, path) {
            return Some(Route::Card);
        }
        #[cfg(feature = "grpc")]
        if grpc::is_call(head) {
            return Some(Route::Binding(Binding::Grpc));
        }
        rest::resource(&head.method, path).map(|_| Route::Binding(Binding::Rest))
    }

    pub async fn handle(&self, binding: Binding, call: Call<'_>) -> Response<Body> {
        match binding {
            Binding::JsonRpc => jsonrpc::handle(self, &call).await,
            Binding::Rest => Box::pin(rest::handle(self, &call)).await,
            #[cfg(feature = "grpc")]
            Binding::Grpc => Box::pin(grpc::handle(self, &call)).await,
        }
    }

    /// The path without the prefix of the public address, which a proxy may or may not remove.
    fn path<'a>(&self, head: &'a Parts) -> &'a str {
        let path = head.uri.path();
        path.strip_prefix(self.card.address.prefix())
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))
            .unwrap_or(path)
    }
}

impl Binding {
    /// Turns down a request that never reached its handler.
    pub fn refuse(self, head: &Parts, failure: &Failure) -> Response<Body> {
        let error = Error::from(failure.clone());
        match self {
            Self::JsonRpc => jsonrpc::refuse(None, &error),
            Self::Rest => rest::refuse(head, &error),
            #[cfg(feature = "grpc")]
            Self::Grpc => grpc::refuse(&error),
        }
    }
}

impl Dialect {
    /// The version that a request names, in a header or else in its query.
    pub(super) fn named(head: &Parts) -> Result<Option<Self>, String> {
        let version = match head.headers.get("a2a-version") {
            Some(value) => String::from_utf8_lossy(value.as_bytes()),
            None => query(head)
                .find(|(name, _)| name.eq_ignore_ascii_case("a2a-version"))
                .map(|(_, value)| value)
                .unwrap_or_default(),
        };
        let mut numbers = version.trim().split('.');
        match (numbers.next(), numbers.next()) {
            (Some(""), None) => Ok(None),
            (Some("1"), None | Some("0")) => Ok(Some(Self::V1)),
            (Some("0"), Some("3")) => Ok(Some(Self::V03)),
            _ => Err(format!("A2A version {version:.20} is not supported; use 1.0 or 0.3")),
        }
    }

    pub(super) fn version(self) -> &'static str {
        match self {
            Self::V1 => "1.0",
            Self::V03 | Self::Sekuire => "0.3",
        }
    }
}

impl Method {
    /// By its name in 1.0, which JSON-RPC and gRPC share.
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "SendMessage" => Self::Send,
            "SendStreamingMessage" => Self::Stream,
            "GetTask" => Self::Get,
            "ListTasks" => Self::List,
            "CancelTask" => Self::Cancel,
            "SubscribeToTask" => Self::Subscribe,
            "CreateTaskPushNotificationConfig" => Self::SetWebhook,
            "GetTaskPushNotificationConfig" => Self::GetWebhook,
            "ListTaskPushNotificationConfigs" => Self::ListWebhooks,
            "DeleteTaskPushNotificationConfig" => Self::DeleteWebhook,
            "GetExtendedAgentCard" => Self::ExtendedCard,
            _ => return None,
        })
    }
}

fn query(head: &Parts) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
}

fn named_version(head: &Parts) -> Result<Option<Dialect>, Error> {
    Dialect::named(head).map_err(|message| Problem::Version.because(message))
}

/// A request that names no version is a 0.3 request.
fn require_v1(named: Option<Dialect>) -> Result<(), Error> {
    match named {
        Some(Dialect::V1) => Ok(()),
        _ => Err(Problem::Version
            .because("this operation belongs to A2A 1.0; send the header A2A-Version: 1.0")),
    }
}

/// The body, and the charge for its index.
fn json_body(call: &Call<'_>) -> Result<(Json, Charge), Error> {
    let label = MediaType::of(&call.head.headers);
    if !label.0.is_empty() && !label.has_syntax("json") {
        return Err(Problem::Label.because("send the header Content-Type: application/json"));
    }
    call.json().map_err(|failure| match failure.code {
        Code::InvalidRequest => Problem::Parse.because(failure.message),
        _ => failure.into(),
    })
}

/// Output that counts against the budget until it is sent. A small request can ask for a large
/// task, any number of times, and then not read it.
fn charged(budget: &Budget, out: Writer) -> Result<Vec<Bytes>, Failure> {
    let (size, mut pieces) = (out.size(), out.into_pieces());
    if size > SMALL_REPLY
        && let Some(last) = pieces.last_mut()
    {
        *last = charge(budget, size)?.attach(std::mem::take(last));
    }
    Ok(pieces)
}
