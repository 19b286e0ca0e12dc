//! tests/interop has the official SDKs verify the signature.

use serde_json::json;

use crate::credentials::{Issuer, JWT, Signer, TLS, WHO, tls_client, with_tls};
use crate::support::{Agent, Authority, Launch};

const CARD: &str = "/.well-known/agent-card.json";

#[tokio::test]
async fn the_card_offers_each_method_as_an_alternative() {
    let (agent, authority) = (Agent::echo().await, Authority::new());
    let sekuire = Signer::setting(&[("router", &Signer::new())]);
    let yaml = format!("{WHO}{TLS}\nauth: {{ tokens: {{ a: b }}, {JWT}, mtls: true, {sekuire} }}");
    let launch = Launch::new(&yaml).file("keys.json", Issuer::new("one").keys()).agent(&agent);
    let sidecar = with_tls(launch, &authority).start().await;
    let card = sidecar.call("GET", CARD).tls(tls_client(&authority, None)).send().await.json;
    assert_eq!(
        card["security"],
        json!([{ "token": [] }, { "jwt": [] }, { "mtls": [] }, { "sekuire": [] }])
    );
    let schemes = &card["securitySchemes"];
    assert_eq!(schemes["jwt"]["httpAuthSecurityScheme"]["bearerFormat"], "JWT");
    assert!(schemes["mtls"]["mtlsSecurityScheme"].is_object());
    assert_eq!(schemes["sekuire"]["apiKeySecurityScheme"]["name"], "x-sekuire-session");
    assert_eq!(card["agentId"], "the-agent");
    let keys = sidecar.call("GET", "/.well-known/jwks.json").tls(tls_client(&authority, None));
    assert_eq!(keys.send().await.status, 404);
}

#[tokio::test]
async fn a_signed_card_is_the_same_for_every_host_and_every_request() {
    let yaml = format!("{WHO}public_url: https://agents.test/chat\nsigning_key: card.key");
    let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    let sidecar =
        Launch::new(&yaml).file("card.key", key).agent(&Agent::echo().await).start().await;
    let first = sidecar.get(CARD).await;
    assert!(first.json["signatures"][0]["signature"].is_string());
    assert_eq!(
        sidecar.call("GET", CARD).header("host", "evil.example").send().await.text,
        first.text
    );
    for path in ["/.well-known/jwks.json", "/chat/.well-known/jwks.json"] {
        let keys = sidecar.get(path).await;
        assert_eq!(keys.headers["access-control-allow-origin"], "*");
        let members: Vec<_> = keys.json["keys"][0].as_object().unwrap().keys().collect();
        assert_eq!(members, ["crv", "kty", "x", "y", "kid", "alg", "use"]);
    }
}
