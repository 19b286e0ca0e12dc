use jsonwebtoken::Algorithm;
use serde_json::json;

use crate::credentials::{Issuer, JWT, WHO, assert_refused, now, reload, task};
use crate::support::{Agent, Launch, Sidecar, eventually};

async fn start(agent: &Agent, methods: &str, keys: String) -> Sidecar {
    let yaml = format!("{WHO}auth: {{ {methods} }}");
    Launch::new(&yaml).file("keys.json", keys).agent(agent).start().await
}

#[tokio::test]
async fn each_kind_of_key_names_its_caller() {
    let issuers = [Algorithm::ES256, Algorithm::ES384, Algorithm::EdDSA]
        .map(|algorithm| Issuer::using(&format!("{algorithm:?}"), algorithm));
    let mut keys: Vec<_> = issuers.iter().map(Issuer::jwk).collect();
    keys.insert(0, json!({ "kty": "a kind from the future" }));
    let agent = Agent::echo().await;
    let sidecar = start(&agent, JWT, json!({ "keys": keys }).to_string()).await;
    for mut issuer in issuers {
        let several_audiences = issuer.token_with(json!({ "aud": ["other", "the-agent"] }));
        let clock_ahead = issuer.token_with(json!({ "nbf": now() / 1000 + 30 }));
        issuer.header.kid = None;
        for token in [several_audiences, clock_ahead, issuer.token("alice")] {
            assert_eq!(task(&sidecar).bearer(&token).send().await.message(), "echo: jwt:alice");
        }
    }
}

#[tokio::test]
async fn a_bad_token_is_refused_with_the_reason_in_the_log_alone() {
    let (agent, issuer) = (Agent::echo().await, Issuer::new("one"));
    let sidecar = start(&agent, JWT, issuer.keys()).await;
    for (token, reason) in issuer.bad_tokens() {
        for _again in 0..2 {
            assert_refused(&sidecar, &task(&sidecar).bearer(&token).send().await, reason);
        }
        assert!(!sidecar.log().contains(token.split('.').nth(1).unwrap()));
    }
    assert_eq!(agent.calls(), 0);
}

#[tokio::test]
async fn a_remembered_token_still_expires() {
    let (agent, issuer) = (Agent::echo().await, Issuer::new("one"));
    let sidecar = start(&agent, JWT, issuer.keys()).await;
    let mut call = task(&sidecar);
    eventually("a short-lived token is served", async || {
        call = task(&sidecar).bearer(&issuer.token_with(json!({ "exp": now() / 1000 + 2 })));
        call.clone().send().await.status == 200
    })
    .await;
    eventually("it is refused", async || call.clone().send().await.status == 401).await;
    assert_refused(&sidecar, &call.send().await, "has expired");
}

#[tokio::test]
async fn another_claim_can_name_the_caller_and_a_list_can_narrow_who_may_call() {
    let (agent, issuer) = (Agent::echo().await, Issuer::new("one"));
    let methods = JWT.replace(" }", ", claim: email, allow: ['*@shop.test'] }");
    let sidecar = start(&agent, &methods, issuer.keys()).await;
    let from = |email| task(&sidecar).bearer(&issuer.token_with(json!({ "email": email }))).send();
    from("eve@shop.test.evil").await.failure(403, "forbidden");
    assert_eq!(from("ann@shop.test").await.message(), "echo: jwt:ann@shop.test");
}

#[tokio::test]
async fn the_same_subject_of_another_issuer_is_another_owner() {
    let (agent, issuer) = (Agent::echo().await, Issuer::new("one"));
    let sidecar = start(&agent, JWT, issuer.keys()).await;
    let message = json!({ "messageId": "m", "role": "ROLE_USER", "parts": [{ "text": "hi" }] });
    let token = issuer.token("alice");
    let sent =
        sidecar.rpc("SendMessage", json!({ "message": message })).bearer(&token).send().await;
    let get = sidecar.rpc("GetTask", json!({ "id": sent.json["result"]["task"]["id"] }));
    assert!(get.clone().bearer(&token).send().await.json["result"].is_object());

    reload(&sidecar, &format!("{WHO}auth: {{ {} }}", JWT.replace("the-issuer", "next"))).await;
    assert_eq!(get.clone().bearer(&token).send().await.status, 401);
    let namesake = issuer.token_with(json!({ "iss": "next" }));
    assert_eq!(get.bearer(&namesake).send().await.json["error"]["code"], -32001);
}

#[tokio::test]
async fn a_changed_key_file_takes_effect() {
    let (agent, old, new) = (Agent::echo().await, Issuer::new("old"), Issuer::new("new"));
    let sidecar = start(&agent, JWT, old.keys()).await;
    let [old_call, new_call] =
        [&old, &new].map(|issuer| task(&sidecar).bearer(&issuer.token("alice")));
    old_call.clone().send().await.result();
    sidecar.launch.clone().file("keys.json", new.keys());
    eventually("the new key works", async || new_call.clone().send().await.status == 200).await;
    assert_refused(&sidecar, &old_call.send().await, "key id is not in");
}
