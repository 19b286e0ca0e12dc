use serde_json::json;

use crate::fixture::{Admin, STREAMING, launch, message, talker};
use crate::support::{Agent, CHAT, Reply};

#[tokio::test]
async fn tasks_are_counted_by_skill_protocol_and_outcome() {
    let agent = Agent::start(|request| match &*request.message() {
        "fail" => Reply::new(500, "text/plain", "no"),
        _ => Agent::echo_reply(request),
    })
    .await;
    let sidecar = launch(&agent, CHAT).start().await;
    for text in ["one", "two", "fail"] {
        sidecar.ask(text).await;
    }
    sidecar.rpc("SendMessage", message("three")).send().await;

    let admin = Admin::of(&sidecar);
    for (protocol, outcome, code, count) in [
        ("platform", "completed", "", 2.0),
        ("platform", "failed", "agent_error", 1.0),
        ("jsonrpc", "completed", "", 1.0),
    ] {
        let labels =
            format!(r#"skill="chat",protocol="{protocol}",outcome="{outcome}",code="{code}""#);
        assert_eq!(admin.metric(&format!("tasks_total{{{labels}}}")).await, Some(count));
    }
    assert_eq!(admin.metric(r#"http_responses_total{status="502"}"#).await, Some(1.0));
    assert_eq!(admin.metric(r#"first_chunk_seconds_count{skill="chat"}"#).await, None);
}

#[tokio::test]
async fn a_wait_for_the_agent_is_neither_overhead_nor_time_to_the_first_chunk() {
    let agent = talker().await;
    let sidecar = launch(&agent, STREAMING).start().await;
    let admin = Admin::of(&sidecar);
    let mut stream = sidecar.rpc("SendStreamingMessage", message("hi")).open().await;
    while stream.next().await.unwrap()["result"]["artifactUpdate"].is_null() {}
    assert_eq!(admin.metric("tasks_running").await, Some(1.0));
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    agent.release(1);
    admin.reaches("tasks_running", 0.0).await;

    let sum =
        async |name| admin.metric(&format!(r#"{name}_seconds_sum{{skill="talk"}}"#)).await.unwrap();
    let whole = sidecar.logged("task")[0]["time_ms"].as_f64().unwrap() / 1000.0;
    assert!(sum("agent").await >= 0.3);
    assert!(sum("first_chunk").await <= whole - 0.3);
    assert!((sum("agent").await + sum("overhead").await - whole).abs() < 0.001);
}

#[tokio::test]
async fn nothing_that_a_caller_sends_becomes_a_label() {
    let agent = Agent::echo().await;
    let sidecar = launch(&agent, CHAT).start().await;
    let admin = Admin::of(&sidecar);
    let mut sizes = Vec::new();
    for round in 0..5 {
        let mark = format!("mark-{round}");
        let context = json!({ "context_id": mark, "user_id": mark });
        sidecar.post(json!({ "task_id": mark, "input": mark, "context": context })).await.message();
        sidecar.post(json!({ "type": mark, "input": mark })).await.failure(400, "unknown_skill");
        sidecar.get(&format!("/{mark}")).await;
        let text = admin.get("/metrics").await.text;
        assert!(!text.contains("mark-"), "{text}");
        sizes.push(text.lines().count());
    }
    assert_eq!(sizes, [sizes[0]; 5]);
}
