//! Wire formats, to and from the task model. Nothing outside this module knows one.

pub mod a2a;
pub mod card;
pub mod client;
pub mod handshake;
pub mod platform;
pub mod push;

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use crate::engine::{Arrival, Engine, Service};
use crate::http::{Body, Budget, Charge, MediaType};
use crate::task::{Caller, Code, Failure, Json, Writer};

/// A request whose caller is known and whose body has been read.
pub struct Call<'a> {
    pub engine: &'a Arc<Engine>,
    pub service: &'a Arc<Service>,
    pub head: &'a Parts,
    pub body: Bytes,
    pub caller: Arc<Caller>,
    pub arrived: Instant,
    /// The names of the headers that go on to the agent.
    pub forwarded: &'a [HeaderName],
    pub budget: &'a Budget,
}

impl Call<'_> {
    /// The body as JSON, whatever its label, and the charge for its index.
    fn json(&self) -> Result<(Json, Charge), Failure> {
        let text = MediaType::of(&self.head.headers).decode(self.body.clone());
        let json = Json::parse(text).map_err(|error| {
            Failure::invalid_request(format!("the body is not valid JSON: {error}"))
        })?;
        let charge = charge(self.budget, json.index_size())?;
        Ok((json, charge))
    }

    fn arrival(&self, protocol: &'static str) -> Arrival {
        let (headers, extensions) = (self.forwarded_headers(), self.head.extensions.clone());
        Arrival { at: self.arrived, protocol, headers, extensions }
    }

    fn forwarded_headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.head.headers {
            if self.forwarded.contains(name) {
                headers.append(name, value.clone());
            }
        }
        headers
    }
}

fn charge(budget: &Budget, size: usize) -> Result<Charge, Failure> {
    let mut charge = budget.charge();
    charge.grow_to(size).map_err(|error| Failure::overloaded(error.to_string()))?;
    Ok(charge)
}

pub fn http_status(code: Code) -> StatusCode {
    match code {
        Code::InvalidRequest | Code::UnknownSkill => StatusCode::BAD_REQUEST,
        Code::Unauthorized => StatusCode::UNAUTHORIZED,
        Code::Forbidden => StatusCode::FORBIDDEN,
        Code::PayloadTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::UnsupportedContent => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        Code::Rejected | Code::InputRequired | Code::AuthRequired => {
            StatusCode::UNPROCESSABLE_ENTITY
        }
        Code::RateLimitExceeded => StatusCode::TOO_MANY_REQUESTS,
        Code::InternalError => StatusCode::INTERNAL_SERVER_ERROR,
        Code::AgentError | Code::InvalidAgentReply => StatusCode::BAD_GATEWAY,
        Code::AgentUnavailable | Code::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
        Code::Timeout => StatusCode::GATEWAY_TIMEOUT,
    }
}

pub fn json_response(status: StatusCode, write: impl FnOnce(&mut Writer)) -> Response<Body> {
    let mut out = Writer::default();
    write(&mut out);
    json_pieces(status, out.into_pieces())
}

fn json_pieces(status: StatusCode, pieces: Vec<Bytes>) -> Response<Body> {
    let mut response = Response::new(pieces.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// Adds the headers that HTTP expects beside this failure.
pub fn add_failure_headers(headers: &mut HeaderMap, failure: &Failure) {
    if let Some(seconds) = failure.retry_after {
        headers.insert(RETRY_AFTER, seconds.into());
    }
    if failure.code == Code::Unauthorized {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
}
