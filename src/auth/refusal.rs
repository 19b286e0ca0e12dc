use std::borrow::Cow;

use crate::http::Peer;
use crate::store::StoreError;
use crate::task::{Code, Failure};

/// The exact reason, for the log, and the little that the caller is told.
#[derive(Debug)]
pub(super) struct Refusal {
    reason: Cow<'static, str>,
    told: Failure,
}

impl Refusal {
    pub(super) fn new(reason: impl Into<Cow<'static, str>>, told: Failure) -> Self {
        Self { reason: reason.into(), told }
    }

    pub(super) fn unauthorized(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(reason, Failure::new(Code::Unauthorized, "valid credentials are required"))
    }

    pub(super) fn forbidden(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(reason, Failure::new(Code::Forbidden, "this caller may not use this agent"))
    }

    pub(super) fn unavailable(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(reason, Failure::overloaded("credentials cannot be checked now; try again"))
    }

    pub(super) fn report(self, peer: &Peer) -> Failure {
        tracing::warn!(peer = %peer.remote, "refused: {}", self.reason);
        self.told
    }
}

impl From<&'static str> for Refusal {
    fn from(reason: &'static str) -> Self {
        Self::unauthorized(reason)
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::unavailable(error.to_string())
    }
}
