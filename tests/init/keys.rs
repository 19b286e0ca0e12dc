//! Probes carry the agent's key, and the file never does.

use serde_json::json;

use crate::servers::*;
use crate::support::{Agent, Launch, Reply};

const KEY: &str = "sk-0123456789-secret";

async fn guarded(header: &'static str, value: String) -> Agent {
    Agent::start(move |request| match &*route(request) {
        "GET /openapi.json" => Reply::json(json!({ "openapi": "3.1.0", "paths": {} })),
        _ if request.header(header) != Some(&value) => Reply::json(json!({})).status(401),
        "GET /v1/models" => Reply::json(models(&["m"])),
        "POST /v1/chat/completions" => {
            Reply::json(json!({ "choices": [{ "message": { "content": "in" } }] }))
        }
        _ => not_found(),
    })
    .await
}

async fn assert_works_without_holding_the_key(written: Written) {
    assert!(!written.text.contains(KEY) && !written.output.stdout.contains(KEY));
    assert_eq!(written.launch.start().await.ask("hi").await.message(), "in");
}

#[tokio::test]
async fn a_missing_or_wrong_key_is_named_as_the_cause() {
    let agent = guarded("authorization", format!("Bearer {KEY}")).await;
    assert_has(&refusal(&agent.url, &[]).await, "401 Unauthorized; give its key");
    assert_has(&refusal(&agent.url, &["-H", "Authorization: Bearer wrong"]).await, "check the key");
}

#[tokio::test]
async fn a_key_in_a_flag_becomes_a_variable() {
    let agent = guarded("authorization", format!("Bearer {KEY}")).await;
    let header = format!("Authorization: Bearer {KEY}");
    let written = init(&agent.url, &["--header", &header]).await;
    assert_has(&written.output.stdout, "Set AGENT_KEY to");
    let launch = written.launch.clone().env("AGENT_KEY", KEY);
    assert_works_without_holding_the_key(Written { launch, ..written }).await;

    let sidecar =
        Launch::empty().args(&["run", "--agent", &agent.url, "-H", &header]).start().await;
    assert_eq!(sidecar.ask("hi").await.message(), "in");
    assert!(!sidecar.log().contains(KEY));
}

#[tokio::test]
async fn the_variable_that_already_holds_the_key_is_used() {
    let agent = guarded("authorization", format!("Bearer {KEY}")).await;
    for value in [KEY, "{{ env.MY_KEY }}"] {
        let flags = ["--header", &format!("Authorization: Bearer {value}")];
        let written = init_in(Launch::empty().env("MY_KEY", KEY), &agent.url, &flags).await;
        assert_eq!(
            written.settings["agent"]["headers"]["authorization"],
            "Bearer {{ env.MY_KEY }}"
        );
        assert_works_without_holding_the_key(written).await;
    }
}

#[tokio::test]
async fn a_key_may_come_from_the_environment() {
    let agent = guarded("x-api-key", KEY.to_owned()).await;
    let launch = Launch::empty().env("A2A_SIDECAR_AGENT__HEADERS__X_API_KEY", KEY);
    assert_works_without_holding_the_key(init_in(launch, &agent.url, &[]).await).await;
}

#[tokio::test]
async fn an_address_with_a_password_is_not_written() {
    use base64::Engine;
    let basic = base64::prelude::BASE64_STANDARD.encode(format!("me:{KEY}"));
    let agent = guarded("authorization", format!("Basic {basic}")).await;
    let url = format!("http://me:{KEY}@{}", agent.address);
    let written = init(&url, &[]).await;
    let launch = written.launch.clone().env("AGENT_URL", &url);
    assert_works_without_holding_the_key(Written { launch, ..written }).await;
}
