//! Why an operation was refused, and what each binding calls that.

use std::borrow::Cow;

use http::StatusCode;

use crate::engine;
use crate::protocol::http_status;
use crate::task::{Code, Failure, Writer};

pub(super) const ERROR_INFO: &str = "type.googleapis.com/google.rpc.ErrorInfo";

#[derive(Debug)]
pub(super) struct Error {
    pub(super) problem: Problem,
    pub(super) failure: Failure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Problem {
    Parse,
    InvalidRequest,
    MethodNotFound,
    InvalidParams,
    TaskNotFound,
    NotCancelable,
    Unsupported,
    /// A part that the skill cannot take.
    Content,
    /// A body that is not labelled as JSON.
    Label,
    Version,
    Internal,
    /// Credentials and limits, for which A2A has no error and HTTP has a status.
    Denied,
}

/// The `google.rpc.Code` values in use.
#[derive(Clone, Copy, Debug, serde::Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum Status {
    InvalidArgument = 3,
    NotFound = 5,
    PermissionDenied = 7,
    ResourceExhausted = 8,
    FailedPrecondition = 9,
    Unimplemented = 12,
    Internal = 13,
    Unavailable = 14,
    Unauthenticated = 16,
}

impl Problem {
    pub(super) fn because(self, message: impl Into<String>) -> Error {
        Error { problem: self, failure: Failure::invalid_request(message) }
    }
}

impl Error {
    pub(super) fn rpc_code(&self) -> i64 {
        match self.problem {
            Problem::Parse => -32700,
            Problem::InvalidRequest => -32600,
            Problem::MethodNotFound => -32601,
            Problem::InvalidParams => -32602,
            Problem::Internal => -32603,
            Problem::Denied => -32000,
            Problem::TaskNotFound => -32001,
            Problem::NotCancelable => -32002,
            Problem::Unsupported => -32004,
            Problem::Content | Problem::Label => -32005,
            Problem::Version => -32009,
        }
    }

    pub(super) fn status(&self) -> Status {
        match (self.problem, self.failure.code) {
            (Problem::MethodNotFound, _) => Status::Unimplemented,
            (Problem::TaskNotFound, _) => Status::NotFound,
            (Problem::NotCancelable | Problem::Unsupported | Problem::Version, _) => {
                Status::FailedPrecondition
            }
            (Problem::Internal, _) => Status::Internal,
            (Problem::Denied, Code::Unauthorized) => Status::Unauthenticated,
            (Problem::Denied, Code::Forbidden) => Status::PermissionDenied,
            (Problem::Denied, Code::PayloadTooLarge | Code::RateLimitExceeded) => {
                Status::ResourceExhausted
            }
            (Problem::Denied, _) => Status::Unavailable,
            _ => Status::InvalidArgument,
        }
    }

    pub(super) fn http_status(&self) -> StatusCode {
        match self.problem {
            Problem::MethodNotFound | Problem::TaskNotFound => StatusCode::NOT_FOUND,
            Problem::Label => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Problem::Internal | Problem::Denied => http_status(self.failure.code),
            _ => StatusCode::BAD_REQUEST,
        }
    }

    /// The `reason` and `domain` of the `ErrorInfo`.
    pub(super) fn reason(&self) -> (Cow<'static, str>, &'static str) {
        let reason = match self.problem {
            Problem::Parse | Problem::InvalidRequest => "INVALID_REQUEST",
            Problem::MethodNotFound => "METHOD_NOT_FOUND",
            Problem::InvalidParams => "INVALID_PARAMS",
            Problem::TaskNotFound => "TASK_NOT_FOUND",
            Problem::NotCancelable => "TASK_NOT_CANCELABLE",
            Problem::Unsupported => "UNSUPPORTED_OPERATION",
            Problem::Content | Problem::Label => "CONTENT_TYPE_NOT_SUPPORTED",
            Problem::Version => "VERSION_NOT_SUPPORTED",
            Problem::Internal => "INTERNAL_ERROR",
            Problem::Denied => {
                return (self.failure.code.name().to_ascii_uppercase().into(), "a2a-sidecar");
            }
        };
        (reason.into(), "a2a-protocol.org")
    }

    pub(super) fn write_details(&self, out: &mut Writer) {
        out.list([self.reason()], |out, (reason, domain)| {
            out.object(|info| {
                info.field("@type", ERROR_INFO).field("reason", &*reason).field("domain", domain);
                info.key("metadata").object(|metadata| {
                    metadata.field("code", self.failure.code.name());
                });
            });
        });
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let problem = match failure.code {
            Code::InvalidRequest | Code::UnknownSkill => Problem::InvalidParams,
            Code::UnsupportedContent => Problem::Content,
            Code::Unauthorized
            | Code::Forbidden
            | Code::PayloadTooLarge
            | Code::RateLimitExceeded
            | Code::AgentUnavailable
            | Code::Overloaded => Problem::Denied,
            _ => Problem::Internal,
        };
        Self { problem, failure }
    }
}

impl From<engine::Error> for Error {
    fn from(error: engine::Error) -> Self {
        match error {
            engine::Error::Refused(failure) => failure.into(),
            engine::Error::NotFound => Problem::TaskNotFound.because("task not found"),
            engine::Error::Ended(_) | engine::Error::Busy => {
                Problem::Unsupported.because(error.to_string())
            }
        }
    }
}
