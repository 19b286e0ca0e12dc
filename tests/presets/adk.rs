use serde_json::{Value, json};

use crate::rig::{Rig, edited, frames, image, recorded, recording};
use crate::support::Reply;

async fn rig() -> Rig {
    Rig::preset("adk", "app: echo").await
}

fn said(parts: Value) -> Value {
    json!({ "content": { "role": "model", "parts": parts } })
}

#[tokio::test]
async fn a_session_is_made_when_it_is_missing_and_the_repeated_text_comes_once() {
    let rig = rig().await;
    for creation in ["adk/create_session", "adk/create_session_again"] {
        let answer = rig.replays(&["adk/session_missing", creation, "adk/stream"]).say("hi").await;
        assert_eq!(answer.result(), &json!({ "message": "echo: hello there (turn 1)" }));
        let id = rig.sent()["sessionId"].as_str().unwrap().to_owned();
        assert_eq!(rig.calls()[1], format!("POST /apps/echo/users/{id}/sessions"));
        assert_eq!(rig.agent.requests()[1].json(), json!({ "sessionId": id }));
    }
    for case in ["adk/stream", "adk/stream_not_partial"] {
        assert_eq!(rig.replays(&[case]).streamed().await.concat(), "echo: hello there (turn 1)");
    }
}

#[tokio::test]
async fn the_answer_is_the_last_text_without_thoughts_and_with_its_files() {
    let rig = rig().await;
    let made = json!({ "inlineData": { "mimeType": "image/png", "data": "-_8" } });
    let reply = frames([
        said(json!([{ "text": "Let me look." }, { "functionCall": { "name": "search" } }])),
        said(json!([{ "functionResponse": { "name": "search" } }])),
        said(json!([{ "text": "Hmm.", "thought": true }, { "text": "Here." }, made])),
        json!({ "actions": { "stateDelta": {} } }),
    ]);
    let answer = rig.will([reply]).say(json!(["draw", image()])).await;
    let files = json!([{ "media_type": "image/png", "bytes": "+/8=" }]);
    assert_eq!(answer.result(), &json!({ "message": "Here.", "files": files }));
    let parts =
        json!([{ "text": "draw" }, { "inlineData": { "mimeType": "image/png", "data": "aGk=" } }]);
    assert_eq!(rig.sent()["newMessage"]["parts"], parts);
}

#[tokio::test]
async fn errors_and_unfinished_answers_fail() {
    let rig = rig().await;
    let model_error = recording("adk/model_error")["reply"]["body"].take();
    let model_error: Vec<Value> = serde_json::from_str(model_error.as_str().unwrap()).unwrap();
    let only_pieces = |body: &str| body.split_inclusive("\n\n").take(3).collect();
    let limited =
        |body: &str| body.replace("\"author\"", "\"finishReason\":\"MAX_TOKENS\",\"author\"");
    let unknown_app = Reply::json(json!({ "detail": "No root_agent in /srv/agents" })).status(404);
    for (reply, reason) in [
        (recorded("adk/stream_error"), "agent failed on purpose"),
        (frames(model_error), "model refused on purpose"),
        (recorded("adk/error"), "HTTP 500"),
        (unknown_app, "does not know this app"),
        (edited("adk/stream", only_pieces), "cut short"),
        (edited("adk/stream_not_partial", limited), "cut short (MAX_TOKENS)"),
        (
            edited("adk/stream_pause", |body| body.replace("request_input", "request_credential")),
            "adk_request_credential",
        ),
    ] {
        let error = rig.will([reply]).error().await;
        assert!(error.contains(reason) && !error.contains("/srv"), "{error}");
    }
}

#[tokio::test]
async fn a_request_for_input_is_a_question_and_its_answer_is_the_functions_response() {
    let rig = rig().await;
    let question = rig.replays(&["adk/stream_pause"]).say("ask me").await;
    assert!(question.failure(422, "input_required").contains("Which colour?"));
    rig.replays(&["adk/stream"]).say("blue").await.result();
    let response = json!({
        "id": "adk-95eece58-bd1a-44be-ad11-fcac7e7610f5",
        "name": "adk_request_input",
        "response": { "result": "blue" },
    });
    assert_eq!(rig.sent()["newMessage"]["parts"], json!([{ "functionResponse": response }]));
}

#[tokio::test]
async fn an_answer_never_starts_a_new_session() {
    let rig = rig().await;
    rig.replays(&["adk/stream_pause"]).say("ask me").await.failure(422, "input_required");
    assert!(rig.replays(&["adk/session_missing"]).error().await.contains("session"));
    assert_eq!(rig.calls(), ["POST /run_sse"]);
}

#[tokio::test]
async fn only_a_plain_yes_confirms_a_tool_call() {
    let rig = rig().await;
    let args = json!({ "originalFunctionCall": { "name": "refund", "args": { "amount": 5 } } });
    let mut request = said(
        json!([{ "functionCall": { "id": "1", "name": "adk_request_confirmation", "args": args } }]),
    );
    request["longRunningToolIds"] = json!(["1"]);
    for (text, confirmed) in [(" Yes!", true), ("no", false), ("yes, but only 2", false)] {
        let question = rig.will([frames([request.clone()])]).say("refund me").await;
        assert!(question.failure(422, "input_required").contains("call refund?"));
        rig.replays(&["adk/stream"]).say(text).await.result();
        let response = &rig.sent()["newMessage"]["parts"][0]["functionResponse"]["response"];
        assert_eq!(response, &json!({ "confirmed": confirmed }));
    }
}
