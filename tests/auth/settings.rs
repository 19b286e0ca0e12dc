use crate::credentials::{AGENT_SEED, Issuer, JWT, WHO};
use crate::support::Launch;

#[tokio::test]
async fn an_unsafe_or_mistyped_setting_is_named_with_what_to_write() {
    let sekuire = |rest: &str| format!("auth: {{ sekuire: {{ agent_id: a, {rest} }} }}");
    let jwt = |from: &str, to: &str| format!("auth: {{ {} }}", JWT.replace(from, to));
    let (key, token) = (format!("private_key: {AGENT_SEED}"), "auth: { tokens: { ops: x } }");
    for (settings, expected) in [
        (jwt(", audience: the-agent", ""), "auth.jwt.audience: this is required"),
        (jwt("the-issuer", "''"), "auth.jwt.issuer: this is required"),
        (jwt("keys.json", "secret.json"), "shared secrets are not accepted"),
        (jwt("keys.json", "card.key"), "auth.jwt.jwks: this is not a JWKS"),
        (jwt("keys.json", "'ftp://keys.test'"), "auth.jwt.jwks: write a URL"),
        (jwt(" }", ", allow: ['*a*'] }"), "auth.jwt.allow.0: write at most one `*`"),
        ("auth: { mtls: true }".into(), "auth.mtls: set `tls.client_ca`"),
        ("auth: { mtls: false }".into(), "no way to sign in is set"),
        (sekuire(&key), "auth.sekuire.clients: anybody can make a key"),
        (
            sekuire(&format!("{key}, clients: {{ a: abc }}")),
            "clients.a: write the client's Ed25519",
        ),
        (
            sekuire(&format!("{key}, clients: {{ a: {AGENT_SEED}, b: {AGENT_SEED} }}")),
            "the same key",
        ),
        (sekuire(&format!("{key}{AGENT_SEED}")), "private_key: write an Ed25519 key"),
        ("auth: { tokens: { 'jwt:alice': x } }".into(), "belongs to another method"),
        (
            format!("    callers: [opps]\n{token}"),
            "skills.chat.callers.0: no caller is named `opps`",
        ),
        (format!("    callers: ['jwt:ops']\n{token}"), "no caller is named `jwt:ops`"),
        (format!("    callers: [alice]\n{}", jwt("", "")), "jwt:NAME"),
        ("    callers: [ops]".into(), "`ops` cannot call while `auth` has no method"),
        (
            format!("{token}\nlimits: {{ callers: {{ op: {{ tasks: 1 }} }} }}"),
            "limits.callers.op: no caller",
        ),
        (
            "limits: { rate: 100 }".into(),
            "limits.rate: `100` will not do; write a rate such as 10/s",
        ),
        ("limits: { rate: 0/s }".into(), "will not do"),
        ("limits: { rate: 5/0s }".into(), "will not do"),
        ("signing_key: card.key".into(), "signing_key: set `public_url` too"),
        ("public_url: https://a.test\nsigning_key: keys.json".into(), "no PEM private key"),
    ] {
        let output = Launch::new(&format!("{WHO}{settings}"))
            .file("keys.json", Issuer::new("one").keys())
            .file("secret.json", r#"{"keys": [{"kty": "oct", "k": "c2VjcmV0"}]}"#)
            .file("card.key", rcgen::KeyPair::generate().unwrap().serialize_pem())
            .output(&["check", "--agent", "http://127.0.0.1:1"])
            .await;
        assert_eq!(output.code, Some(1), "{settings}");
        assert!(output.stderr.contains(expected), "{settings}\n{}", output.stderr);
        assert!(!output.stderr.contains(AGENT_SEED));
    }
}
