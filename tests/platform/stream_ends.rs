//! When the sidecar stops reading a stream, and when it reads on.

use serde_json::json;

use crate::support::{Agent, Reply, Sidecar, eventually};

const STREAM: &str = r#"
skills:
  chat:
    request: { body: { message: "{{ text }}" } }
    reply:
      - { append: "{{ body.delta }}" }
      - { when: "raw == '[DONE]'", done: true }
"#;

fn done() -> Reply {
    Reply::sse().data(json!({ "delta": "a" })).data("[DONE]")
}

/// Far more frames than can be read in the time that a test gives, and with no gap between them.
fn flood() -> Reply {
    Reply::sse().chunk("data:1\n\n".repeat(8_000_000)).data(json!({ "delta": "a" })).data("[DONE]")
}

#[tokio::test]
async fn the_agent_may_work_on_after_its_last_frame() {
    let agent = Agent::replying(done().sleep(200)).await;
    let sidecar = Sidecar::start(&agent, STREAM).await;
    eventually("a connection is used again", async || {
        assert_eq!(sidecar.ask("hi").await.message(), "a");
        agent.connections() < agent.calls()
    })
    .await;
    assert_eq!(agent.hang_ups(), 0);
}

#[tokio::test]
async fn a_stream_that_stays_open_after_its_last_frame_is_closed() {
    let agent = Agent::replying(done().wait()).await;
    let sidecar = Sidecar::start(&agent, STREAM).await;
    assert_eq!(sidecar.ask("hi").await.message(), "a");
    eventually("the connection is closed", async || agent.hang_ups() == 1).await;
}

#[tokio::test]
async fn a_stream_without_a_pause_ends_at_the_deadline() {
    let agent = Agent::start(|_| flood()).await;
    let sidecar = Sidecar::start(&agent, STREAM).await;
    sidecar.post(json!({ "input": "hi", "timeout_ms": 500 })).await.failure(504, "timeout");
}

#[tokio::test]
async fn a_stream_without_a_pause_can_be_cancelled() {
    let agent = Agent::start(|_| flood()).await;
    let sidecar = Sidecar::start(&agent, STREAM).await;
    let message = json!({ "messageId": "m", "role": "ROLE_USER", "parts": [{ "text": "hi" }] });
    let params = json!({ "message": message, "configuration": { "returnImmediately": true } });
    let started = sidecar.rpc("SendMessage", params).send().await;
    agent.called(1).await;
    sidecar.rpc("CancelTask", json!({ "id": started.json["result"]["task"]["id"] })).send().await;
    eventually("the connection is closed", async || agent.hang_ups() == 1).await;
}
