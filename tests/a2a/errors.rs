use serde_json::{Value, json};

use crate::script::*;

#[tokio::test]
async fn a_broken_envelope_gets_json_rpcs_own_errors() {
    let (agent, sidecar) = start("").await;
    for (body, code) in [
        ("", -32700),
        (r#"{"jsonrpc":"2.0","#, -32700),
        (r#"[{"jsonrpc":"2.0","id":1,"method":"GetTask"}]"#, -32600),
        (r#"{"id":1,"method":"GetTask"}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":{},"method":"GetTask"}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":1}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":1,"method":"Shout"}"#, -32601),
        (r#"{"jsonrpc":"2.0","id":1,"method":"GetTask","params":["x"]}"#, -32602),
    ] {
        error(sidecar.rpc("", Value::Null).body(body), code).await;
    }
    let form = sidecar
        .rpc("SendMessage", say(json!([])))
        .header("content-type", "application/x-www-form-urlencoded");
    assert!(error(form, -32005).await.contains("Content-Type: application/json"));
    assert_eq!(agent.calls(), 0);
}

#[tokio::test]
async fn a_wrong_parameter_is_named_before_the_agent_is_called() {
    let (agent, sidecar) = start("").await;
    for (key, value, named) in [
        ("messageId", Value::Null, "message.messageId is required"),
        ("role", json!("boss"), "message.role must be"),
        ("parts", json!([]), "at least one part"),
        ("parts", json!([{}]), "exactly one of"),
        ("parts", json!([{"text": "a", "url": "b"}]), "exactly one of"),
        ("parts", json!([{"text": 1}]), "text must be a string"),
        ("parts", json!([{"raw": "!!"}]), "raw must be base64"),
        ("contextId", json!(7), "message.contextId must be a string"),
        ("metadata", json!({"skill": "dance"}), "the skills are: chat, files"),
    ] {
        let message =
            error(sidecar.rpc("SendMessage", say_in(key, &value, json!([]))), -32602).await;
        assert!(message.contains(named), "{message}");
    }
    for (key, value) in [
        ("pageSize", json!(0)),
        ("pageSize", json!(101)),
        ("pageToken", json!("made-up")),
        ("historyLength", json!(-1)),
        ("status", json!("BUSY")),
        ("statusTimestampAfter", json!("yesterday")),
    ] {
        assert!(error(sidecar.rpc("ListTasks", json!({key: value})), -32602).await.contains(key));
    }
    let file =
        say_in("parts", &json!([{"text": "[]"}, {"url": "https://files.test/a"}]), Value::Null);
    assert!(error(sidecar.rpc("SendMessage", file), -32005).await.contains("cannot take files"));
    assert_eq!(agent.calls(), 0);
}

#[tokio::test]
async fn a_task_in_the_wrong_state_gets_the_specifications_errors() {
    let (_agent, sidecar) = start("").await;
    let done = send(&sidecar, say(json!([{"answer": "x"}]))).await;
    let running = send(&sidecar, at_once(say(json!(["wait"])))).await;
    let paused = send(&sidecar, say(json!([{"ask": "x"}]))).await;
    let follow_up = |id: &Value| say_in("taskId", id, json!([]));
    let mut other_context = follow_up(&paused["id"]);
    other_context["message"]["contextId"] = json!("other");
    for (method, params, code) in [
        ("GetTask", json!({"id": "nothing"}), -32001),
        ("SendMessage", follow_up(&json!("nothing")), -32001),
        ("CancelTask", json!({"id": done["id"]}), -32002),
        ("SendMessage", follow_up(&done["id"]), -32004),
        ("SendStreamingMessage", follow_up(&running["id"]), -32004),
        ("SubscribeToTask", json!({"id": done["id"]}), -32004),
        ("GetExtendedAgentCard", Value::Null, -32004),
        ("SendMessage", other_context, -32602),
    ] {
        error(sidecar.rpc(method, params), code).await;
    }
}

#[tokio::test]
async fn the_version_comes_from_the_header_or_the_query_and_none_means_0_3() {
    let (_agent, sidecar) = start("").await;
    let get = || older(&sidecar, "GetTask", json!({"id": "nothing"}));
    error(get().header("a2a-version", "1.0.1"), -32001).await;
    let request =
        json!({"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": "nothing"}});
    error(sidecar.call("POST", "/a2a/?A2A-Version=1.0").json(request), -32001).await;
    assert!(error(get(), -32009).await.contains("A2A-Version: 1.0"));
    assert!(error(get().header("a2a-version", "1.1"), -32009).await.contains("1.0 or 0.3"));
    assert!(
        error(sidecar.rpc("tasks/get", json!({"id": "x"})), -32601).await.contains("A2A-Version")
    );
}

#[tokio::test]
async fn credentials_and_limits_also_show_in_the_http_status() {
    let (_agent, sidecar) =
        start(&format!("{}\nlimits: {{ body: 1KiB, tasks: 1 }}", tokens())).await;
    let sending = |frames| sidecar.rpc("SendMessage", at_once(say(frames)));
    result(sending(json!(["wait"])).bearer(ALICE)).await;
    for (call, status, code, header) in [
        (sending(json!([])), 401, "unauthorized", "www-authenticate"),
        (
            sending(json!(["x".repeat(2000)])).bearer(ALICE),
            413,
            "payload_too_large",
            "content-type",
        ),
        (sending(json!([])).bearer(ALICE), 503, "overloaded", "retry-after"),
    ] {
        let answer = call.send().await;
        assert_eq!((answer.status, &answer.json["error"]["code"]), (status, &json!(-32000)));
        assert_eq!(answer.json["error"]["data"][0]["metadata"]["code"], code);
        assert!(answer.header(header).is_some());
    }
}
