use rustix::process::Signal;
use serde_json::{Value, json};

use crate::script::*;
use crate::support::{Agent, CHAT, Events, Reply, Sidecar, eventually};

/// The task that opens the stream, and the rest of it.
async fn open(sidecar: &Sidecar, method: &str, params: Value) -> (Value, Events) {
    let mut events = sidecar.rpc(method, params).open().await;
    assert_eq!(events.headers["content-type"], "text/event-stream");
    (events.next().await.unwrap()["result"]["task"].take(), events)
}

async fn stream(sidecar: &Sidecar, frames: Value) -> (Value, Events) {
    open(sidecar, "SendStreamingMessage", say(frames)).await
}

#[tokio::test]
async fn an_agent_that_cannot_stream_gives_the_task_the_answer_and_the_final_status() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    let (task, mut events) = stream(&sidecar, json!(1)).await;
    let events = events.rest().await;
    assert_eq!((state(&task), events.len(), &*assemble(&events)), ("WORKING", 2, "echo: 1"));
    assert_eq!(events[0]["result"]["artifactUpdate"]["lastChunk"], true);
    let last = last_status(&events);
    assert_eq!(
        (state(last), &last["taskId"], &last["contextId"]),
        ("COMPLETED", &task["id"], &task["contextId"])
    );
    assert!(events.iter().all(|event| event["id"] == 1));
}

#[tokio::test]
async fn pieces_or_growing_text_and_then_the_whole_are_assembled_once() {
    let (_agent, sidecar) = start("").await;
    for frames in [
        json!([{"chunk": "a"}, {"chunk": "b"}, {"chunk": "c"}, {"answer": "abc"}]),
        json!([{"whole": "a"}, {"whole": "ab"}, {"whole": "abc"}, {"answer": "abc"}]),
        json!([{"whole": "a draft"}, 50, {"whole": "ab"}, {"chunk": "c"}, "done"]),
    ] {
        let (task, mut events) = stream(&sidecar, frames).await;
        assert_eq!(assemble(&events.rest().await), "abc");
        assert_eq!(answer(&get(&sidecar, &task).await), "abc");
    }
}

#[tokio::test]
async fn a_chunk_and_a_status_line_arrive_while_the_agent_waits() {
    let (_agent, sidecar) = start("").await;
    let (_, mut events) =
        stream(&sidecar, json!([{"note": "thinking"}, {"chunk": "a"}, "wait"])).await;
    assert_eq!(events.headers["x-accel-buffering"], "no");
    let status = &events.next().await.unwrap()["result"]["statusUpdate"];
    assert_eq!((state(status), &*status_text(status)), ("WORKING", "thinking"));
    assert_eq!(assemble(&[events.next().await.unwrap()]), "a");
}

#[tokio::test]
async fn a_silent_agent_gives_the_task_at_once_and_then_heartbeats() {
    let agent = Agent::replying(Reply::json(json!({"reply": "at last"})).held()).await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    let (_, mut events) = stream(&sidecar, json!(1)).await;
    assert_eq!(events.line().await.unwrap(), "");
    assert!(events.line().await.unwrap().starts_with(':'));
    agent.release(1);
    let next = async |events: &mut Events| events.line().await.unwrap();
    let mut line = next(&mut events).await;
    while line.starts_with(':') {
        line = next(&mut events).await;
    }
    assert!(line.contains("at last"), "no blank line follows a heartbeat: {line:?}");
}

#[tokio::test]
async fn a_stream_with_no_end_marker_or_with_an_error_fails() {
    let (_agent, sidecar) = start("").await;
    for frames in [json!([{"chunk": "a"}]), json!([{"chunk": "a"}, {"fail": "x"}, "done"])] {
        let events = stream(&sidecar, frames).await.1.rest().await;
        assert_eq!(state(last_status(&events)), "FAILED");
    }
}

#[tokio::test]
async fn an_agent_that_exits_ends_its_streams_as_failed() {
    let (agent, sidecar) = start("").await;
    let (_, mut events) = stream(&sidecar, json!([{"chunk": "a"}, "wait"])).await;
    events.next().await.unwrap();
    drop(agent);
    assert_eq!(state(last_status(&events.rest().await)), "FAILED");
}

#[tokio::test]
async fn the_idle_timeout_counts_from_the_last_chunk() {
    let (agent, sidecar) = start("agent: { idle_timeout: 2s }").await;
    let steady: Vec<_> =
        (0..12).flat_map(|_| [json!({"chunk": "."}), json!(250)]).chain([json!("done")]).collect();
    let (_, mut steady) = stream(&sidecar, steady.into()).await;
    let (_, mut stalled) = stream(&sidecar, json!([{"chunk": "."}, "wait"])).await;
    assert_eq!(state(last_status(&steady.rest().await)), "COMPLETED");
    assert_eq!(
        last_status(&stalled.rest().await)["status"]["message"]["metadata"]["code"],
        "timeout"
    );
    eventually("the agent's connection is closed", async || agent.hang_ups() == 1).await;
}

#[tokio::test]
async fn a_task_runs_on_when_its_caller_drops_the_stream() {
    let (agent, sidecar) = start("").await;
    let (task, mut events) =
        stream(&sidecar, json!([{"chunk": "a"}, "wait", 100, {"chunk": "b"}, "done"])).await;
    events.next().await.unwrap();
    drop(events);
    agent.release(1);
    let task = ended(&sidecar, &task).await;
    assert_eq!((state(&task), &*answer(&task)), ("COMPLETED", "ab"));
}

#[tokio::test]
async fn subscribers_get_a_snapshot_and_then_the_same_events() {
    let (agent, sidecar) = start("").await;
    let (task, mut sender) =
        stream(&sidecar, json!([{"chunk": "a"}, "wait", {"chunk": "b"}, {"note": "n"}, "done"]))
            .await;
    sender.next().await.unwrap();
    let (snapshot, mut subscriber) =
        open(&sidecar, "SubscribeToTask", json!({"id": task["id"]})).await;
    assert_eq!(answer(&snapshot), "a");
    agent.release(1);
    let events = subscriber.rest().await;
    assert_eq!(text(&events[0]["result"]["artifactUpdate"]["artifact"]), "b");
    assert_eq!(events, sender.rest().await);
}

#[tokio::test]
async fn a_pause_ends_the_senders_stream_but_not_a_subscription() {
    let (_agent, sidecar) = start("").await;
    let (task, mut events) = stream(&sidecar, json!([{"ask": "Who?"}])).await;
    assert_eq!(state(last_status(&events.rest().await)), "INPUT_REQUIRED");
    let (snapshot, mut events) = open(&sidecar, "SubscribeToTask", json!({"id": task["id"]})).await;
    assert_eq!(state(&snapshot), "INPUT_REQUIRED");
    for frames in [json!([{"ask": "Sure?"}]), json!([{"chunk": "o"}, {"chunk": "k"}, "done"])] {
        send(&sidecar, say_in("taskId", &task["id"], frames)).await;
    }
    let events = events.rest().await;
    assert_eq!((&*assemble(&events), state(last_status(&events))), ("ok", "COMPLETED"));
}

#[tokio::test]
async fn a_subscriber_that_does_not_read_holds_up_nobody_and_loses_no_text() {
    const CHUNKS: usize = 40_000;
    let flood = "data: {\"chunk\": \"0123456789\"}\n\n".repeat(CHUNKS);
    let agent = Agent::replying(Reply::sse().wait().chunk(flood).data("\"done\"")).await;
    let sidecar =
        Sidecar::start(&agent, &format!("limits: {{ client_timeout: 2m }}{SKILLS}")).await;
    let (task, mut slow) = stream(&sidecar, json!([])).await;
    agent.release(1);
    assert_eq!(state(&ended(&sidecar, &task).await), "COMPLETED");
    let events = slow.rest().await;
    assert!(events.len() < CHUNKS, "chunks that wait are merged");
    assert!(assemble(&events) == "0123456789".repeat(CHUNKS));
}

#[tokio::test]
async fn a_shutdown_lets_streams_finish_and_tells_idle_subscribers_to_come_back() {
    let (agent, mut sidecar) = start("").await;
    let paused = send(&sidecar, say(json!([{"ask": "Who?"}]))).await;
    let (_, mut idle) = open(&sidecar, "SubscribeToTask", json!({"id": paused["id"]})).await;
    let (_, mut running) = stream(&sidecar, json!(["wait", {"answer": "ok"}])).await;
    sidecar.signal(Signal::TERM);
    assert_eq!(idle.next().await.unwrap()["error"]["data"][0]["reason"], "OVERLOADED");
    agent.release(1);
    assert_eq!(state(last_status(&running.rest().await)), "COMPLETED");
    assert!(sidecar.exited().await.success());
}
