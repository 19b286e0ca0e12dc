//! Safe with no settings.

use serde_json::json;

use crate::support::{Agent, CHAT, Launch, Sidecar};

#[tokio::test]
async fn another_address_than_loopback_needs_auth() {
    let output = Launch::new(CHAT)
        .output(&["run", "--agent", "http://127.0.0.1:1", "--listen", "0.0.0.0:0"])
        .await;
    assert_eq!(output.code, Some(1));
    assert!(
        output.stderr.contains("tokens: {") && output.stderr.contains("auth: none"),
        "{}",
        output.stderr
    );
}

#[tokio::test]
async fn a_token_is_taken_from_either_header() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(
        &agent,
        &format!("{CHAT}auth: {{ tokens: {{ platform: 00112233445566 }} }}"),
    )
    .await;
    let call = sidecar.posting(json!({ "input": "hi" }));
    for wrong in [
        call.clone(),
        call.clone().bearer("0011223344556"),
        call.clone().bearer(""),
        call.clone().header("authorization", "00112233445566"),
    ] {
        let answer = wrong.send().await;
        answer.failure(401, "unauthorized");
        assert!(answer.header("www-authenticate").is_some());
    }
    assert_eq!(agent.calls(), 0);
    call.clone().header("authorization", "bearer 00112233445566").send().await.result();
    call.header("x-api-key", "00112233445566").send().await.result();
    assert_eq!(sidecar.get("/health").await.status, 200);
}

#[tokio::test]
async fn a_web_page_cannot_run_tasks() {
    let agent = Agent::echo().await;
    let sidecar =
        Sidecar::start(&agent, &format!("{CHAT}public_url: https://agent.example.com/a")).await;
    let call = sidecar.posting(json!({ "input": "hi" }));
    for (name, value) in [
        ("origin", "https://evil.example"),
        ("origin", "null"),
        ("origin", "http://localhost:3000"),
        ("host", "evil.example:8011"),
        ("host", "127.0.0.1.evil.example"),
    ] {
        call.clone().header(name, value).send().await.failure(403, "forbidden");
        call.clone().header(name, value).http2().send().await.failure(403, "forbidden");
    }
    assert_eq!(agent.calls(), 0);
    let own = format!("http://{}", sidecar.address);
    for (name, value) in [
        ("origin", &*own),
        ("origin", "https://agent.example.com"),
        ("host", "agent.example.com"),
        ("host", "localhost:1"),
        ("host", "[::1]"),
    ] {
        call.clone().header(name, value).send().await.result();
    }
}

#[tokio::test]
async fn auth_none_takes_any_host_but_still_no_web_page() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, &format!("{CHAT}auth: none")).await;
    let call = sidecar.posting(json!({ "input": "hi" })).header("host", "agent.default.svc");
    call.clone().send().await.result();
    call.header("origin", "http://agent.default.svc").send().await.failure(403, "forbidden");
}
