//! Dify, n8n, Flowise and Rasa. These replies follow their docs and source, and are not recordings.

use serde_json::{Value, json};

use crate::rig::{Rig, frames, image, image_at, preset};
use crate::support::Reply;

fn dify(events: impl IntoIterator<Item = Value>) -> Reply {
    events.into_iter().fold(Reply::sse().chunk("event: ping\n\n"), |reply, mut event| {
        (event["task_id"], event["conversation_id"]) = ("job-1".into(), "talk-1".into());
        reply.data(event)
    })
}

fn dify_says(text: &str) -> [Value; 2] {
    [json!({ "event": "message", "answer": text }), json!({ "event": "message_end" })]
}

#[tokio::test]
async fn dify_makes_the_conversations_id_and_may_replace_the_answer() {
    let rig = Rig::at("/v1", &preset("dify", "inputs: { tone: dry }")).await;
    assert_eq!(rig.will([dify(dify_says("one"))]).say("hi").await.message(), "one");
    assert_eq!(rig.calls(), ["POST /v1/chat-messages"]);
    let first = rig.sent();
    assert_eq!(
        (&first["conversation_id"], &first["inputs"]),
        (&json!(""), &json!({ "tone": "dry" }))
    );

    let moderated = dify([
        json!({ "event": "agent_message", "answer": "rude" }),
        json!({ "event": "message_replace", "answer": "polite" }),
        json!({ "event": "message_end" }),
    ]);
    let answer =
        rig.will([moderated]).say(json!(["see", image_at("https://example.com/a.png")])).await;
    assert_eq!(answer.message(), "polite");
    assert_eq!(
        (&rig.sent()["conversation_id"], &rig.sent()["user"]),
        (&json!("talk-1"), &first["user"])
    );
    assert_eq!(rig.sent()["files"][0]["url"], "https://example.com/a.png");
    rig.say(json!(["see", image()])).await.failure(422, "rejected");

    assert!(rig.will([Reply::json(json!({})).status(404)]).error().await.contains("no longer has"));
    rig.will([dify(dify_says("anew"))]).say("hi").await.result();
    assert_eq!(rig.sent()["conversation_id"], "");
}

#[tokio::test]
async fn two_dify_apps_keep_their_own_conversations() {
    let rig = Rig::new("skills: { a: { preset: dify }, b: { preset: dify } }").await;
    for (skill, known) in [("a", ""), ("b", ""), ("a", "talk-1")] {
        rig.will([dify(dify_says("ok"))]);
        rig.sidecar
            .post(json!({ "type": skill, "input": "hi", "context": { "context_id": "c" } }))
            .await
            .result();
        assert_eq!(rig.sent()["conversation_id"], known);
    }
}

#[tokio::test]
async fn dify_errors_fail_even_after_the_end_of_the_message() {
    let rig = Rig::preset("dify", "").await;
    let slow = json!({ "usage": { "latency": 1200.4 } });
    let finished = |data| {
        dify(
            dify_says("half")
                .into_iter()
                .chain([json!({ "event": "workflow_finished", "data": data })]),
        )
    };
    for (reply, reason) in [
        (
            Reply::json(json!({ "code": "invalid_param", "message": "tone is required" }))
                .status(400),
            "tone is required",
        ),
        (dify([json!({ "event": "error", "status": 500, "message": "no quota" })]), "no quota"),
        (finished(json!({ "status": "failed", "error": "node broke" })), "node broke"),
        (finished(json!({ "status": "stopped" })), "cut short"),
        (
            dify([
                dify_says("half")[0].clone(),
                json!({ "event": "message_end", "metadata": slow }),
            ]),
            "time limit",
        ),
        (dify([json!({ "event": "human_input_required" })]), "waiting for a form"),
        (dify(dify_says("half").into_iter().take(1)), "may be cut short"),
    ] {
        let answer = rig.will([reply]).say("hi").await;
        assert!(answer.status == 502 && answer.text.contains(reason), "{}", answer.text);
    }
}

#[tokio::test]
async fn cancelling_stops_the_dify_task() {
    let rig = Rig::preset("dify", "").await;
    let cancel =
        rig.will([dify(dify_says("half").into_iter().take(1)).wait()]).cancel_at("half").await;
    assert_eq!(cancel.target, "/v1/chat-messages/job-1/stop");
    assert_eq!(cancel.json()["user"], rig.agent.requests()[0].json()["user"]);
}

fn lines(label: &str, lines: impl IntoIterator<Item = Value>) -> Reply {
    lines.into_iter().fold(Reply::stream(label), |reply, line| reply.chunk(format!("{line}\n")))
}

fn n8n(types: &[&str]) -> Reply {
    lines("application/json", types.iter().map(|kind| json!({ "type": kind, "content": kind })))
}

#[tokio::test]
async fn n8n_answers_plainly_or_in_a_stream_under_the_same_label() {
    let rig = Rig::at("/n8n/webhook/abc/chat", &preset("n8n", "")).await;
    for (reply, answer) in [
        (Reply::json(json!({ "output": "plain" })), "plain"),
        (Reply::json(json!([{ "output": "first item" }])), "first item"),
        (n8n(&["keepalive", "begin", "item", "end", "begin", "item", "end"]), "itemitem"),
    ] {
        assert_eq!(rig.will([reply]).say("hi").await.message(), answer);
    }
    assert_eq!(
        (&rig.sent()["action"], &rig.sent()["chatInput"]),
        (&json!("sendMessage"), &json!("hi"))
    );
    rig.sidecar.get("/health").await;
    assert_eq!(rig.calls(), ["POST /n8n/webhook/abc/chat", "GET /n8n/healthz"]);
}

#[tokio::test]
async fn n8n_replies_that_are_no_answer_fail() {
    let rig = Rig::preset("n8n", "path: /webhook/abc/chat").await;
    for (reply, reason) in [
        (Reply::json(json!({ "message": "Error in workflow" })).status(500), "HTTP 500"),
        (Reply::json(json!({ "message": "not registered" })).status(404), "must be active"),
        (Reply::json(json!({ "message": "Workflow was started" })), "the keys there are: message"),
        (Reply::json(json!({ "executionStarted": true })), "Response Mode"),
        (n8n(&["begin", "item", "error", "end"]), "error"),
        (n8n(&["begin", "item"]), "may be cut short"),
    ] {
        let answer = rig.will([reply]).say("hi").await;
        assert!(answer.status == 502 && answer.text.contains(reason), "{}", answer.text);
    }
}

fn flowise<'a>(events: impl IntoIterator<Item = (&'a str, Value)>) -> Reply {
    events.into_iter().fold(Reply::sse().chunk(":heartbeat\n\n"), |reply, (event, data)| {
        reply.chunk(format!("message:\ndata:{}\n\n", json!({ "event": event, "data": data })))
    })
}

fn flowise_ending(event: &str, data: Value) -> Reply {
    flowise([("token", json!("Send it?")), (event, data), ("end", json!("[DONE]"))])
}

#[tokio::test]
async fn flowise_answers_in_a_stream_or_plainly_and_fails_before_its_end() {
    let rig = Rig::preset("flowise", "flow: f1").await;
    assert_eq!(
        rig.will([flowise_ending("metadata", json!({}))]).say("hi").await.message(),
        "Send it?"
    );
    let chat = rig.sent()["chatId"].take();
    let answer =
        rig.will([Reply::json(json!({ "text": "plain" }))]).say(json!(["see", image()])).await;
    assert_eq!(answer.result(), &json!({ "message": "plain" }));
    assert_eq!(
        (rig.calls(), rig.sent()["chatId"].take()),
        (vec!["POST /api/v1/prediction/f1".to_owned()], chat)
    );
    let upload = json!({ "type": "file", "name": "image.png", "mime": "image/png", "data": "data:image/png;base64,aGk=" });
    assert_eq!(rig.sent()["uploads"], json!([upload]));

    for (reply, reason) in [
        (
            Reply::json(json!({ "success": false, "message": "no such flow" })).status(500),
            "no such flow",
        ),
        (flowise_ending("error", json!("node broke")), "node broke"),
        (flowise_ending("abort", json!("[DONE]")), "cut short"),
        (flowise_ending("agentFlowEvent", json!("TERMINATED")), "cut short"),
    ] {
        assert!(rig.will([reply]).error().await.contains(reason), "{reason}");
    }
}

#[tokio::test]
async fn a_flowise_action_is_a_question_and_only_yes_proceeds() {
    let rig = Rig::preset("flowise", "flow: f1").await;
    let action = json!({ "data": { "nodeId": "n7" } });
    for (pause, text, kind) in [
        (flowise_ending("action", action.clone()), "yes", "proceed"),
        (Reply::json(json!({ "text": "Send it?", "action": action })), "make it shorter", "reject"),
    ] {
        assert!(
            rig.will([pause])
                .say("write")
                .await
                .failure(422, "input_required")
                .contains("Send it?")
        );
        rig.will([Reply::json(json!({ "text": "ok" }))]).say(text).await.result();
        assert_eq!(
            rig.sent()["humanInput"],
            json!({ "type": kind, "startNodeId": "n7", "feedback": text })
        );
    }
}

#[tokio::test]
async fn cancelling_aborts_the_flowise_chat() {
    let rig = Rig::preset("flowise", "flow: f1").await;
    rig.will([flowise([("token", json!("half"))]).wait()]).cancel_at("half").await;
    let chat = rig.agent.requests()[0].json()["chatId"].take();
    assert_eq!(
        rig.calls()[1],
        format!("PUT /api/v1/chatmessage/abort/f1/{}", chat.as_str().unwrap())
    );
}

#[tokio::test]
async fn rasa_messages_are_joined_and_none_is_a_failure() {
    let rig = Rig::preset("rasa", "").await;
    let choice = json!({ "text": "Pick one.", "buttons": [{ "title": "A", "payload": "/a" }] });
    let picture = json!({ "image": "https://example.com/a.png" });
    let reply =
        lines("text/event-stream", [json!({ "text": "Hello." }), picture.clone(), choice.clone()]);
    let expected = json!({ "message": "Hello.\nPick one.", "data": [picture, choice] });
    assert_eq!(rig.will([reply]).say("hi").await.result(), &expected);
    assert_eq!(rig.calls(), ["POST /webhooks/rest/webhook?stream=true"]);
    assert_eq!(rig.sent()["message"], "hi");
    rig.will([frames([])]).say("hi").await.failure(502, "invalid_agent_reply");
}
