//! gRPC, for 1.0: each message is turned into its ProtoJSON form, and back.

use std::convert::Infallible;

use a2a_pb::protojson as pb;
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
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{ERROR_INFO, Error, Problem};
use super::operation::{Operation, Reply};
use super::stream::{Events, Framing};
use super::{Dialect, Endpoint, Method, named_version, require_v1};
use crate::http::{Body, Charge, MediaType};
use crate::protocol::{Call, add_failure_headers};
use crate::task::{Code, Failure, Json, Kind, ToJson, Writer};

/// Protobuf holds a JSON number as a double, which is exact for integers below this.
const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// A decoded message can be many times the size of its bytes, and is not counted as it grows.
const EXPANSION: usize = 8;

type Decode = fn(Bytes) -> Result<Bytes, Failure>;
type Encode = fn(&mut Writer, Writer) -> Result<(), Failure>;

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
        Reply::Value(write) => {
            let mut out = Writer::default();
            framing.event(&mut out, write);
            let frames = [Frame::data(out.into_bytes()), framing.trailers()];
            Body::stream(StreamBody::new(stream::iter(frames).map(Ok::<_, Infallible>)))
        }
    }))
}

fn codec(method: Method) -> (Decode, Encode) {
    type Config = pb::TaskPushNotificationConfig;
    match method {
        Method::Send => (decode::<pb::SendMessageRequest>, encode::<pb::SendMessageResponse>),
        Method::Stream => (decode::<pb::SendMessageRequest>, encode::<pb::StreamResponse>),
        Method::Get => (decode::<pb::GetTaskRequest>, encode::<pb::Task>),
        Method::List => (decode::<pb::ListTasksRequest>, encode::<pb::ListTasksResponse>),
        Method::Cancel => (decode::<pb::CancelTaskRequest>, encode::<pb::Task>),
        Method::Subscribe => (decode::<pb::SubscribeToTaskRequest>, encode::<pb::StreamResponse>),
        Method::SetWebhook => (decode::<Config>, encode::<Config>),
        Method::GetWebhook => {
            (decode::<pb::GetTaskPushNotificationConfigRequest>, encode::<Config>)
        }
        Method::ListWebhooks => (
            decode::<pb::ListTaskPushNotificationConfigsRequest>,
            encode::<pb::ListTaskPushNotificationConfigsResponse>,
        ),
        Method::DeleteWebhook => {
            (decode::<pb::DeleteTaskPushNotificationConfigRequest>, |out, _| frame(out, &()))
        }
        Method::ExtendedCard => {
            (decode::<pb::GetExtendedAgentCardRequest>, encode::<pb::AgentCard>)
        }
    }
}

fn params(call: &Call<'_>, decode: Decode) -> Result<(Json, Charge), Error> {
    let mut message = call.body.clone();
    match (message.try_get_u8(), message.try_get_u32()) {
        (Ok(0), Ok(length)) if length as usize == message.len() => {}
        (Ok(1), _) => return Err(Problem::MethodNotFound.because("send the message uncompressed")),
        _ => return Err(Problem::InvalidRequest.because("the body must be one gRPC message")),
    }
    let mut charge = call.budget.charge();
    let exhausted = |error: crate::http::Exhausted| Failure::overloaded(error.to_string());
    charge.grow_to(message.len() * EXPANSION).map_err(exhausted)?;
    let params = Json::parse(decode(message)?).map_err(unreadable)?;
    Ok((params, charge))
}

fn decode<M: Message + Default + Serialize>(message: Bytes) -> Result<Bytes, Failure> {
    let mut json = Vec::with_capacity(message.len() + 128);
    let mut writer = serde_json::Serializer::with_formatter(&mut json, WholeNumbers);
    M::decode(message).map_err(unreadable)?.serialize(&mut writer).map_err(unreadable)?;
    Ok(json.into())
}

fn unreadable(error: impl std::fmt::Display) -> Failure {
    Failure::new(Code::InvalidRequest, format!("the message cannot be read: {error}"))
}

/// The caller's 42 arrives as a double, and an agent that wants an integer may refuse 42.0.
struct WholeNumbers;

impl serde_json::ser::Formatter for WholeNumbers {
    fn write_f64<W: ?Sized + std::io::Write>(
        &mut self,
        out: &mut W,
        number: f64,
    ) -> std::io::Result<()> {
        match number.fract() == 0.0 && number.abs() < EXACT_INTEGERS {
            true => self.write_i64(out, number as i64),
            false => serde_json::ser::CompactFormatter.write_f64(out, number),
        }
    }
}

fn encode<M: Message + DeserializeOwned>(out: &mut Writer, json: Writer) -> Result<(), Failure> {
    let json = Json::parse_own(json.into_bytes())?;
    let message: M = serde_json::from_slice(&ForProtobuf(json).to_bytes())
        .map_err(|error| Failure::internal(format!("the reply does not fit gRPC: {error}")))?;
    frame(out, &message)
}

fn frame(out: &mut Writer, message: &impl Message) -> Result<(), Failure> {
    let message = message.encode_to_vec();
    let length = u32::try_from(message.len())
        .map_err(|_| Failure::internal("the reply is too large for gRPC"))?;
    out.raw(&[0]);
    out.raw(&length.to_be_bytes());
    out.raw(&message);
    Ok(())
}

/// JSON without what protobuf cannot hold. An integer that a double would round keeps its digits
/// in a string, as ProtoJSON does with its own, and half a surrogate pair is replaced.
struct ForProtobuf(Json);

impl ToJson for ForProtobuf {
    fn write(&self, out: &mut Writer) {
        let json = &self.0;
        match (json.kind(), json.as_id()) {
            (Kind::Object, _) => out.object(|members| {
                json.entries().for_each(|(key, value)| members.entry(&key, &Self(value)));
            }),
            (Kind::List, _) => out.list(json.items(), |out, item| Self(item).write(out)),
            (Kind::Text, Some(text)) => text.write(out),
            (Kind::Number, Some(digits)) if !fits_a_double(&digits) => digits.write(out),
            _ => json.write(out),
        }
    }
}

fn fits_a_double(digits: &str) -> bool {
    let limit = if digits.contains(['.', 'e', 'E']) { f64::INFINITY } else { EXACT_INTEGERS };
    digits.parse::<f64>().is_ok_and(|number| number.abs() < limit)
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
            return Some((Frame::data(batch.concat().into()), Some((events, framing))));
        }
        Some((framing.trailers(), None))
    });
    Body::stream(StreamBody::new(frames.map(Ok::<_, Infallible>)))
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
