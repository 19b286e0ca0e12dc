//! HTTP+JSON, for 1.0.

use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use percent_encoding::percent_decode_str;

use super::error::{Error, Problem};
use super::operation::{Operation, Reply};
use super::stream::Framing;
use super::{Dialect, Endpoint, Method, json_body, named_version, query, require_v1};
use crate::http::Body;
use crate::protocol::{Call, add_failure_headers, json_pieces, json_response};
use crate::task::{Failure, Json, Writer};

const A2A_JSON: &str = "application/a2a+json";

/// An operation, and the parameters that its path gives, still percent-encoded.
pub(super) struct Resource<'a> {
    method: Method,
    ids: Vec<(&'static str, &'a str)>,
}

pub(super) fn resource<'a>(verb: &http::Method, path: &'a str) -> Option<Resource<'a>> {
    const WEBHOOKS: &str = "pushNotificationConfigs";
    let segments: Vec<_> = path.trim_matches('/').splitn(5, '/').collect();
    let (method, ids) = match (verb.as_str(), &segments[..]) {
        ("POST", ["message:send" | "message%3Asend"]) => (Method::Send, vec![]),
        ("POST", ["message:stream" | "message%3Astream"]) => (Method::Stream, vec![]),
        ("GET", ["extendedAgentCard"]) => (Method::ExtendedCard, vec![]),
        ("GET", ["tasks"]) => (Method::List, vec![]),
        (verb, &["tasks", last]) => match (verb, last.rsplit_once(':')) {
            ("POST", Some((id, "cancel"))) => (Method::Cancel, vec![("id", id)]),
            ("GET" | "POST", Some((id, "subscribe"))) => (Method::Subscribe, vec![("id", id)]),
            ("GET", _) => (Method::Get, vec![("id", last)]),
            _ => return None,
        },
        ("POST", &["tasks", task, WEBHOOKS]) => (Method::SetWebhook, vec![("taskId", task)]),
        ("GET", &["tasks", task, WEBHOOKS]) => (Method::ListWebhooks, vec![("taskId", task)]),
        (verb @ ("GET" | "DELETE"), &["tasks", task, WEBHOOKS, id]) => {
            let method = if verb == "GET" { Method::GetWebhook } else { Method::DeleteWebhook };
            (method, vec![("taskId", task), ("id", id)])
        }
        _ => return None,
    };
    Some(Resource { method, ids })
}

pub(super) async fn handle(endpoint: &Endpoint<'_>, call: &Call<'_>) -> Response<Body> {
    run(endpoint, call).await.unwrap_or_else(|error| refuse(call.head, &error))
}

pub(super) fn refuse(head: &Parts, error: &Error) -> Response<Body> {
    let mut response =
        labelled(head, json_response(error.http_status(), |out| write_error(out, error)));
    add_failure_headers(response.headers_mut(), &error.failure);
    response
}

async fn run(endpoint: &Endpoint<'_>, call: &Call<'_>) -> Result<Response<Body>, Error> {
    let Resource { method, ids } = resource(&call.head.method, endpoint.path(call.head))
        .ok_or_else(|| Problem::MethodNotFound.because("there is no such operation"))?;
    require_v1(named_version(call.head)?)?;
    let has_body = matches!(method, Method::Send | Method::Stream | Method::SetWebhook);
    let (body, _charge) = has_body.then(|| json_body(call)).transpose()?.unzip();
    let params = match body {
        Some(body) if ids.is_empty() => body,
        // Of repeated keys the last counts, so the path has the last word.
        body => Json::build(|out| {
            out.object(|params| {
                match &body {
                    Some(body) => {
                        body.entries().for_each(|(key, value)| params.entry(&key, &value))
                    }
                    None => query(call.head).for_each(|(key, value)| params.entry(&key, &*value)),
                }
                for (key, id) in ids {
                    params.field(key, &*percent_decode_str(id).decode_utf8_lossy());
                }
            });
        })
        .map_err(Failure::from)?,
    };
    let operation = Operation { endpoint, call, dialect: Dialect::V1, protocol: "rest" };
    Ok(match operation.run(method, params).await? {
        Reply::Stream(events) => events.into_sse(Bare),
        Reply::Value(value) => {
            labelled(call.head, json_pieces(StatusCode::OK, value.render(|out, write| write(out))?))
        }
    })
}

/// Some clients take only `application/json`, so A2A's own type goes to those that name it.
fn labelled(head: &Parts, mut response: Response<Body>) -> Response<Body> {
    let mut named = [ACCEPT, CONTENT_TYPE].into_iter().filter_map(|name| head.headers.get(name));
    if named.any(|value| value.to_str().is_ok_and(|value| value.contains(A2A_JSON))) {
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(A2A_JSON));
    }
    response
}

fn write_error(out: &mut Writer, error: &Error) {
    out.object(|body| {
        body.key("error").object(|members| {
            members.field("code", &error.http_status().as_u16());
            members.key("status").serialize(&error.status());
            error.write_details(members.field("message", &error.failure.message).key("details"));
        });
    });
}

struct Bare;

impl Framing for Bare {
    fn event(&mut self, out: &mut Writer, write: impl FnOnce(&mut Writer)) {
        out.raw(b"data: ");
        write(out);
        out.raw(b"\n\n");
    }

    fn error(&mut self, out: &mut Writer, error: Error) {
        out.raw(b"event: error\n");
        self.event(out, |out| write_error(out, &error));
    }
}
