//! Bearer tokens that an issuer has signed.

use std::sync::Arc;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Header, Validation};
use serde_json::{Map, Value};

use super::cache::Cache;
use super::{KeyServer, KeySet, Method, Names, Pass, Policy, Refusal, now};

/// How many seconds the issuer's clock may be ahead of ours, for `nbf`.
const LEEWAY: u64 = 60;

pub struct Jwt {
    keys: KeySource,
    issuer: String,
    audience: String,
    /// The claim that names the caller.
    claim: String,
    allowed: Option<Names>,
    verified: Cache<Verified>,
}

pub enum KeySource {
    File(Arc<KeySet>),
    Server(Arc<KeyServer>),
}

#[derive(Clone)]
struct Verified {
    pass: Arc<Pass>,
    expiry: i64,
    /// The key set's digest, so that a token falls with its key.
    under: blake3::Hash,
}

impl Jwt {
    pub fn new(
        keys: KeySource,
        issuer: String,
        audience: String,
        claim: String,
        allowed: Option<Names>,
    ) -> Self {
        Self { keys, issuer, audience, claim, allowed, verified: Cache::default() }
    }

    pub(super) async fn identify(
        &self,
        token: &[u8],
        policy: &Policy,
    ) -> Result<Arc<Pass>, Refusal> {
        let keys = match &self.keys {
            KeySource::File(keys) => Some(keys.clone()),
            KeySource::Server(server) => server.at_hand(),
        };
        let is_current =
            |known: &Verified| keys.as_ref().is_some_and(|keys| keys.digest == known.under);
        let verified = match self.verified.get(token).filter(is_current) {
            Some(known) => known,
            None => {
                let verified = Box::pin(self.verify(token, keys, policy)).await?;
                self.verified.insert(token, verified.clone());
                verified
            }
        };
        if now() >= verified.expiry {
            return Err("the JWT has expired".into());
        }
        Ok(verified.pass)
    }

    async fn verify(
        &self,
        token: &[u8],
        keys: Option<Arc<KeySet>>,
        policy: &Policy,
    ) -> Result<Verified, Refusal> {
        let header = jsonwebtoken::decode_header(token)
            .or(Err("the token is neither one of auth.tokens nor a JWT with a known algorithm"))?;
        let keys = match (&self.keys, keys) {
            (_, Some(keys)) if keys.knows(&header) => keys,
            (KeySource::File(keys), _) => keys.clone(),
            (KeySource::Server(server), _) => server.fresh(|keys| keys.knows(&header)).await?,
        };
        let claims = self.claims(token, &header, &keys)?;
        let name = claims.get(&self.claim).and_then(Value::as_str).ok_or_else(|| {
            Refusal::unauthorized(format!("the JWT has no `{}` to name the caller", self.claim))
        })?;
        let expiry = claims.get("exp").and_then(Value::as_f64).unwrap_or_default();
        Ok(Verified {
            pass: policy.vouched_for(Method::Jwt, &self.issuer, name, self.allowed.as_ref())?,
            expiry: (expiry * 1000.0) as i64,
            under: keys.digest,
        })
    }

    fn claims(
        &self,
        token: &[u8],
        header: &Header,
        keys: &KeySet,
    ) -> Result<Map<String, Value>, Refusal> {
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&[&self.audience]);
        (validation.validate_nbf, validation.leeway) = (true, LEEWAY);
        let mut reason = match keys.knows(header) {
            true => format!("the JWT's algorithm, {:?}, is not that of its key", header.alg),
            false => "the JWT's key id is not in auth.jwt.jwks".to_owned(),
        };
        for key in keys.suited_to(header) {
            match jsonwebtoken::decode(token, key, &validation).map_err(|error| error.into_kind()) {
                Ok(decoded) => return Ok(decoded.claims),
                Err(ErrorKind::InvalidSignature) => reason = "the JWT's signature is wrong".into(),
                Err(error) => return Err(explain(error)),
            }
        }
        Err(Refusal::unauthorized(reason))
    }
}

fn explain(error: ErrorKind) -> Refusal {
    match error {
        ErrorKind::ExpiredSignature => "the JWT has expired".into(),
        ErrorKind::ImmatureSignature => "the JWT is not valid yet".into(),
        ErrorKind::InvalidIssuer => "the JWT's issuer is not auth.jwt.issuer".into(),
        ErrorKind::InvalidAudience => "the JWT's audience is not auth.jwt.audience".into(),
        ErrorKind::MissingRequiredClaim(claim) => {
            Refusal::unauthorized(format!("the JWT has no `{claim}`"))
        }
        other => {
            Refusal::unauthorized(format!("the JWT is malformed: {:.100}", format!("{other:?}")))
        }
    }
}
