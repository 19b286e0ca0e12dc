use std::sync::Arc;

use http::HeaderMap;
use http::header::AUTHORIZATION;

use crate::task::Caller;

/// Fixed secrets. Only their digests are kept, and those are compared in constant time.
#[derive(Default)]
pub struct Tokens(Vec<(blake3::Hash, Arc<Caller>)>);

impl Tokens {
    /// The error says what to write instead.
    pub fn add(&mut self, name: &str, secret: &str) -> Result<(), &'static str> {
        let digest = blake3::hash(secret.trim().as_bytes());
        if secret.trim().is_empty() {
            return Err("the token is empty; give it a long random value");
        }
        if self.0.iter().any(|(known, _)| *known == digest) {
            return Err("another caller has the same token; give each its own");
        }
        self.0.push((digest, Arc::new(Caller::new("token", name))));
        Ok(())
    }

    pub(super) fn identify(&self, headers: &HeaderMap) -> Result<Arc<Caller>, &'static str> {
        let bearer =
            headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7));
        let bearer = bearer
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
            .map(|(_, token)| token);
        let mut shown =
            bearer.into_iter().chain(headers.get("x-api-key").map(|key| key.as_bytes())).peekable();
        shown.peek().ok_or("no credentials")?;
        shown.find_map(|token| self.find(token)).ok_or("the token is not one of auth.tokens")
    }

    fn find(&self, token: &[u8]) -> Option<Arc<Caller>> {
        let digest = blake3::hash(token.trim_ascii());
        self.0
            .iter()
            .fold(
                None,
                |found, (known, caller)| if *known == digest { Some(caller) } else { found },
            )
            .cloned()
    }
}
