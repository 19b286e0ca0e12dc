use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyAlgorithm, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header};
use serde::Deserialize;
use serde_json::Value;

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
