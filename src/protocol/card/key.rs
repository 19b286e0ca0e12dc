//! Signs agent cards, as section 8.4 of A2A 1.0 describes.

use std::sync::OnceLock;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair,
    KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};

pub struct CardKey {
    key: Key,
    public: Value,
    /// The JWS header, encoded.
    protected: String,
    /// ECDSA signs differently each time, which would change the public card's ETag.
    public_card: OnceLock<Option<Value>>,
}

enum Key {
    Ecdsa(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
    Rsa(RsaKeyPair),
}

impl CardKey {
    pub const PATH: &str = "/.well-known/jwks.json";

    /// `jku` is where the public key is served. The error says what to write instead.
    pub fn new(der: &[u8], jku: &str) -> Result<Self, &'static str> {
        let key = EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_FIXED_SIGNING, der)
            .or_else(|_| EcdsaKeyPair::from_private_key_der(&ECDSA_P384_SHA384_FIXED_SIGNING, der))
            .map(Key::Ecdsa)
            .or_else(|_| Ed25519KeyPair::from_pkcs8_maybe_unchecked(der).map(Key::Ed25519))
            .or_else(|_| RsaKeyPair::from_pkcs8(der).map(Key::Rsa))
            .or_else(|_| RsaKeyPair::from_der(der).map(Key::Rsa))
            .or(Err("use a P-256, P-384, Ed25519 or RSA key; `openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256` makes one"))?;
        let (algorithm, mut public) = key.describe();
        let id = encode(digest(&SHA256, public.to_string().as_bytes()));
        let protected = json!({ "alg": algorithm, "typ": "JOSE", "kid": id, "jku": jku });
        (public["kid"], public["alg"], public["use"]) = (id.into(), algorithm.into(), "sig".into());
        Ok(Self {
            key,
            public,
            protected: encode(protected.to_string()),
            public_card: OnceLock::new(),
        })
    }

    pub(super) fn key_set(&self) -> Value {
        json!({ "keys": [self.public] })
    }

    /// The `AgentCardSignature` of a 1.0 card that has none yet.
    pub(super) fn sign(&self, card: &Value) -> Option<Value> {
        let payload = serde_json_canonicalizer::to_vec(&without_empty(card)?).ok()?;
        let message = format!("{}.{}", self.protected, encode(payload));
        let signature = self.key.sign(message.as_bytes()).ok()?;
        Some(json!({ "protected": self.protected, "signature": signature }))
    }

    pub(super) fn sign_public(&self, card: &Value) -> Option<Value> {
        self.public_card.get_or_init(|| self.sign(card)).clone()
    }
}

impl Key {
    /// The algorithm, and the public JWK with its members sorted, as its thumbprint needs them.
    fn describe(&self) -> (&'static str, Value) {
        match self {
            Self::Ecdsa(key) => {
                let point = &key.public_key().as_ref()[1..];
                let (x, y) = point.split_at(point.len() / 2);
                let (name, curve) =
                    if x.len() == 32 { ("ES256", "P-256") } else { ("ES384", "P-384") };
                (name, json!({ "crv": curve, "kty": "EC", "x": encode(x), "y": encode(y) }))
            }
            Self::Ed25519(key) => {
                ("EdDSA", json!({ "crv": "Ed25519", "kty": "OKP", "x": encode(key.public_key()) }))
            }
            Self::Rsa(key) => {
                let [e, n] = [key.public_key().exponent(), key.public_key().modulus()]
                    .map(|number| encode(number.big_endian_without_leading_zero()));
                ("RS256", json!({ "e": e, "kty": "RSA", "n": n }))
            }
        }
    }

    fn sign(&self, message: &[u8]) -> Result<String, Unspecified> {
        match self {
            Self::Ecdsa(key) => key.sign(&SystemRandom::new(), message).map(encode),
            Self::Ed25519(key) => key.try_sign(message).map(encode),
            Self::Rsa(key) => {
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature)?;
                Ok(encode(signature))
            }
        }
    }
}

/// The official SDKs drop every empty text, list and object before they check a signature.
fn without_empty(value: &Value) -> Option<Value> {
    let kept: Value = match value {
        Value::Array(items) => items.iter().filter_map(without_empty).collect(),
        Value::Object(members) => {
            members.iter().filter_map(|(key, value)| Some((key, without_empty(value)?))).collect()
        }
        other => other.clone(),
    };
    (![json!(""), json!([]), json!({})].contains(&kept)).then_some(kept)
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
