use serde::{Deserialize, Serialize};

/// Why a task failed or was refused. The message is shown to the caller.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: Code,
    pub message: String,
    /// Seconds after which the same request may succeed.
    pub retry_after: Option<u64>,
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), retry_after: None }
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, message)
    }

    pub fn invalid_reply(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidAgentReply, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(Code::InternalError, message)
    }

    pub fn overloaded(message: impl Into<String>) -> Self {
        Self::new(Code::Overloaded, message).retry_after(1)
    }

    pub fn retry_after(self, seconds: u64) -> Self {
        Self { retry_after: Some(seconds), ..self }
    }
}

impl From<super::JsonError> for Failure {
    fn from(error: super::JsonError) -> Self {
        Self::internal(format!("a value could not be put together: {error}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidRequest,
    UnknownSkill,
    Unauthorized,
    Forbidden,
    PayloadTooLarge,
    UnsupportedContent,
    Rejected,
    InputRequired,
    AuthRequired,
    RateLimitExceeded,
    InternalError,
    AgentError,
    InvalidAgentReply,
    AgentUnavailable,
    Overloaded,
    Timeout,
}

impl Code {
    pub fn name(self) -> &'static str {
        match self {
            Self::InvalidRequest => "invalid_request",
            Self::UnknownSkill => "unknown_skill",
            Self::Unauthorized => "unauthorized",
            Self::Forbidden => "forbidden",
            Self::PayloadTooLarge => "payload_too_large",
            Self::UnsupportedContent => "unsupported_content",
            Self::Rejected => "rejected",
            Self::InputRequired => "input_required",
            Self::AuthRequired => "auth_required",
            Self::RateLimitExceeded => "rate_limit_exceeded",
            Self::InternalError => "internal_error",
            Self::AgentError => "agent_error",
            Self::InvalidAgentReply => "invalid_agent_reply",
            Self::AgentUnavailable => "agent_unavailable",
            Self::Overloaded => "overloaded",
            Self::Timeout => "timeout",
        }
    }
}
