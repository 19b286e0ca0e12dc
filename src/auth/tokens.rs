use super::{Method, Pass, Policy};

/// Fixed secrets. Only their digests are kept, and those are compared in constant time.
#[derive(Default)]
pub struct Tokens(Vec<(blake3::Hash, Pass)>);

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
        if self.0.iter().any(|(known, _)| *known == digest) {
            return Err("another caller has the same token; give each its own");
        }
        self.0.push((digest, policy.listed(Method::Token, name)));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn find(&self, token: &[u8]) -> Option<&Pass> {
        let digest = (!self.is_empty()).then(|| blake3::hash(token.trim_ascii()))?;
        self.0
            .iter()
            .fold(None, |found, (known, pass)| (*known == digest).then_some(pass).or(found))
    }
}
