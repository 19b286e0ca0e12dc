//! What the inspector must not show, and to whom.

use serde_json::json;

use crate::fixture::{Bench, SKILLS};
use crate::support::{Agent, Call, Launch, Reply};

#[tokio::test]
async fn other_origins_and_other_host_names_get_nothing() {
    let bench = Bench::start("").await;
    let (address, _) = bench.inspector();
    let chat = || bench.api("POST", "chat").json(json!({ "protocol": "platform", "text": "hi" }));
    let rebound = format!("other.example:{}", address.port());
    for call in [
        bench.api("GET", "calls").header("host", &rebound),
        Call::new(address, "GET", "/").header("host", &rebound),
        chat().header("origin", "http://other.example"),
        chat().header("origin", "http://127.0.0.1:1"),
        chat().header("origin", "null"),
        Call::new(address, "GET", "/api/calls"),
        Call::new(address, "OPTIONS", "/api/calls"),
    ] {
        let answer = call.send().await;
        assert_eq!((answer.status, answer.header("access-control-allow-origin")), (403, None));
    }
    assert_eq!(bench.agent.calls(), 0);
    let page = Call::new(address, "GET", "/").send().await;
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
}

#[tokio::test]
async fn with_auth_set_it_asks_for_the_printed_key() {
    let bench = Bench::start("auth: { tokens: { me: open-sesame } }").await;
    let (address, key) = bench.inspector();
    assert!(address.ip().is_loopback() && key.len() == 32 && !bench.sidecar.log().contains(&key));
    for wrong in ["", "open-sesame"] {
        assert_eq!(
            bench.api("GET", "calls").header("x-inspector-key", wrong).send().await.status,
            401
        );
    }
    // Or the page would let in what the sidecar has refused.
    bench.sidecar.ask("hi").await.failure(401, "unauthorized");
    assert_eq!(bench.api("POST", "calls/1/again").send().await.status, 400);
}

#[tokio::test]
async fn no_secret_is_shown_even_when_the_agent_repeats_it() {
    const SETTINGS: &str = r#"
auth: { tokens: { me: SECRET-of-caller } }
push: { allow: [127.0.0.1] }
agent: { forward_headers: [x-user], headers: { x-api-key: SECRET-written } }
skills:
  chat:
    request:
      query: { key: SECRET-in-query }
      headers: { authorization: Bearer SECRET-of-skill }
      body: { message: "{{ text }}", licence: "{{ env.LICENCE }}", password: SECRET }
    reply: { message: "{{ body.all }}" }
"#;
    let agent = Agent::start(|request| {
        let all = format!("{} {:?} {}", request.target, request.headers, request.json()["licence"]);
        Reply::json(json!({ "all": all })).header("set-cookie", "id=SECRET-cookie")
    });
    let bench =
        Bench::launch(Launch::new(SETTINGS).env("LICENCE", "SECRET-from/env"), agent.await).await;
    let hooks = Agent::echo().await;
    let authentication = json!({ "scheme": "Bearer", "credentials": "SECRET-hook" });
    let webhook =
        json!({ "url": hooks.url, "token": "SECRET-token", "authentication": authentication });
    let message = json!({ "messageId": "m", "role": "ROLE_USER", "parts": [{ "text": "hi" }] });
    let params =
        json!({ "message": message, "configuration": { "taskPushNotificationConfig": webhook } });
    let call = bench.sidecar.rpc("SendStreamingMessage", params).bearer("SECRET-of-caller");
    let answer = call.header("x-user", "SECRET-forwarded").header("cookie", "SECRET").send().await;
    assert!(answer.text.contains("SECRET-forwarded"), "{}", answer.text);

    let call = bench.latest().await;
    assert!(call.json["summary"]["state"] == "completed" && call.text.contains("Bearer [hidden]"));
    for route in ["calls/1", "calls", "status"] {
        let shown = bench.api("GET", route).send().await.text;
        assert!(!shown.contains("SECRET"), "{shown}");
    }
}

#[tokio::test]
async fn a_secret_is_not_half_shown_where_a_body_is_cut() {
    let launch = Launch::new(&format!("description: '{{{{ env.LICENCE }}}}'{SKILLS}"));
    let secret = "Zq".repeat(20);
    let bench =
        Bench::launch(launch.env("LICENCE", &format!("{secret}!")), Agent::echo().await).await;
    for cut in [120, 16 << 10, 64 << 10, 80 << 10] {
        bench
            .sidecar
            .ask(&format!("{}{secret}!{}", "x".repeat(cut - 35), "x".repeat(99_000)))
            .await;
        assert!(!bench.latest().await.text.contains("Zq"), "at {cut}");
    }
}
