//! The shapes of a task and of its result.

use serde_json::{Value, json};

use crate::support::{Agent, CHAT, Reply, Sidecar};

/// Sends the agent every variable, and completes with them as data.
const MIRROR: &str = r#"
skills:
  first: &mirror
    request:
      body: { skill: "{{ skill }}", text: "{{ text }}", data: "{{ data }}", files: "{{ files }}", task_id: "{{ task_id }}" }
    reply: { data: "{{ body }}" }
  "task:second": *mirror
"#;

async fn mirror() -> (Agent, Sidecar) {
    let agent =
        Agent::start(|request| Reply::new(200, "application/json", request.body.clone())).await;
    let sidecar = Sidecar::start(&agent, MIRROR).await;
    (agent, sidecar)
}

#[tokio::test]
async fn a_task_completes_with_equal_result_and_output() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    let message = json!({ "role": "user", "parts": [{ "type": "text", "text": "hi" }] });
    let answer = sidecar.post(json!({ "task_id": "t-1", "type": "chat", "input": { "skill": "chat", "message": message } })).await;
    assert_eq!(answer.result(), &json!({ "message": "echo: hi" }));
    assert_eq!(answer.json["task_id"], "t-1");
    assert_eq!((agent.last().method.as_str(), agent.last().target.as_str()), ("POST", "/chat"));
}

#[tokio::test]
async fn the_message_is_found_in_every_shape() {
    let (_agent, sidecar) = mirror().await;
    for task in [
        json!({ "input": { "message": "hi" }, "message": "no", "description": "no" }),
        json!({ "input": "hi", "message": "no" }),
        json!({ "input": { "message": null }, "message": "hi", "description": "no" }),
        json!({ "input": null, "context": null, "task_id": null, "type": null, "description": "hi" }),
        json!({ "message": ["hi"] }),
        json!({ "message": [{ "text": "hi" }] }),
        json!({ "message": { "text": "hi" } }),
        json!({ "message": { "role": "user", "content": "hi" } }),
        json!({ "message": { "content": [{ "type": "text", "text": "hi" }] } }),
        json!({ "message": { "parts": [{ "kind": "text", "text": "hi" }] } }),
    ] {
        assert_eq!(sidecar.post(task.clone()).await.result()["data"]["text"], "hi", "{task}");
    }
}

#[tokio::test]
async fn the_skill_is_the_first_that_is_named() {
    let (agent, sidecar) = mirror().await;
    let chosen = async |mut task: Value| {
        task["message"] = "hi".into();
        sidecar.post(task).await.result()["data"]["skill"].clone()
    };
    assert_eq!(chosen(json!({})).await, "first");
    assert_eq!(chosen(json!({ "type": "task:second" })).await, "task:second");
    assert_eq!(
        chosen(json!({ "type": "first", "context": { "skill": "task:second" } })).await,
        "task:second"
    );
    assert_eq!(
        chosen(json!({ "input": { "skill": "task:second" }, "context": { "skill": "first" } }))
            .await,
        "task:second"
    );

    let refused = sidecar.post(json!({ "task_id": "test", "type": "ping" })).await;
    assert!(refused.failure(400, "unknown_skill").contains("first, task:second"));
    assert_eq!((refused.json["task_id"].as_str(), agent.calls()), (Some("test"), 4));
}

#[tokio::test]
async fn data_comes_from_parts_or_else_from_the_other_keys_of_input() {
    let (_agent, sidecar) = mirror().await;
    let data = async |input: Value| {
        sidecar.post(json!({ "input": input })).await.result()["data"]["data"].clone()
    };
    assert_eq!(
        data(json!({ "skill": "first", "to": "x", "n": 1 })).await,
        json!({ "to": "x", "n": 1 })
    );
    assert_eq!(
        data(json!({ "message": [{ "type": "data", "data": { "a": 1 } }], "to": "x" })).await,
        json!({ "a": 1 })
    );
    assert_eq!(
        data(json!({ "message": [{ "data": [1] }, { "text": "t", "other": 2 }] })).await,
        json!([[1], { "text": "t", "other": 2 }])
    );
    assert_eq!(data(json!({ "message": "hi" })).await, Value::Null);
}

#[tokio::test]
async fn files_reach_the_agent_in_one_form() {
    let (_agent, sidecar) = mirror().await;
    let parts = json!([
        { "type": "file", "uri": "https://example.com/a.pdf", "mimeType": "application/pdf" },
        { "kind": "file", "file": { "name": "b.bin", "bytes": "-_8" } },
    ]);
    let files = json!([{ "media_type": "application/pdf", "url": "https://example.com/a.pdf" }, { "name": "b.bin", "bytes": "+/8=" }]);
    assert_eq!(sidecar.post(json!({ "message": parts })).await.result()["data"]["files"], files);
    sidecar
        .post(json!({ "message": [{ "type": "file", "bytes": "not base64!" }] }))
        .await
        .failure(400, "invalid_request");
}

#[tokio::test]
async fn a_task_id_is_echoed_as_it_came_or_made_up() {
    let (_agent, sidecar) = mirror().await;
    let numeric = sidecar
        .call("POST", "/a2a/tasks")
        .body(r#"{"task_id": 9007199254740993, "input": "hi"}"#)
        .send()
        .await;
    assert!(numeric.text.starts_with(r#"{"task_id":9007199254740993,"#), "{}", numeric.text);
    let made_up = sidecar.ask("hi").await;
    assert_eq!(made_up.json["task_id"].as_str().unwrap().len(), 36);
    assert_eq!(made_up.json["task_id"], made_up.result()["data"]["task_id"]);
}

#[tokio::test]
async fn an_empty_task_is_refused_unless_the_skill_takes_no_input() {
    let agent = Agent::replying(Reply::json(json!({ "reply": "pong" }))).await;
    let sidecar = Sidecar::start(&agent, &format!("{CHAT}  ping:\n    request: {{ method: get }}\n    reply: {{ message: '{{{{ body.reply }}}}' }}")).await;
    for task in [
        json!({}),
        json!({ "input": "" }),
        json!({ "message": { "parts": [] } }),
        json!({ "input": { "unused": 1 } }),
    ] {
        sidecar.post(task).await.failure(400, "invalid_request");
    }
    assert_eq!(agent.calls(), 0);
    assert_eq!(sidecar.post(json!({ "type": "ping" })).await.message(), "pong");
    assert_eq!(
        sidecar.post(json!({ "input": { "message": "hi", "unused": 1 } })).await.message(),
        "pong"
    );
}

#[tokio::test]
async fn fields_of_the_wrong_type_are_named() {
    let (agent, sidecar) = mirror().await;
    for (task, named) in [
        (json!([]), "JSON object"),
        (json!({ "task_id": {}, "input": "hi" }), "task_id"),
        (json!({ "type": [], "input": "hi" }), "type"),
        (json!({ "context": "x", "input": "hi" }), "context"),
        (json!({ "timeout_ms": -1, "input": "hi" }), "timeout_ms"),
        (json!({ "message": [{ "type": "text" }] }), "text"),
        (json!({ "task_id": "x".repeat(2000), "input": "hi" }), "longer"),
    ] {
        assert!(sidecar.post(task).await.failure(400, "invalid_request").contains(named));
    }
    assert_eq!(agent.calls(), 0);
}
