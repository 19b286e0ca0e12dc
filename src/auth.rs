//! Who is calling.

mod browser;
mod tokens;

use std::sync::Arc;

use http::request::Parts;
use url::Url;

pub use self::tokens::Tokens;
use crate::http::Peer;
use crate::task::{Caller, Code, Failure};

pub enum Auth {
    /// Nothing is set, so the sidecar is on loopback and only this machine's programs may call.
    Local,
    /// `auth: none`: something else guards the port.
    Open,
    Required(Tokens),
}

impl Auth {
    /// The caller is told little; the exact reason goes to the log.
    pub async fn identify(
        &self,
        head: &Parts,
        peer: &Peer,
        public_url: Option<&Url>,
    ) -> Result<Arc<Caller>, Failure> {
        let (result, code, message) = match self {
            Self::Required(tokens) => (
                tokens.identify(&head.headers),
                Code::Unauthorized,
                "valid credentials are required",
            ),
            Self::Local | Self::Open => {
                let result = browser::check(head, public_url, matches!(self, Self::Local))
                    .map(|()| Caller::anonymous());
                (
                    result,
                    Code::Forbidden,
                    "a foreign Host or Origin is refused while no `auth` is set; set `auth`, or `public_url`",
                )
            }
        };
        result.map_err(|reason| {
            tracing::warn!(peer = %peer.remote, "refused: {reason}");
            Failure::new(code, message)
        })
    }
}
