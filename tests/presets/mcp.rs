//! Both generations of MCP.

use serde_json::{Value, json};

use crate::rig::{Rig, cut, edited, preset, recorded, recording};
use crate::support::Reply;

const WITH: &str = "tool: chat, argument: message";
const SESSION: &str = "329669b3a5a74ffc9e7ec1e2b739ae2e";

/// After the first turn, which shakes hands.
async fn in_session() -> Rig {
    let rig = Rig::preset("mcp", WITH).await;
    let answer = rig.replays(&["mcp/initialize", "mcp/initialized", "mcp/stream"]).say("hi").await;
    assert_eq!(answer.result(), &json!({ "message": "echo: hello there (turn 1)" }));
    rig
}

fn methods(rig: &Rig) -> Vec<Value> {
    rig.agent.requests().iter().map(|request| request.json()["method"].take()).collect()
}

fn result(result: Value) -> Reply {
    Reply::json(json!({ "jsonrpc": "2.0", "id": 1, "result": result }))
}

#[tokio::test]
async fn a_conversation_shakes_hands_once_and_again_when_its_session_is_gone() {
    let rig = in_session().await;
    assert_eq!(methods(&rig), ["initialize", "notifications/initialized", "tools/call"]);
    rig.replays(&["mcp/second_turn"]).say("again").await.result();
    assert_eq!(rig.calls(), ["POST /mcp"]);
    assert_eq!(rig.agent.last().header("mcp-session-id"), Some(SESSION));
    assert_eq!(rig.agent.last().header("mcp-protocol-version"), Some("2025-11-25"));
    assert_eq!(rig.sent()["params"]["arguments"], json!({ "message": "again" }));

    rig.replays(&["mcp/session_expired", "mcp/initialize", "mcp/initialized", "mcp/success"]);
    rig.say("later").await.result();
    assert_eq!(rig.agent.requests()[1].header("mcp-session-id"), None);

    rig.replays(&[
        "mcp/session_expired",
        "mcp/initialize",
        "mcp/initialized",
        "mcp/session_expired",
    ]);
    assert_eq!(rig.error().await, "Session not found");
}

#[tokio::test]
async fn a_server_without_sessions_gets_no_session_header() {
    let rig = Rig::at("/tools", &preset("mcp", WITH)).await;
    let hello = result(json!({ "protocolVersion": "2025-06-18" }));
    rig.will([hello, Reply::new(202, "text/plain", ""), recorded("mcp/success")])
        .say("hi")
        .await
        .result();
    let call = rig.agent.last();
    assert_eq!(call.target, "/tools");
    assert_eq!(
        (call.header("mcp-session-id"), call.header("mcp-protocol-version")),
        (None, Some("2025-06-18"))
    );
}

#[tokio::test]
async fn every_error_fails() {
    let rig = in_session().await;
    for (case, reason) in [
        ("mcp/error", "Error executing tool chat"),
        ("mcp/stream_error", "Error executing tool chat"),
        ("mcp/error_visible", "agent failed on purpose"),
        ("mcp/invalid_arguments", "validation error"),
        ("mcp/unknown_tool", "Unknown tool"),
        ("mcp/unknown_method", "Method not found"),
        ("mcp/stream_cancelled", "Request cancelled"),
        ("mcp/other_host_header", "HTTP 421"),
        ("mcp/pause", "mcp-stateless"),
    ] {
        let error = rig.replays(&[case]).error().await;
        assert!(error.contains(reason), "{case}: {error}");
    }
    rig.will([cut("mcp/stream", "\"result\"")]).say("hi").await.failure(502, "invalid_agent_reply");

    let rig = Rig::preset("mcp-stateless", WITH).await;
    assert!(rig.replays(&["mcp/v2026_error"]).error().await.contains("Error executing tool"));
    assert!(rig.replays(&["mcp/v2026_missing_headers"]).error().await.contains("does not match"));
    let sampling = edited("mcp/v2026_pause", |body| body.replace("requestedSchema", "messages"));
    assert!(rig.will([sampling]).error().await.contains("other than a form"));
}

#[tokio::test]
async fn cancelling_names_the_call_in_a_session_from_an_earlier_turn() {
    let rig = Rig::preset("mcp", WITH).await;
    rig.replays(&["mcp/initialize", "mcp/initialized", "mcp/stream"]).send("hi", true).await;
    let cancel = rig.will([cut("mcp/stream_cancelled", "-32800").wait()]).cancel_at(" slow").await;
    assert_eq!(methods(&rig), ["tools/call", "notifications/cancelled"]);
    assert_eq!(cancel.json()["params"]["requestId"], rig.agent.requests()[0].json()["id"]);
    assert_eq!(cancel.header("mcp-session-id"), Some(SESSION));
}

#[tokio::test]
async fn data_gives_arguments_but_cannot_change_the_fixed_ones() {
    let rig =
        Rig::preset("mcp-stateless", "tool: chat, conversation: thread, arguments: { tenant: a }")
            .await;
    let data = json!({ "n": 9007199254740993_u64, "tenant": "b", "thread": "theirs" });
    rig.replays(&["mcp/v2026_stream"]).say(json!([{ "data": data }])).await.result();
    let arguments = rig.sent()["params"]["arguments"].take();
    assert_eq!((&arguments["n"], &arguments["tenant"]), (&data["n"], &json!("a")));
    assert_eq!(arguments["thread"].as_str().unwrap().len(), 36);
    assert_eq!(rig.agent.last().header("mcp-name"), Some("chat"));

    rig.will([]).say("text has no argument to go in").await.failure(415, "unsupported_content");
    rig.say(json!([{ "data": [1] }])).await.failure(400, "invalid_request");
    assert_eq!(rig.agent.calls(), 0);
}

#[tokio::test]
async fn a_result_keeps_its_text_its_structure_and_its_files() {
    let content = json!([
        { "type": "text", "text": "a" },
        { "type": "image", "mimeType": "image/png", "data": "aGk=" },
        { "type": "resource_link", "name": "r", "uri": "https://example.com/r" },
        { "type": "resource", "resource": { "uri": "n://1", "mimeType": "text/csv", "text": "hi" } },
        { "type": "text", "text": "b" },
    ]);
    let files = json!([
        { "media_type": "image/png", "bytes": "aGk=" },
        { "name": "r", "url": "https://example.com/r" },
        { "media_type": "text/csv", "bytes": "aGk=" },
    ]);
    for rig in [in_session().await, Rig::preset("mcp-stateless", WITH).await] {
        let reply = result(json!({ "content": content, "structuredContent": { "n": 1 } }));
        let expected = json!({ "message": "a\nb", "data": { "n": 1 }, "files": files });
        assert_eq!(rig.will([reply]).say("hi").await.result(), &expected);
        assert_eq!(
            rig.will([result(json!({ "content": [] }))]).say("hi").await.result(),
            &json!({ "data": {} })
        );
    }
}

#[tokio::test]
async fn the_answer_to_a_question_repeats_the_first_call() {
    let rig = Rig::preset("mcp-stateless", WITH).await;
    let question = rig.replays(&["mcp/v2026_pause"]).say("ask me").await;
    assert!(question.failure(422, "input_required").contains("Which colour?"));
    assert_eq!(
        rig.replays(&["mcp/v2026_resume"]).say("blue").await.message(),
        "echo: blue (turn 2)"
    );
    let real = recording("mcp/v2026_resume")["request"]["body"].take();
    let (real, sent) = (serde_json::from_str::<Value>(real.as_str().unwrap()).unwrap(), rig.sent());
    assert_eq!(sent["params"]["arguments"], json!({ "message": "ask me" }));
    for key in ["name", "inputResponses", "requestState"] {
        assert_eq!(sent["params"][key], real["params"][key]);
    }
}

#[tokio::test]
async fn an_answer_that_does_not_fit_the_form_is_asked_for_again() {
    let rig = Rig::preset("mcp-stateless", WITH).await;
    let accept = |content| json!({ "action": "accept", "content": content });
    for (fields, fitting, response) in [
        (json!({ "ok": { "type": "boolean" } }), json!("Yes"), accept(json!({ "ok": true }))),
        (json!({ "n": { "type": "integer" } }), json!("7"), accept(json!({ "n": 7 }))),
        (json!({ "a": {}, "b": {} }), json!([{ "data": { "a": 1 } }]), accept(json!({ "a": 1 }))),
        (json!({}), json!("no"), json!({ "action": "decline", "content": {} })),
    ] {
        let form = json!({ "params": { "message": "Well?", "requestedSchema": { "properties": fields } } });
        rig.will([result(
            json!({ "resultType": "input_required", "inputRequests": { "k": form } }),
        )]);
        rig.say("go").await.failure(422, "input_required");
        let again = rig.replays(&["mcp/v2026_resume"]).say("perhaps").await;
        assert!(again.failure(422, "input_required").contains("Answer with"));
        rig.say(fitting).await.result();
        assert_eq!(rig.sent()["params"]["inputResponses"]["k"], response);
    }
}
