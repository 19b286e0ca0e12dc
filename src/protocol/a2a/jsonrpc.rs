//! JSON-RPC, in which one URL answers 1.0, 0.3 and Sekuire's methods.

use bytes::Bytes;
use http::{Response, StatusCode};

use super::error::{Error, Problem};
use super::operation::{Operation, Reply};
use super::stream::{Framing, sse_response};
use super::{Dialect, Endpoint, Method, json_body, named_version, require_v1};
use crate::http::Body;
use crate::protocol::{Call, add_failure_headers, json_pieces, json_response};
use crate::task::{Json, Kind, ToJson, Writer};

/// An id is repeated in every event of a stream.
const MAX_ID: usize = 1024;

pub(super) async fn handle(endpoint: &Endpoint<'_>, call: &Call<'_>) -> Response<Body> {
    let (body, _charge) = match json_body(call) {
        Ok(parsed) => parsed,
        Err(error) => return refuse(None, &error),
    };
    let id = body.field("id");
    if id.as_ref().is_some_and(|id| id.as_id().is_none() || id.source().len() > MAX_ID) {
        let message = format!("id must be a string or a number, of at most {MAX_ID} bytes");
        return refuse(None, &Problem::InvalidRequest.because(message));
    }
    let (id, params) = (id.as_ref(), body.field("params").unwrap_or_else(Json::empty_object));
    let (method, dialect) = match identify(call, &body, &params) {
        Ok(found) => found,
        Err(error) => return refuse(id, &error),
    };
    let protocol = match dialect {
        Dialect::V1 => "jsonrpc",
        Dialect::V03 => "jsonrpc-0.3",
        Dialect::Sekuire => "jsonrpc-sekuire",
    };
    match (Operation { endpoint, call, dialect, protocol }).run(method, params).await {
        Ok(Reply::Value(value)) => {
            let pieces = value.render(|out, write| {
                open(out, id, "result");
                write(out);
                out.raw(b"}");
            });
            pieces.map_or_else(
                |error| refuse(id, &error),
                |pieces| json_pieces(StatusCode::OK, pieces),
            )
        }
        Ok(Reply::Stream(events)) => events.into_sse(Envelope::new(id)),
        // The 0.3 clients read nothing but a stream here, and would lose the reason.
        Err(error)
            if dialect == Dialect::V03
                && matches!(method, Method::Stream | Method::Subscribe)
                && status(&error) == StatusCode::OK =>
        {
            let mut out = Writer::default();
            Envelope::new(id).error(&mut out, error);
            sse_response(out.into_pieces().into())
        }
        Err(error) => refuse(id, &error),
    }
}

pub(super) fn refuse(id: Option<&Json>, error: &Error) -> Response<Body> {
    let mut response = json_response(status(error), |out| write_error(out, id, error));
    add_failure_headers(response.headers_mut(), &error.failure);
    response
}

/// Gateways and HTTP clients act on credentials and limits, and look only at the status.
fn status(error: &Error) -> StatusCode {
    if error.problem == Problem::Denied { error.http_status() } else { StatusCode::OK }
}

fn identify(call: &Call<'_>, body: &Json, params: &Json) -> Result<(Method, Dialect), Error> {
    let invalid = |message| Err(Problem::InvalidRequest.because(message));
    if body.kind() != Kind::Object {
        return invalid("the body must be one JSON-RPC request; batches are not supported");
    }
    if body.get("jsonrpc").is_none_or(|version| version.as_str().as_deref() != Some("2.0")) {
        return invalid("jsonrpc must be \"2.0\"; a Sekuire platform task goes to /a2a/tasks");
    }
    let name = body.get("method");
    let Some(name) = name.as_ref().and_then(Json::as_str) else {
        return invalid("method must be a string, such as SendMessage");
    };
    let version = named_version(call.head)?;
    if let Some(method) = Method::named(&name) {
        return require_v1(version).map(|()| (method, Dialect::V1));
    }
    let Some(method) = older_method(&name) else {
        return Err(Problem::MethodNotFound.because(format!(
            "method not found: {name:.100}; to send a message use SendMessage (1.0) or message/send (0.3)"
        )));
    };
    if version == Some(Dialect::V1) {
        return Err(Problem::MethodNotFound.because(format!(
            "{name} is not a method of A2A 1.0; leave out A2A-Version to use it"
        )));
    }
    let is_sekuire = match method {
        Method::Send => name == "tasks/send",
        Method::Get | Method::Cancel => {
            params.field("id").is_none() && params.field("taskId").is_some()
        }
        _ => false,
    };
    Ok((method, if is_sekuire { Dialect::Sekuire } else { Dialect::V03 }))
}

fn older_method(name: &str) -> Option<Method> {
    Some(match name {
        "message/send" | "tasks/send" => Method::Send,
        "message/stream" => Method::Stream,
        "tasks/get" => Method::Get,
        "tasks/cancel" => Method::Cancel,
        "tasks/resubscribe" => Method::Subscribe,
        "tasks/pushNotificationConfig/set" => Method::SetWebhook,
        "tasks/pushNotificationConfig/get" => Method::GetWebhook,
        "tasks/pushNotificationConfig/list" => Method::ListWebhooks,
        "tasks/pushNotificationConfig/delete" => Method::DeleteWebhook,
        "agent/getAuthenticatedExtendedCard" => Method::ExtendedCard,
        _ => return None,
    })
}

/// A response as far as the value of `member`.
fn open(out: &mut Writer, id: Option<&Json>, member: &str) {
    out.raw(br#"{"jsonrpc":"2.0","id":"#);
    out.raw(id.map_or(b"null", Json::source));
    out.raw(b",");
    member.write(out);
    out.raw(b":");
}

fn write_error(out: &mut Writer, id: Option<&Json>, error: &Error) {
    open(out, id, "error");
    out.object(|members| {
        members.field("code", &error.rpc_code()).field("message", &error.failure.message);
        error.write_details(members.key("data"));
    });
    out.raw(b"}");
}

/// Each event of a stream is a whole response.
struct Envelope {
    id: Option<Json>,
    before_result: Bytes,
}

impl Envelope {
    fn new(id: Option<&Json>) -> Self {
        let mut out = Writer::with_capacity(96);
        out.raw(b"data: ");
        open(&mut out, id, "result");
        // A copy, so that a long stream does not keep its request in memory.
        Self { id: id.and_then(|id| Json::of(id).ok()), before_result: out.into_bytes() }
    }
}

impl Framing for Envelope {
    fn event(&mut self, out: &mut Writer, write: impl FnOnce(&mut Writer)) {
        out.raw(&self.before_result);
        write(out);
        out.raw(b"}\n\n");
    }

    fn error(&mut self, out: &mut Writer, error: Error) {
        out.raw(b"data: ");
        write_error(out, self.id.as_ref(), &error);
        out.raw(b"\n\n");
    }
}
