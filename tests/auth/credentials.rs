//! The callers' side of each method.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use a2a_sidecar::http::tls;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rustls::ClientConfig;
use serde_json::{Value, json};

use crate::support::{Answer, Authority, Call, Launch, Sidecar, eventually};

/// Tells the agent who is calling.
pub const WHO: &str = r#"
skills:
  chat:
    request: { body: { message: "{{ caller }}", text: "{{ text }}" } }
    reply: { message: "{{ body.reply }}" }
"#;

pub const TASK: &str = r#"{"input":"hi"}"#;
pub const JWT: &str = "jwt: { jwks: keys.json, issuer: the-issuer, audience: the-agent }";
pub const TLS: &str = "tls: { cert: cert.pem, key: key.pem, client_ca: ca.pem }";

pub fn task(sidecar: &Sidecar) -> Call {
    sidecar.call("POST", "/a2a/tasks").body(TASK)
}

/// Milliseconds, never the same twice, since a signed request is served only once.
pub fn now() -> i64 {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(jiff::Timestamp::now().as_millisecond(), Ordering::SeqCst);
    LAST.fetch_add(1, Ordering::SeqCst)
}

/// The caller learns nothing, and the log has the reason.
#[track_caller]
pub fn assert_refused(sidecar: &Sidecar, answer: &Answer, reason: &str) {
    assert_eq!(answer.failure(401, "unauthorized"), "valid credentials are required");
    let log = sidecar.log();
    let last = log.lines().rfind(|line| line.contains("refused: ")).unwrap_or_default();
    assert!(last.contains(reason), "expected {reason:?} in {last}");
}

pub async fn reload(sidecar: &Sidecar, yaml: &str) {
    let before = sidecar.logged("reloaded the config").len();
    sidecar.launch.clone().file("next.yaml", yaml);
    std::fs::rename(sidecar.launch.path("next.yaml"), sidecar.launch.path("a2a-sidecar.yaml"))
        .unwrap();
    eventually("the reload", async || sidecar.logged("reloaded the config").len() > before).await;
}

pub struct Issuer {
    pub header: Header,
    pub key: EncodingKey,
}

impl Issuer {
    pub fn new(id: &str) -> Self {
        Self::using(id, Algorithm::ES256)
    }

    pub fn using(id: &str, algorithm: Algorithm) -> Self {
        let generate = |kind| rcgen::KeyPair::generate_for(kind).unwrap().serialize_der();
        let key = match algorithm {
            Algorithm::ES256 => EncodingKey::from_ec_der(&generate(&rcgen::PKCS_ECDSA_P256_SHA256)),
            Algorithm::ES384 => EncodingKey::from_ec_der(&generate(&rcgen::PKCS_ECDSA_P384_SHA384)),
            _ => EncodingKey::from_ed_der(
                Ed25519KeyPair::generate().unwrap().to_pkcs8v1().unwrap().as_ref(),
            ),
        };
        Self { header: Header { kid: Some(id.into()), ..Header::new(algorithm) }, key }
    }

    pub fn jwk(&self) -> Value {
        let mut jwk = Jwk::from_encoding_key(&self.key, self.header.alg).unwrap();
        jwk.common.key_id = self.header.kid.clone();
        json!(jwk)
    }

    pub fn keys(&self) -> String {
        json!({ "keys": [self.jwk()] }).to_string()
    }

    pub fn token(&self, subject: &str) -> String {
        self.token_with(json!({ "sub": subject }))
    }

    /// A good token for `alice` but for these claims; null leaves one out.
    pub fn token_with(&self, changes: Value) -> String {
        let good = json!({ "iss": "the-issuer", "aud": "the-agent", "sub": "alice", "exp": now() / 1000 + 3600 });
        let mut claims = good.as_object().unwrap().clone();
        claims.extend(changes.as_object().unwrap().clone());
        claims.retain(|_, value| !value.is_null());
        jsonwebtoken::encode(&self.header, &claims, &self.key).unwrap()
    }

    /// Each token that must be refused, and the reason in the log.
    pub fn bad_tokens(&self) -> Vec<(String, &'static str)> {
        let (id, seconds) = (self.header.kid.as_deref().unwrap(), now() / 1000);
        let (good, bobs) = (self.token("alice"), self.token("bob"));
        let claims = good.split('.').nth(1).unwrap();
        let shared_secret = Self {
            header: Header { alg: Algorithm::HS256, ..self.header.clone() },
            key: EncodingKey::from_secret(self.keys().as_bytes()).unwrap(),
        };
        let mut self_made = Self::new(id);
        self_made.header.jwk = serde_json::from_value(self_made.jwk()).ok();
        vec![
            (self.token_with(json!({ "exp": seconds - 3600 })), "has expired"),
            (self.token_with(json!({ "exp": seconds - 1 })), "has expired"),
            (self.token_with(json!({ "exp": null })), "has no `exp`"),
            (self.token_with(json!({ "nbf": seconds + 3000 })), "not valid yet"),
            (self.token_with(json!({ "aud": "another-agent" })), "audience is not"),
            (self.token_with(json!({ "aud": [] })), "audience is not"),
            (self.token_with(json!({ "aud": null })), "has no `aud`"),
            (self.token_with(json!({ "iss": "another-issuer" })), "issuer is not"),
            (self.token_with(json!({ "iss": null })), "has no `iss`"),
            (self.token_with(json!({ "sub": null })), "has no `sub`"),
            (self.token("alice\r\nx-admin: 1"), "control character"),
            (Self::new("unknown").token("alice"), "key id is not in"),
            (Self::using(id, Algorithm::EdDSA).token("alice"), "EdDSA, is not that of its key"),
            (shared_secret.token("alice"), "HS256, is not that of its key"),
            (self_made.token("alice"), "signature is wrong"),
            (bobs.replace(bobs.split('.').nth(1).unwrap(), claims), "signature is wrong"),
            // {"alg":"none"}
            (format!("eyJhbGciOiJub25lIn0.{claims}."), "known algorithm"),
        ]
    }
}

pub fn with_tls(launch: Launch, authority: &Authority) -> Launch {
    let (certificate, key) = authority.issue(&["127.0.0.1"]);
    launch.file("cert.pem", certificate).file("key.pem", key).file("ca.pem", authority.pem())
}

pub fn tls_client(server: &Authority, identity: Option<(String, String)>) -> Arc<ClientConfig> {
    let identity = identity.as_ref().map(|(certificate, key)| (&**certificate, &**key));
    tls::client(Some(&server.pem()), identity).unwrap()
}

pub const AGENT_SEED: &str = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60";

pub struct Signer {
    key: Ed25519KeyPair,
    pub session: String,
}

impl Signer {
    pub fn new() -> Self {
        Self { key: Ed25519KeyPair::generate().unwrap(), session: String::new() }
    }

    /// The `sekuire` setting that lets these clients in.
    pub fn setting(clients: &[(&str, &Self)]) -> String {
        let clients: Value =
            clients.iter().map(|(name, client)| (*name, client.public_key())).collect();
        format!("sekuire: {{ agent_id: the-agent, private_key: {AGENT_SEED}, clients: {clients} }}")
    }

    pub fn public_key(&self) -> String {
        hex::encode(self.key.public_key())
    }

    pub fn sign(&self, text: &str) -> String {
        hex::encode(self.key.sign(text.as_bytes()))
    }

    /// Says hello, and gives the body of the second step.
    pub async fn proof(&self, post: impl Fn(&str) -> Call) -> Value {
        let nonce = hex::encode(rand::random::<[u8; 32]>());
        let welcome = post("/sekuire/hello").json(json!({ "clientNonce": nonce })).send().await;
        let signature = self.sign(welcome.json["agentNonce"].as_str().unwrap());
        json!({ "clientNonce": nonce, "clientPublicKey": self.public_key(), "signatureA": signature })
    }

    pub async fn connect(&mut self, post: impl Fn(&str) -> Call) {
        let answer = post("/sekuire/auth").json(self.proof(&post).await).send().await;
        self.session = answer.json["sessionToken"].as_str().expect(&answer.text).to_owned();
    }

    pub fn signed(&self, call: Call, [method, path]: [&str; 2], time: i64, body: &[u8]) -> Call {
        let signature = self.sign(&format!("{method}\n{path}\n{time}\n{}", blake3::hash(body)));
        call.header("x-sekuire-session", &self.session)
            .header("x-sekuire-timestamp", &time.to_string())
            .header("x-sekuire-signature", &signature)
    }

    pub fn task_at(&self, sidecar: &Sidecar, time: i64) -> Call {
        self.signed(task(sidecar), ["POST", "/a2a/tasks"], time, TASK.as_bytes())
    }

    pub fn task(&self, sidecar: &Sidecar) -> Call {
        self.task_at(sidecar, now())
    }
}
