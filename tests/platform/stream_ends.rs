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

const UNTIL_CLOSED: &str = r#"
skills:
  chat:
    request: { body: { message: "{{ text }}" } }
    reply:
      - { when: event == 'final' or not event and not closed, message: "{{ raw }}" }
      - { when: "raw != '[DONE]'", append: "{{ body.delta or raw }}" }
      - { when: closed, done: true }
"#;

/// With no length and no chunks, as Python's `http.server` writes it.
fn unmarked(label: &str, body: &str) -> String {
    format!("HTTP/1.0 200 OK\r\ncontent-type: {label}\r\n\r\n{body}")
}

#[tokio::test]
async fn a_stream_that_closes_in_the_middle_of_a_frame_fails() {
    for marks_end in [true, false] {
        let agent = Agent::start(move |request| {
            let body = format!("data: a\n\n{}", request.message());
            match marks_end {
                true => Reply::sse().chunk(body),
                false => Reply::raw(unmarked("text/event-stream", &body)),
            }
        })
        .await;
        let sidecar = Sidecar::start(&agent, UNTIL_CLOSED).await;
        for whole in ["data: b\n\n", "data: b\n\ndata: [DONE]", r#"data: {"delta": "b"}"#] {
            assert_eq!(sidecar.ask(whole).await.message(), "ab", "{whole}");
        }
        let cut_final = (!marks_end).then_some("event: final\ndata: b");
        for cut in
            ["da", "data: ", "data: b", "data: \"b", "event: more\n"].into_iter().chain(cut_final)
        {
            let answer = sidecar.ask(cut).await;
            assert!(answer.failure(502, "invalid_agent_reply").contains("in the middle"), "{cut}");
        }
    }
}

#[tokio::test]
async fn a_reply_that_only_a_close_ends_counts_if_the_agent_is_still_there() {
    for (label, body) in [("text/event-stream", "data: half\n\n"), ("text/plain", "half")] {
        let reply = Reply::raw(unmarked(label, body));
        let agent = Agent::replying(reply.clone()).await;
        assert_eq!(Sidecar::start(&agent, UNTIL_CLOSED).await.ask("hi").await.message(), "half");

        let agent = Agent::replying(reply.held()).await;
        let sidecar = Sidecar::start(&agent, UNTIL_CLOSED).await;
        let (answer, ()) = tokio::join!(sidecar.ask("hi"), async {
            agent.called(1).await;
            agent.stop_listening().await;
            agent.release(1);
        });
        assert!(answer.failure(502, "agent_error").contains("the agent stopped"));
    }
}

#[tokio::test]
async fn a_task_is_not_lost_to_a_connection_that_closes_unannounced_after_a_stream() {
    let frames = "data: {\"delta\": \"a\"}\n\ndata: [DONE]\n\n";
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked";
    let whole = format!("{head}\r\n\r\n{:x}\r\n{frames}\r\n0\r\n\r\n", frames.len());
    let agent = Agent::replying(Reply::raw_until_next_request(whole)).await;
    let sidecar = Sidecar::start(&agent, STREAM).await;
    for _ in 0..2 {
        assert_eq!(sidecar.ask("hi").await.message(), "a");
    }
    assert_eq!(agent.calls(), 2);
}
