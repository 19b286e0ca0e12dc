//! Retries, questions, the log and shutdown.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Agent, CHAT, Launch, Reply, Sidecar, eventually};

const ASKS: &str = r#"
skills:
  paint:
    request: { path: /start, body: { message: "{{ text }}" } }
    reply: { save: { thing: "{{ body.reply }}" }, ask: Which colour?, next: answer }
    steps:
      answer:
        request: { path: /answer, body: { message: "{{ text }} {{ saved.thing }}" } }
        reply: { message: "{{ body.reply }}" }
"#;

async fn held_echo() -> (Agent, Sidecar) {
    let agent = Agent::start(|request| Agent::echo_reply(request).held()).await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    (agent, sidecar)
}

/// Nothing outside shows that the sidecar has read a request or seen a hang-up, so this gives it
/// a pause and then a later request to finish first.
async fn settle(sidecar: &Sidecar) {
    tokio::time::sleep(Duration::from_millis(300)).await;
    sidecar.post(json!({})).await.failure(400, "invalid_request");
}

#[tokio::test]
async fn a_retry_joins_the_running_task() {
    let (agent, sidecar) = held_echo().await;
    let first = tokio::spawn(
        sidecar
            .posting(json!({ "task_id": "t", "input": { "message": "hi", "a": 1, "b": 2 } }))
            .send(),
    );
    agent.called(1).await;
    let retry = tokio::spawn(sidecar.posting(json!({ "input": { "b": 2, "a": 1, "message": "hi" }, "task_id": "t", "timeout_ms": 50_000 })).send());
    settle(&sidecar).await;
    agent.release(1);
    assert_eq!(
        (first.await.unwrap().message(), retry.await.unwrap().message(), agent.calls()),
        ("echo: hi", "echo: hi", 1)
    );
}

#[tokio::test]
async fn the_same_id_with_other_content_or_another_user_is_another_task() {
    let (agent, sidecar) = held_echo().await;
    let tasks = [("a", "u1"), ("b", "u1"), ("a", "u2")].map(|(text, user)| {
        (
            text,
            tokio::spawn(
                sidecar
                    .posting(
                        json!({ "task_id": "t", "input": text, "context": { "user_id": user } }),
                    )
                    .send(),
            ),
        )
    });
    agent.called(3).await;
    agent.release(3);
    for (text, task) in tasks {
        assert_eq!(task.await.unwrap().message(), format!("echo: {text}"));
    }
}

#[tokio::test]
async fn a_result_waits_for_the_retry_of_a_caller_that_hung_up() {
    let (agent, sidecar) = held_echo().await;
    let call = sidecar.posting(json!({ "task_id": "t", "input": "hi" }));
    let first = tokio::spawn(call.clone().send());
    agent.called(1).await;
    first.abort();
    settle(&sidecar).await;
    agent.release(2);
    eventually("the task has ended", async || sidecar.logged("task").len() == 1).await;
    assert_eq!(
        (call.clone().send().await.message(), agent.calls(), agent.hang_ups()),
        ("echo: hi", 1, 0)
    );

    call.send().await.result();
    assert_eq!(agent.calls(), 2, "after a result was delivered, the same request is a new task");
}

#[tokio::test]
async fn a_question_is_answered_under_the_same_id_and_never_by_a_retry() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, ASKS).await;
    let say = async |text: &str, user: &str| {
        sidecar.post(json!({ "task_id": "t", "input": text, "context": { "user_id": user } })).await
    };
    for _ in 0..2 {
        assert_eq!(say("door", "u1").await.failure(422, "input_required"), "Which colour?");
        assert_eq!(agent.calls(), 1);
    }
    say("red", "u2").await.failure(422, "input_required");
    assert_eq!(say("blue", "u1").await.message(), "echo: blue echo: door");
    say("blue", "u1").await.failure(422, "input_required");
}

#[tokio::test]
async fn each_task_has_one_log_line_without_its_text() {
    let agent = Agent::start(|request| {
        if request.message() == "PRIVATE" {
            Agent::echo_reply(request)
        } else {
            Reply::new(500, "text/plain", "PRIVATE")
        }
    })
    .await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    sidecar.post(json!({ "task_id": "t\n1", "input": "PRIVATE" })).await.result();
    sidecar.post(json!({ "task_id": 2, "input": "other" })).await.failure(502, "agent_error");
    let lines = sidecar.logged("task");
    let told: Vec<_> = lines
        .iter()
        .map(|line| {
            json!([
                line["task_id"],
                line["skill"],
                line["outcome"],
                line["code"],
                line["time_ms"].is_number()
            ])
        })
        .collect();
    assert_eq!(
        told,
        [
            json!(["t\n1", "chat", "completed", null, true]),
            json!(["2", "chat", "failed", "agent_error", true])
        ]
    );
    assert!(!sidecar.log().contains("PRIVATE"));
}

#[tokio::test]
async fn sigterm_lets_a_running_task_finish() {
    let (agent, mut sidecar) = held_echo().await;
    let task = tokio::spawn(sidecar.posting(json!({ "input": "hi" })).send());
    agent.called(1).await;
    sidecar.signal(Signal::TERM);
    eventually("no more calls are taken", async || {
        sidecar.call("GET", "/health").try_send().await.map_or(true, |answer| answer.status == 503)
    })
    .await;
    assert!(sidecar.is_running());
    agent.release(1);
    assert_eq!(task.await.unwrap().message(), "echo: hi");
    assert!(sidecar.exited().await.success());
}

#[tokio::test]
async fn the_demo_answers_the_task_that_it_prints() {
    let sidecar = Launch::empty().args(&["demo"]).start().await;
    eventually("the curl line is printed", async || sidecar.stdout().contains("}}'")).await;
    let printed = sidecar.stdout();
    let curl =
        printed.lines().find(|line| line.contains("curl") && line.contains("/a2a/tasks")).unwrap();
    assert!(printed.contains("path: /v1/summarize") && curl.contains(&sidecar.address.to_string()));
    let answer = sidecar
        .call("POST", "/a2a/tasks")
        .body(curl.split('\'').nth(1).unwrap().to_owned())
        .send()
        .await;
    assert_eq!(
        answer.message(),
        "Bees carry pollen between flowers. Without bees and their pollen, many flowers would bear no fruit."
    );
    assert_eq!(
        sidecar.post(json!({ "type": "count", "input": "One two. Three" })).await.result()["data"],
        json!({ "words": 3, "sentences": 2 })
    );
    assert_eq!(sidecar.ask("...").await.failure(502, "agent_error"), "the document has no words");
}

#[tokio::test]
async fn a_turn_that_waited_for_another_sees_what_that_one_left() {
    let agent = Agent::start(|request| Agent::echo_reply(request).held()).await;
    let yaml = r#"
skills:
  chat:
    one_at_a_time: true
    request: { body: { message: "{{ text }}", turns: "{{ history | length }}", last: "{{ saved.last }}" } }
    reply: { save: { last: "{{ body.reply }}" }, message: "{{ body.reply }}" }
"#;
    let sidecar = Sidecar::start(&agent, yaml).await;
    let say = |text: &str| {
        let task = json!({ "input": text, "context": { "context_id": "c" } });
        tokio::spawn(sidecar.posting(task).send())
    };
    let _first = say("a");
    agent.called(1).await;
    let second = say("b");
    settle(&sidecar).await;
    agent.release(2);
    second.await.unwrap().result();
    assert_eq!(agent.last().json(), json!({ "message": "b", "turns": 2, "last": "echo: a" }));
}
