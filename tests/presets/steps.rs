//! Steps, polling, questions and cancel requests.

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::{Agent, Reply, Sidecar};

const POLLING: &str = include_str!("../../config/examples/polling.yaml");

fn job(id: impl Into<Value>) -> Reply {
    Reply::json(json!({ "id": id.into() })).status(202)
}

fn running() -> Reply {
    Reply::json(json!({ "state": "running", "stage": "reading" })).header("retry-after", "0")
}

fn done() -> Reply {
    Reply::json(json!({ "state": "done", "result": { "text": "the report" } }))
}

#[tokio::test]
async fn a_job_is_polled_until_it_is_done() {
    let rig = Rig::new(POLLING).await;
    let busy = Reply::new(503, "text/html", "<p>busy").header("retry-after", "0");
    rig.will([job("a?b"), running(), busy, running(), running(), done()]);
    assert_eq!(rig.say("cats").await.message(), "the report");
    assert_eq!(rig.calls()[0], "POST /jobs");
    assert_eq!(rig.calls()[1..], ["GET /jobs/a%3Fb"; 5]);

    let failed = Reply::json(json!({ "state": "failed", "reason": "no sources" }));
    assert_eq!(rig.will([job(9007199254740993_u64), failed]).error().await, "no sources");
    assert_eq!(rig.calls()[1], "GET /jobs/9007199254740993");
}

#[tokio::test]
async fn the_job_of_an_earlier_task_is_neither_polled_nor_cancelled() {
    let rig = Rig::new(POLLING).await;
    rig.will([job("old"), done()]).send("one", true).await;
    let task = rig.will([Reply::json(json!({ "queued": true }))]).send("two", true).await;
    assert_eq!(task["status"]["state"], "TASK_STATE_FAILED");
    assert_eq!(rig.calls(), ["POST /jobs"]);

    let task = rig.will([job("new").held(), job("last"), done()]).send("three", false).await;
    rig.agent.called(1).await;
    rig.cancel(&task["id"]).await;
    rig.send("four", true).await;
    assert_eq!(rig.calls(), ["POST /jobs", "POST /jobs", "GET /jobs/last"]);
}

#[tokio::test]
async fn cancelling_shows_progress_until_then_and_deletes_the_job() {
    let rig = Rig::new(POLLING).await;
    let slowly =
        Reply::json(json!({ "state": "running", "stage": "reading" })).header("retry-after", "600");
    rig.will([job("j1"), slowly]).cancel_at("reading").await;
    assert_eq!(rig.calls(), ["POST /jobs", "GET /jobs/j1", "DELETE /jobs/j1"]);
}

#[tokio::test]
async fn polling_cannot_spin_and_ends_at_the_deadline_with_a_cancel_request() {
    let agent =
        Agent::start(|request| if request.method == "POST" { job("j1") } else { running() }).await;
    let sidecar = Sidecar::start(&agent, &POLLING.replace("30m", "2s")).await;
    sidecar.ask("cats").await.failure(504, "timeout");
    crate::support::eventually("the job is deleted", async || agent.last().method == "DELETE")
        .await;
    // The agent asks for no pause at all, and gets 10 ms.
    assert!(agent.calls() <= 203, "{} calls", agent.calls());
}

#[tokio::test]
async fn a_loop_without_a_pause_fails_on_its_third_round() {
    let rig = Rig::new(
        "skills:
          by_reply:
            request: { path: /a }
            reply: { next: other }
            steps: { other: { request: { path: /b }, reply: { next: start } } }
          by_rule:
            before: { next: start }
            request: { path: /never }
            reply: { done: true }",
    )
    .await;
    assert!(rig.error().await.contains("the step start a third time"));
    rig.sidecar.post(json!({ "type": "by_rule" })).await.failure(502, "agent_error");
    assert_eq!(rig.calls(), ["POST /a", "POST /b", "POST /a", "POST /b"]);
}

#[tokio::test]
async fn an_answer_starts_at_its_own_step_with_the_values_of_its_own_task() {
    let rig = Rig::new(include_str!("../../config/examples/sessions.yaml")).await;
    let asks =
        |id| Reply::json(json!({ "session_id": "s1", "question": { "id": id, "text": "When?" } }));
    let says = |text| Reply::json(json!({ "reply": text }));
    assert!(
        rig.will([asks("q1")]).say("Rome").await.failure(422, "input_required").contains("When?")
    );
    assert_eq!(rig.sent(), json!({ "message": "Rome" }));

    let other = json!({ "task_id": "other", "input": "Oslo", "context": { "context_id": "c" } });
    rig.will([asks("q2")]).sidecar.post(other).await.failure(422, "input_required");
    assert_eq!(rig.will([says("booked")]).say("May").await.message(), "booked");
    assert_eq!(
        (rig.agent.last().target, rig.sent()),
        ("/questions/q1".into(), json!({ "answer": "May" }))
    );

    rig.will([says("welcome")]).say("thanks").await.result();
    assert_eq!(rig.sent(), json!({ "message": "thanks", "session_id": "s1" }));
}

#[tokio::test]
async fn a_rule_before_the_request_can_spare_it() {
    let rig = Rig::new(
        r#"skills:
          chat:
            before: [{ when: text | length > 5, reject: too long }, { note: { loud: "{{ text | upper }}" } }]
            request: { body: { message: "{{ notes.loud }}", step: "{{ step }}" } }
            reply: { message: "{{ notes.loud }}" }"#,
    )
    .await;
    assert_eq!(rig.say("far too long").await.failure(422, "rejected"), "too long");
    assert_eq!(rig.agent.calls(), 0);
    assert_eq!(rig.say("hi").await.message(), "HI");
    assert_eq!(rig.sent(), json!({ "message": "HI", "step": "start" }));
}
