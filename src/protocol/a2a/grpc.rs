//! gRPC, for 1.0: each message is turned into its ProtoJSON form, and back.

pub(in crate::protocol) mod convert;

use std::convert::Infallible;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bytes::{Buf, Bytes};
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Response};
use http_body_util::StreamBody;
use hyper::body::Frame;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use prost::Message;

use self::convert::{Decode, Encode, codec, unreadable};
use super::error::{ERROR_INFO, Error, Problem};
use super::operation::{Operation, Reply};
use super::stream::{Events, Framing};
use super::{Dialect, Endpoint, Method, charge, named_version, require_v1};
use crate::http::{Body, Charge, MediaType};
use crate::protocol::{Call, add_failure_headers};
use crate::task::{Json, Writer};

pub(super) fn is_call(head: &Parts) -> bool {
    let label = MediaType::of(&head.headers);
    label.is("application/grpc") || label.is("application/grpc+proto")
}

pub(super) async fn handle(endpoint: &Endpoint<'_>, call: &Call<'_>) -> Response<Body> {
    run(endpoint, call).await.unwrap_or_else(|error| refuse(&error))
}

/// A response with no message carries its status in its head.
pub(super) fn refuse(error: &Error) -> Response<Body> {
    let mut response = respond(Body::default());
    response.headers_mut().extend(status(Some(error)));
    add_failure_headers(response.headers_mut(), &error.failure);
    response
}

async fn run(endpoint: &Endpoint<'_>, call: &Call<'_>) -> Result<Response<Body>, Error> {
    let method = (call.head.uri.path().strip_prefix("/lf.a2a.v1.A2AService/"))
        .and_then(Method::named)
        .ok_or_else(|| Problem::MethodNotFound.because("only lf.a2a.v1.A2AService is served"))?;
    // The service's own name says 1.0.
    require_v1(named_version(call.head)?.or(Some(Dialect::V1)))?;
    let (decode, encode) = codec(method);
    let (params, _charge) = params(call, decode)?;
    let operation = Operation { endpoint, call, dialect: Dialect::V1, protocol: "grpc" };
    let mut framing = Messages { encode, error: None };
    Ok(respond(match operation.run(method, params).await? {
        Reply::Stream(events) => streamed(events, framing),
        Reply::Value(value) => {
            let pieces = value.render(|out, write| framing.event(out, write))?;
            let frames = pieces.into_iter().map(Frame::data).chain([framing.trailers()]);
            Body::stream(StreamBody::new(stream::iter(frames).map(Ok::<_, Infallible>)))
        }
    }))
}

fn params(call: &Call<'_>, decode: Decode) -> Result<(Json, Charge), Error> {
    let mut message = call.body.clone();
    match (message.try_get_u8(), message.try_get_u32()) {
        (Ok(0), Ok(length)) if length as usize == message.len() => {}
        (Ok(1), _) => return Err(Problem::MethodNotFound.because("send the message uncompressed")),
        _ => return Err(Problem::InvalidRequest.because("the body must be one gRPC message")),
    }
    let params = Json::parse(decode(message)?).map_err(unreadable)?;
    let charge = charge(call.budget, params.source().len() + params.index_size())?;
    Ok((params, charge))
}

struct Messages {
    encode: Encode,
    error: Option<Error>,
}

impl Messages {
    fn trailers(&self) -> Frame<Bytes> {
        Frame::trailers(status(self.error.as_ref()))
    }
}

impl Framing for Messages {
    fn event(&mut self, out: &mut Writer, write: impl FnOnce(&mut Writer)) {
        if self.error.is_none() {
            let mut json = Writer::default();
            write(&mut json);
            self.error = (self.encode)(out, json).err().map(Error::from);
        }
    }

    fn error(&mut self, _: &mut Writer, error: Error) {
        self.error.get_or_insert(error);
    }
}

fn streamed(events: Box<Events>, framing: Messages) -> Body {
    let frames = stream::unfold(Some((events, framing)), |state| async move {
        let (mut events, mut framing) = state?;
        if framing.error.is_none()
            && let Some(batch) = events.next(&mut framing).await
        {
            return Some((batch.into_iter().map(Frame::data).collect(), Some((events, framing))));
        }
        Some((vec![framing.trailers()], None))
    });
    Body::stream(StreamBody::new(frames.flat_map(stream::iter).map(Ok::<_, Infallible>)))
}

fn respond(body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("identity"));
    response
}

fn status(error: Option<&Error>) -> HeaderMap {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    let mut headers = HeaderMap::new();
    let code = error.map_or(0, |error| error.status() as i32);
    headers.insert("grpc-status", code.into());
    let Some(error) = error else { return headers };

    let (reason, domain) = error.reason();
    let info = ErrorInfo {
        reason: reason.into(),
        domain: domain.into(),
        metadata: [("code".into(), error.failure.code.name().into())].into(),
    };
    // Clients drop a response whose headers pass 8 KiB.
    let message =
        error.failure.message[..error.failure.message.floor_char_boundary(1024)].to_owned();
    let escaped = utf8_percent_encode(&message, ESCAPED).to_string();
    let details = vec![Any { type_url: ERROR_INFO.into(), value: info.encode_to_vec() }];
    let details = STANDARD_NO_PAD.encode(RpcStatus { code, message, details }.encode_to_vec());
    for (name, value) in [("grpc-message", escaped), ("grpc-status-details-bin", details)] {
        if let Ok(value) = value.try_into() {
            headers.insert(name, value);
        }
    }
    headers
}

/// `google.rpc.Status`
#[derive(Message)]
struct RpcStatus {
    #[prost(int32, tag = 1)]
    code: i32,
    #[prost(string, tag = 2)]
    message: String,
    #[prost(message, repeated, tag = 3)]
    details: Vec<Any>,
}

/// `google.protobuf.Any`
#[derive(Message)]
struct Any {
    #[prost(string, tag = 1)]
    type_url: String,
    #[prost(bytes = "vec", tag = 2)]
    value: Vec<u8>,
}

/// `google.rpc.ErrorInfo`
#[derive(Message)]
struct ErrorInfo {
    #[prost(string, tag = 1)]
    reason: String,
    #[prost(string, tag = 2)]
    domain: String,
    #[prost(btree_map = "string, string", tag = 3)]
    metadata: std::collections::BTreeMap<String, String>,
}
