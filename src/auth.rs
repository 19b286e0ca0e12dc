//! Who is calling, and whether they may.

pub(crate) mod browser;
mod cache;
mod jwks;
mod jwt;
mod mtls;
mod policy;
mod quota;
mod sekuire;

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use http::request::Parts;
use url::Url;

pub use self::jwks::{FetchedKeys, KeyServer, KeySet};
pub use self::jwt::{Jwt, KeySource};
pub use self::mtls::Mtls;
use self::policy::Pass;
pub use self::policy::{Method, Names, Pattern, Policy};
pub use self::quota::{Ledger, Quota, Rate};
pub use self::sekuire::{Sekuire, Welcome};
use crate::http::{Budget, Peer};
use crate::store::{Store, StoreError};
use crate::task::{Caller, Code, Failure};

const FOREIGN: &str =
    "a foreign Host or Origin is refused while no `auth` is set; set `auth`, or `public_url`";

pub struct Auth {
    pub door: Door,
    pub policy: Policy,
}

pub enum Door {
    /// Nothing is set, so the sidecar is on loopback and only this machine's programs may call.
    Local(Arc<Pass>),
    /// `auth: none`: something else guards the port.
    Open(Arc<Pass>),
    Guarded(Box<Methods>),
}

pub struct Methods {
    pub tokens: Tokens,
    pub jwt: Option<Jwt>,
    pub mtls: Option<Mtls>,
    pub sekuire: Option<Sekuire>,
}

/// A request whose body has not been read.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub head: &'a Parts,
    pub peer: &'a Peer,
    pub public_url: Option<&'a Url>,
    pub store: &'a Store,
}

/// As much as a request's head can prove.
pub enum Identity<'a> {
    Proven(Arc<Caller>),
    /// The session and the time are good, but the signature covers the body.
    Signed(Box<sekuire::Signed<'a>>),
}

impl Auth {
    /// Also counts the request against its caller's rate.
    pub async fn identify<'a>(&'a self, visit: Visit<'a>) -> Result<Identity<'a>, Failure> {
        let identity = match &self.door {
            Door::Guarded(methods) => methods.identify(visit, &self.policy).await,
            Door::Local(pass) | Door::Open(pass) => {
                browser::check(visit.head, visit.public_url, matches!(self.door, Door::Local(_)))
                    .map_err(|reason| Refusal::new(reason, Failure::new(Code::Forbidden, FOREIGN)))
                    .and_then(|()| pass.enter().map(Identity::Proven))
            }
        };
        identity.map_err(|refusal| refusal.report(visit.peer))
    }

    /// Takes out what was meant for the sidecar, and leaves any credential for the agent.
    pub fn remove_credentials(&self, headers: &mut HeaderMap, caller: &Caller) {
        let Some(methods) = self.methods() else { return };
        let is_listed = |token: &[u8]| methods.tokens.find(token).is_some();
        let method = Method::of(&caller.name).0;
        if method == Method::Jwt || bearer(headers).is_some_and(is_listed) {
            headers.remove(AUTHORIZATION);
        }
        if headers.get(Tokens::HEADER).is_some_and(|key| is_listed(key.as_bytes())) {
            headers.remove(Tokens::HEADER);
        }
        if method == Method::Sekuire {
            headers.remove(Sekuire::SESSION);
        }
    }

    /// Nothing when no credentials are asked for.
    pub fn methods(&self) -> Option<&Methods> {
        match &self.door {
            Door::Guarded(methods) => Some(methods),
            Door::Local(_) | Door::Open(_) => None,
        }
    }

    pub fn sekuire(&self) -> Option<&Sekuire> {
        self.methods()?.sekuire.as_ref()
    }
}

impl Default for Auth {
    fn default() -> Self {
        let policy = Policy::default();
        Self { door: Door::Local(policy.anonymous()), policy }
    }
}

impl Methods {
    /// Credentials in headers decide, right or wrong. A proxy that passes on a user's expired
    /// token must not be served under its own certificate instead.
    async fn identify<'a>(
        &'a self,
        visit: Visit<'a>,
        policy: &Policy,
    ) -> Result<Identity<'a>, Refusal> {
        let headers = &visit.head.headers;
        if let Some(sekuire) = &self.sekuire
            && headers.contains_key(Sekuire::SESSION)
        {
            return Ok(Identity::Signed(Box::new(Box::pin(sekuire.begin(visit)).await?)));
        }
        let bearer = bearer(headers);
        let tokens = [bearer, headers.get(Tokens::HEADER).map(|key| key.as_bytes())];
        let listed = tokens.into_iter().find_map(|token| self.tokens.find(token?));
        let caller = if let Some(pass) = listed {
            pass.enter()
        } else if let Some((jwt, token)) = self.jwt.as_ref().zip(bearer) {
            jwt.identify(token, policy).await?.enter()
        } else if tokens != [None; 2] && !self.tokens.is_empty() {
            Err("the token is not one of auth.tokens".into())
        } else if let Some((mtls, certificate)) =
            self.mtls.as_ref().zip(visit.peer.certificate.as_ref())
        {
            // A browser shows its certificate for any page that makes it call.
            browser::check(visit.head, visit.public_url, false).map_err(Refusal::forbidden)?;
            mtls.identify(certificate, policy)?.enter()
        } else {
            Err("no credentials".into())
        };
        caller.map(Identity::Proven)
    }
}

impl Identity<'_> {
    /// The caller, and the body as that caller vouched for it.
    pub async fn confirm(
        self,
        body: Bytes,
        budget: &Budget,
    ) -> Result<(Arc<Caller>, Bytes), Failure> {
        match self {
            Self::Proven(caller) => Ok((caller, body)),
            Self::Signed(signed) => {
                let confirmed = Box::pin(signed.confirm(body, budget)).await;
                confirmed.map_err(|refusal| refusal.report(signed.visit.peer))
            }
        }
    }
}

/// Fixed secrets. Only their digests are kept, and those are compared in constant time.
#[derive(Default)]
pub struct Tokens {
    known: Vec<(blake3::Hash, Pass)>,
    /// Spares hashing a JWT only to learn that it is not one of these.
    longest: usize,
}

impl Tokens {
    /// Carries a token as well as `Authorization: Bearer` does.
    pub const HEADER: &str = "x-api-key";

    /// The error says what to write instead.
    pub fn add(&mut self, name: &str, secret: &str, policy: &Policy) -> Result<(), &'static str> {
        let digest = blake3::hash(secret.trim().as_bytes());
        if Method::of(name).0 != Method::Token {
            return Err("this name belongs to another method; write it without the prefix");
        }
        if secret.trim().is_empty() {
            return Err("the token is empty; give it a long random value");
        }
        if self.known.iter().any(|(known, _)| *known == digest) {
            return Err("another caller has the same token; give each its own");
        }
        self.known.push((digest, policy.listed(Method::Token, name)));
        self.longest = self.longest.max(secret.len());
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    fn find(&self, token: &[u8]) -> Option<&Pass> {
        let digest = (token.len() <= self.longest).then(|| blake3::hash(token))?;
        self.known
            .iter()
            .fold(None, |found, (known, pass)| (*known == digest).then_some(pass).or(found))
    }
}

/// The exact reason, for the log, and the little that the caller is told.
#[derive(Debug)]
struct Refusal {
    reason: Cow<'static, str>,
    told: Failure,
}

impl Refusal {
    fn new(reason: impl Into<Cow<'static, str>>, told: Failure) -> Self {
        Self { reason: reason.into(), told }
    }

    fn unauthorized(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(reason, Failure::new(Code::Unauthorized, "valid credentials are required"))
    }

    fn forbidden(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(reason, Failure::new(Code::Forbidden, "this caller may not use this agent"))
    }

    fn unavailable(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(reason, Failure::overloaded("credentials cannot be checked now; try again"))
    }

    fn report(self, peer: &Peer) -> Failure {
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

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
}

/// Milliseconds since 1970, the clock of every expiry here.
fn now() -> i64 {
    crate::task::Timestamp::now().0 / 1000
}
