//! An issuer's public keys, and how those at a URL are kept up to date.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use http::header::{ACCEPT, USER_AGENT};
use http::{HeaderMap, Request};
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyAlgorithm, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;
use url::{Position, Url};

use super::Refusal;
use crate::http::{Body, BoxError, Budget, Chunks, Client, Limits};

const TIMEOUT: Duration = Duration::from_secs(5);

/// The least time between fetches, since anybody can show a token with an unknown key id.
const PAUSE: Duration = Duration::from_secs(1);

/// How long past their refresh the last keys serve while the server is down.
const GRACE: Duration = Duration::from_secs(24 * 3600);

const MAX_DOCUMENT: usize = 1 << 20;

/// The public signing keys of a JWKS document.
#[derive(Debug)]
pub struct KeySet {
    keys: Vec<Key>,
    pub(super) digest: blake3::Hash,
}

#[derive(Debug)]
struct Key {
    id: Option<String>,
    /// The key decides which algorithms are acceptable, never the token.
    algorithms: Vec<Algorithm>,
    key: DecodingKey,
}

impl KeySet {
    /// Skips keys of other kinds, as RFC 7517 asks.
    pub fn parse(document: &[u8]) -> Result<Self, &'static str> {
        let set: Value = serde_json::from_slice(document).unwrap_or_default();
        let keys = set["keys"]
            .as_array()
            .ok_or("this is not a JWKS, which is JSON with a list named `keys`")?;
        Ok(Self {
            keys: keys.iter().filter_map(Key::read).collect(),
            digest: blake3::hash(document),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(super) fn knows(&self, header: &Header) -> bool {
        self.named_by(header).next().is_some()
    }

    pub(super) fn suited_to(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        self.named_by(header).filter(|key| key.algorithms.contains(&header.alg)).map(|key| &key.key)
    }

    fn named_by(&self, header: &Header) -> impl Iterator<Item = &Key> {
        self.keys
            .iter()
            .filter(|key| header.kid.is_none() || key.id.is_none() || key.id == header.kid)
    }
}

impl Key {
    fn read(written: &Value) -> Option<Self> {
        let jwk = Jwk::deserialize(written).ok()?;
        if jwk.common.public_key_use == Some(PublicKeyUse::Encryption) {
            return None;
        }
        let mut algorithms = match &jwk.algorithm {
            AlgorithmParameters::RSA(_) => AlgorithmFamily::Rsa.algorithms().to_vec(),
            AlgorithmParameters::EllipticCurve(key) => match key.curve {
                EllipticCurve::P256 => vec![Algorithm::ES256],
                EllipticCurve::P384 => vec![Algorithm::ES384],
                _ => return None,
            },
            AlgorithmParameters::OctetKeyPair(_) => vec![Algorithm::EdDSA],
            // Whoever can read a shared secret can sign with it.
            _ => return None,
        };
        if let Some(only) = jwk.common.key_algorithm {
            algorithms.retain(|&algorithm| KeyAlgorithm::from(algorithm) == only);
        }
        Some(Self { key: DecodingKey::from_jwk(&jwk).ok()?, id: jwk.common.key_id, algorithms })
    }
}

/// Requests start the fetches, one at a time, and wait only if they must.
pub struct KeyServer {
    url: Url,
    client: Client,
    headers: HeaderMap,
    refresh: Duration,
    state: Arc<watch::Sender<State>>,
}

/// Hands the keys of each URL on to the next settings, so that a reload during an outage locks
/// nobody out.
#[derive(Clone, Debug, Default)]
pub struct FetchedKeys(Arc<Mutex<HashMap<Url, Weak<watch::Sender<State>>>>>);

#[derive(Debug, Default)]
struct State {
    keys: Option<(Arc<KeySet>, Instant)>,
    is_fetching: bool,
    last_fetch: Option<Instant>,
    /// Why the last fetch failed.
    error: Option<String>,
}

impl KeyServer {
    pub fn new(
        url: Url,
        client: Client,
        headers: HeaderMap,
        refresh: Duration,
        fetched: &FetchedKeys,
    ) -> Self {
        let mut known = fetched.0.lock();
        known.retain(|_, state| state.strong_count() > 0);
        let state = known.get(&url).and_then(Weak::upgrade).unwrap_or_default();
        known.insert(url.clone(), Arc::downgrade(&state));
        Self { url, client, headers, refresh, state }
    }

    /// The keys, if they may be used without waiting for the server.
    pub(super) fn at_hand(self: &Arc<Self>) -> Option<Arc<KeySet>> {
        let state = self.state.borrow();
        let (keys, age) = state.keys.as_ref().map(|(keys, at)| (keys.clone(), at.elapsed()))?;
        // After a quiet spell a key may long have been withdrawn, so the server is asked first.
        let limit = self.refresh + if state.error.is_some() { GRACE } else { self.refresh };
        drop(state);
        if age >= limit {
            return None;
        }
        if age >= self.refresh {
            self.start_fetch();
        }
        Some(keys)
    }

    /// The keys after one more fetch. They are the old ones if that fails and those will do.
    pub(super) async fn fresh(
        self: &Arc<Self>,
        will_do: impl FnOnce(&KeySet) -> bool,
    ) -> Result<Arc<KeySet>, Refusal> {
        self.start_fetch();
        let mut states = self.state.subscribe();
        let state = states.wait_for(|state| !state.is_fetching).await;
        let state = state.map_err(|error| Refusal::unavailable(error.to_string()))?;
        let usable = state.keys.as_ref().filter(|(keys, at)| {
            state.error.is_none() || (at.elapsed() < self.refresh + GRACE && will_do(keys))
        });
        usable.map(|(keys, _)| keys.clone()).ok_or_else(|| {
            let error = state.error.as_deref().unwrap_or_default();
            Refusal::unavailable(format!("the JWT's key cannot be fetched: {error}"))
        })
    }

    /// In a task of its own, so that a caller who hangs up does not leave the others waiting.
    fn start_fetch(self: &Arc<Self>) {
        if self.state.send_if_modified(|state| !std::mem::replace(&mut state.is_fetching, true)) {
            tokio::spawn(self.clone().update());
        }
    }

    async fn update(self: Arc<Self>) {
        let last_fetch = self.state.borrow().last_fetch;
        tokio::time::sleep_until(last_fetch.map_or_else(Instant::now, |last| last + PAUSE)).await;
        let fetched = tokio::time::timeout(TIMEOUT, self.fetch())
            .await
            .unwrap_or_else(|_| Err(format!("no answer in {} s", TIMEOUT.as_secs()).into()));
        let error = fetched.as_ref().err().map(ToString::to_string);
        if let Some(error) = error.as_ref().filter(|_| self.state.borrow().error != error) {
            tracing::warn!("cannot fetch auth.jwt.jwks: {error}");
        }
        self.state.send_modify(|state| {
            let now = Instant::now();
            let keys = fetched.ok().map(|keys| (Arc::new(keys), now)).or(state.keys.take());
            *state = State { keys, is_fetching: false, last_fetch: Some(now), error };
        });
    }

    async fn fetch(&self) -> Result<KeySet, BoxError> {
        let mut request = Request::get(&self.url[Position::BeforePath..Position::AfterQuery])
            .header(ACCEPT, "application/jwk-set+json, application/json")
            .header(USER_AGENT, concat!("a2a-sidecar/", env!("CARGO_PKG_VERSION")))
            .body(Body::default())?;
        request.headers_mut().extend(self.headers.clone());
        let (head, body) = self.client.send(request).await?.into_parts();
        if !head.status.is_success() {
            return Err(format!("the server answered {}", head.status).into());
        }
        let limits = Limits {
            body: MAX_DOCUMENT,
            budget: Budget::new(usize::MAX),
            idle: None,
            least_rate: None,
        };
        let document = Chunks::new(&head.headers, body, &limits)?.collect().await;
        let document = document.or(Err("the reply broke off, or is larger than 1 MiB"))?;
        Ok(KeySet::parse(&document)?)
    }
}
