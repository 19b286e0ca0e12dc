//! Sekuire's handshake and sessions.
//!
//! Nonces and session tokens are derived from the agent's key, so any replica can check them and
//! nothing is kept for a stranger. The store holds only marks of what listed clients have used up.

mod request;

use std::time::{Duration, Instant};

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, ParsedPublicKey};
use bytes::Bytes;
use parking_lot::Mutex;

pub use self::request::Signed;
use super::{Method, Pass, Policy, Refusal, now};
use crate::http::Peer;
use crate::store::Store;
use crate::task::Failure;

const MINUTE: i64 = 60_000;

/// How many minutes may pass between the two steps of a handshake.
const HANDSHAKE_MINUTES: i64 = 5;

pub struct Sekuire {
    pub agent_id: String,
    key: Ed25519KeyPair,
    secret: [u8; 32],
    clients: Vec<Client>,
    /// Set when the store forgets at a restart: what was signed earlier may have been served.
    pub remembers_since: Option<i64>,
    store_id: Mutex<Option<(StoreId, Instant)>>,
}

/// The agent's half of a handshake, in hex.
pub struct Welcome {
    pub nonce: String,
    pub signature: String,
    pub public_key: String,
}

struct Client {
    public_key: [u8; 32],
    verifier: ParsedPublicKey,
    pass: Pass,
}

/// Random, and kept in the store. A session names it, and so holds only where the marks are.
type StoreId = [u8; 8];

impl Sekuire {
    pub const SESSION: &str = "x-sekuire-session";
    pub const SESSION_SECONDS: u32 = 3600;

    /// The error says what to write instead.
    pub fn new(agent_id: String, private_key: &str) -> Result<Self, &'static str> {
        const HOW: &str =
            "write an Ed25519 key as 64 hex digits (a seed) or 128 (the seed, then its public key)";
        let (seed, public_key) = match from_hex::<64>(private_key) {
            Some(both) => (both[..32].to_vec(), Some(both[32..].to_vec())),
            None => (from_hex::<32>(private_key).ok_or(HOW)?.to_vec(), None),
        };
        let key = Ed25519KeyPair::from_seed_unchecked(&seed).or(Err(HOW))?;
        if public_key.is_some_and(|given| given != key.public_key().as_ref()) {
            return Err(HOW);
        }
        let material = [&seed, agent_id.as_bytes()].concat();
        let secret = blake3::derive_key("a2a-sidecar Sekuire nonces and sessions", &material);
        Ok(Self {
            agent_id,
            key,
            secret,
            clients: Vec::new(),
            remembers_since: None,
            store_id: Mutex::default(),
        })
    }

    pub fn allow(&mut self, name: &str, key: &str, policy: &Policy) -> Result<(), &'static str> {
        const HOW: &str = "write the client's Ed25519 public key, as 64 hex digits";
        let public_key = from_hex(key).ok_or(HOW)?;
        if self.clients.iter().any(|client| client.public_key == public_key) {
            return Err("another client has the same key; give each its own");
        }
        let verifier = ParsedPublicKey::new(&ED25519, public_key).or(Err(HOW))?;
        self.clients.push(Client {
            public_key,
            verifier,
            pass: policy.listed(Method::Sekuire, name),
        });
        Ok(())
    }

    /// The nonce must be 32 bytes of hex, so that the key signs no other text.
    pub fn welcome(&self, client_nonce: &str) -> Result<Welcome, Failure> {
        if from_hex::<32>(client_nonce).is_none() {
            return Err(Failure::invalid_request("the client's nonce must be 64 hex digits"));
        }
        Ok(Welcome {
            nonce: self.nonce(client_nonce, now() / MINUTE),
            signature: hex::encode(self.key.sign(client_nonce.as_bytes())),
            public_key: hex::encode(self.key.public_key()),
        })
    }

    /// The handshake's second step, which gives a session token.
    pub async fn open_session(
        &self,
        [client_nonce, public_key, signature]: [&str; 3],
        store: &Store,
        peer: &Peer,
    ) -> Result<String, Failure> {
        let session = async {
            let public_key = from_hex(public_key).ok_or("the client's key is not 64 hex digits")?;
            let client = self.clients.iter().find(|client| client.public_key == public_key);
            let client = client.ok_or_else(|| {
                let key = hex::encode(public_key);
                Refusal::unauthorized(format!("the key {key} is not one of auth.sekuire.clients"))
            })?;
            let signature = from_hex(signature).ok_or("the signature is not 128 hex digits")?;
            // The minute to come is for a replica whose clock is ahead.
            let minutes = (-1..=HANDSHAKE_MINUTES).map(|ago| now() / MINUTE - ago);
            let nonce = minutes
                .map(|minute| self.nonce(client_nonce, minute))
                .find(|nonce| client.has_signed(nonce, &signature))
                .ok_or("the handshake has expired, or its signature is wrong")?;
            let store_id = self.store_id(store).await?;
            if !client.use_up(&nonce, (HANDSHAKE_MINUTES + 3) * MINUTE, store).await? {
                return Err("the handshake was already used".into());
            }
            Ok(self.token(client, (now() / 1000) as u32 + Self::SESSION_SECONDS, store_id))
        };
        session.await.map(hex::encode).map_err(|refusal: Refusal| refusal.report(peer))
    }

    fn nonce(&self, client_nonce: &str, minute: i64) -> String {
        let message = [b"nonce", &minute.to_be_bytes()[..], client_nonce.as_bytes()].concat();
        hex::encode(blake3::keyed_hash(&self.secret, &message).as_bytes())
    }

    /// The expiry in seconds (4 bytes), the store (8), the start of the client's key (4), and a
    /// seal over them and the whole key (16).
    fn token(&self, client: &Client, expiry: u32, store_id: StoreId) -> [u8; 32] {
        let terms = [&expiry.to_be_bytes()[..], &store_id, &client.public_key].concat();
        let seal = blake3::keyed_hash(&self.secret, &[b"session", &terms[..]].concat());
        std::array::from_fn(|at| if at < 16 { terms[at] } else { seal.as_bytes()[at] })
    }

    /// The store is asked only once the seal has proved good.
    async fn session(&self, token: &str, store: &Store) -> Result<&Client, Refusal> {
        let token = from_hex::<32>(token).ok_or("the session token is not 64 hex digits")?;
        let expiry = u32::from_be_bytes(std::array::from_fn(|at| token[at]));
        let store_id = std::array::from_fn(|at| token[4 + at]);
        let client = (self.clients.iter())
            .filter(|client| client.public_key[..4] == token[12..16])
            .find(|client| blake3::Hash::from(self.token(client, expiry, store_id)) == token)
            .ok_or("the session is not one of this agent's, or its client is no longer listed")?;
        if now() / 1000 >= expiry.into() {
            return Err("the session has expired".into());
        }
        if store_id != self.store_id(store).await? {
            return Err("the session was made with another store; replicas must share one".into());
        }
        Ok(client)
    }

    /// Read again each second, since a store that was emptied has lost its marks too.
    async fn store_id(&self, store: &Store) -> Result<StoreId, Refusal> {
        const KEY: &str = "sekuire:store";
        const FOR_GOOD: Duration = Duration::from_secs(3650 * 24 * 3600);
        let known = *self.store_id.lock();
        if let Some((id, _)) = known.filter(|(_, read)| read.elapsed() < Duration::from_secs(1)) {
            return Ok(id);
        }
        let mut stored = store.value(KEY).await?;
        if stored.is_none() {
            let id = Bytes::copy_from_slice(&rand::random::<StoreId>());
            store.put_value(KEY, 0, id, Some(FOR_GOOD)).await?;
            stored = store.value(KEY).await?;
        }
        let id = stored.and_then(|stored| stored.body[..].try_into().ok());
        let id = id.ok_or_else(|| Refusal::unavailable("the store did not keep its own id"))?;
        *self.store_id.lock() = Some((id, Instant::now()));
        Ok(id)
    }
}

impl Client {
    fn has_signed(&self, message: &str, signature: &[u8; 64]) -> bool {
        self.verifier.verify_sig(message.as_bytes(), signature).is_ok()
    }

    /// True for only the first to show this signed message, on any replica.
    async fn use_up(
        &self,
        message: &str,
        milliseconds: i64,
        store: &Store,
    ) -> Result<bool, Refusal> {
        let digest = blake3::keyed_hash(&self.public_key, message.as_bytes());
        let mark = format!("sekuire:{}", &digest.to_hex()[..32]);
        let lifetime = Duration::from_millis(milliseconds.unsigned_abs());
        Ok(store.put_value(&mark, 0, Bytes::new(), Some(lifetime)).await?)
    }
}

fn from_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text.strip_prefix("0x").unwrap_or(text), &mut bytes).ok().map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Memory, Retention};

    #[tokio::test]
    async fn handshakes_and_sessions_expire() {
        let store =
            Store::new(Memory::new(Retention { age: Duration::from_secs(60), size: 1 << 20 }));
        let peer = Peer {
            remote: ([127, 0, 0, 1], 1).into(),
            is_secure: false,
            certificate: None,
            uploads: Default::default(),
        };
        let key = Ed25519KeyPair::generate().unwrap();
        let public_key = hex::encode(key.public_key());
        let mut agent = Sekuire::new("agent".into(), &"07".repeat(32)).unwrap();
        agent.allow("client", &public_key, &Policy::default()).unwrap();

        for (age, is_accepted) in [(4, true), (6, false)] {
            let nonce = agent.nonce("ab", now() / MINUTE - age);
            let signature = hex::encode(key.sign(nonce.as_bytes()));
            let session = agent.open_session(["ab", &public_key, &signature], &store, &peer).await;
            assert_eq!(session.is_ok(), is_accepted, "{age} minutes");
        }
        let store_id = agent.store_id(&store).await.unwrap();
        for (left, is_accepted) in [(600, true), (-1, false)] {
            let token = agent.token(&agent.clients[0], (now() / 1000 + left) as u32, store_id);
            assert_eq!(agent.session(&hex::encode(token), &store).await.is_ok(), is_accepted);
        }
    }
}
