//! LangServe and LangGraph.

use serde_json::{Value, json};

use crate::rig::{Rig, cut, edited, events, recorded, recording};
use crate::support::Reply;

#[tokio::test]
async fn langserve_shapes_the_input_after_the_chains_schema() {
    let rig = Rig::preset("langserve", "path: /chat").await;
    let answer = rig.replays(&["langserve/input_schema", "langserve/stream"]).say("hi").await;
    assert_eq!(answer.message(), "echo: hello there (turn 1)");
    assert_eq!(rig.calls(), ["GET /chat/input_schema", "POST /chat/stream"]);
    let first = rig.sent();
    assert_eq!(first["input"], json!({ "input": "hi" }));

    let answer =
        rig.replays(&["langserve/input_schema_string", "langserve/stream_string"]).say("two").await;
    assert_eq!(answer.message(), "echo: hello there (turn 1)");
    assert_eq!(rig.sent(), json!({ "input": "two", "config": first["config"] }));
    assert!(first["config"]["configurable"]["session_id"].is_string());

    let schema = json!({ "type": "object", "properties": { "messages": { "type": "array" } } });
    rig.will([Reply::json(schema), recorded("langserve/stream")]).say("three").await.result();
    let messages = rig.sent()["input"]["messages"].take();
    assert_eq!(messages[1], json!({ "type": "ai", "content": "echo: hello there (turn 1)" }));
    assert_eq!(messages[4], json!({ "type": "human", "content": "three" }));
}

#[tokio::test]
async fn a_chain_with_several_fields_takes_data_and_may_give_data() {
    let rig = Rig::preset("langserve", "").await;
    let schema = Reply::json(json!({ "type": "object", "required": ["topic", "tone"] }));
    let refusal = rig.will([schema.clone()]).say("hi").await;
    assert!(refusal.failure(422, "rejected").contains("topic, tone"));

    let output = events([("data", json!({ "joke": "ha" })), ("end", Value::Null)]);
    let input = json!({ "topic": "cats", "tone": "dry" });
    let answer = rig.will([schema, output]).say(json!([{ "data": input }])).await;
    assert_eq!(answer.result(), &json!({ "data": { "joke": "ha" } }));
    assert_eq!(rig.sent()["input"], input);
}

#[tokio::test]
async fn langserve_finds_the_answer_among_other_output() {
    let rig = Rig::preset("langserve", "input: question").await;
    let pieces = [json!({ "context": [1] }), json!({ "answer": "a" }), json!({ "answer": "b" })];
    let reply =
        events(pieces.map(|piece| ("data", piece)).into_iter().chain([("end", Value::Null)]));
    assert_eq!(rig.will([reply]).say("hi").await.result(), &json!({ "message": "ab" }));
    assert_eq!(rig.calls(), ["POST /stream"]);
    assert_eq!(rig.sent()["input"], json!({ "question": "hi" }));
}

#[tokio::test]
async fn an_object_in_pieces_is_not_guessed_at_and_comes_whole_without_streaming() {
    let rig = Rig::preset("langserve", "input: topic").await;
    let pieces =
        [("data", json!({ "joke": "h" })), ("data", json!({ "joke": "a" })), ("end", Value::Null)];
    assert!(rig.will([events(pieces)]).error().await.contains("with.stream"));

    let rig = Rig::preset("langserve", "input: topic, stream: false").await;
    let whole = Reply::json(json!({ "output": { "joke": "ha" } }));
    assert_eq!(rig.will([whole]).say("hi").await.result(), &json!({ "data": { "joke": "ha" } }));
    assert_eq!(rig.calls(), ["POST /invoke"]);
    for case in ["langserve/success", "langserve/success_string"] {
        assert_eq!(rig.replays(&[case]).say("hi").await.message(), "echo: hello there (turn 1)");
    }
    assert!(rig.replays(&["langserve/error"]).error().await.contains("HTTP 500"));
}

#[tokio::test]
async fn langserve_errors_fail() {
    let rig = Rig::preset("langserve", "input: input").await;
    assert_eq!(rig.replays(&["langserve/stream_error"]).error().await, "Internal Server Error");
    assert!(rig.replays(&["langserve/stream_invalid"]).error().await.contains("valid dictionary"));
    assert!(rig.replays(&["langserve/missing_session"]).error().await.contains("HTTP 500"));
    for (reply, reason) in stopped_early("langserve/stream") {
        assert!(rig.will([reply]).error().await.contains(reason), "{reason}");
    }
    rig.will([cut("langserve/stream", "event: end")])
        .say("hi")
        .await
        .failure(502, "invalid_agent_reply");
}

/// The recording as it would be if the model had not finished, and what the failure then says.
fn stopped_early(case: &str) -> [(Reply, &'static str); 4] {
    [
        (json!({ "finish_reason": "length" }), "token limit"),
        (json!({ "stopReason": "max_tokens" }), "token limit"),
        (json!({ "finish_reason": "content_filter" }), "content_filter"),
        (json!({ "status": "incomplete" }), "incomplete"),
    ]
    .map(|(ending, reason)| {
        let key = r#""response_metadata":"#;
        (
            edited(case, |body| body.replace(&format!("{key}{{}}"), &format!("{key}{ending}"))),
            reason,
        )
    })
}

fn success() -> Reply {
    Reply::json(json!({ "status": "success" }))
}

#[tokio::test]
async fn langgraph_streams_and_answers_with_the_last_message_of_a_finished_run() {
    let rig = Rig::preset("langgraph", "").await;
    let replies = || {
        [
            recorded("langgraph/stream"),
            recorded("langgraph/background_poll"),
            success(),
            recorded("langgraph/success"),
        ]
    };
    let answer = rig.will(replies()).say("hello there").await;
    assert_eq!(answer.result(), &json!({ "message": "echo: hello there (turn 1)" }));
    let request = &rig.agent.requests()[0];
    assert_eq!(
        request.json()["input"],
        json!({ "messages": [{ "role": "user", "content": "hello there" }] })
    );
    let run = request.target.replace("stream", "01a2d711-b67a-7030-95d3-ae74c4525edd");
    assert_eq!(
        rig.calls()[1..],
        [format!("GET {run}"), format!("GET {run}"), format!("GET {run}/join")]
    );
    assert_eq!(rig.will(replies()).streamed().await.concat(), "echo: hello there (turn 1)");
}

#[tokio::test]
async fn langgraph_errors_and_unfinished_runs_fail() {
    let rig = Rig::preset("langgraph", "").await;
    let finishing = |result| vec![recorded("langgraph/stream"), success(), result];
    for (reply, reason) in stopped_early("langgraph/success") {
        assert!(rig.will(finishing(reply)).error().await.contains(reason), "{reason}");
    }
    for (replies, reason) in [
        (vec![recorded("langgraph/stream_error")], "agent failed on purpose"),
        (vec![recorded("langgraph/unknown_assistant")], "Invalid assistant"),
        (vec![recorded("langgraph/busy_409")], "HTTP 409"),
        (
            vec![recorded("langgraph/stream_cancelled"), recorded("langgraph/run_after_cancel")],
            "cut short",
        ),
        (vec![events([("updates", json!({ "__interrupt__": [] }))])], "breakpoint"),
        (finishing(recorded("langgraph/error")), "agent failed on purpose"),
        (
            finishing(Reply::json(json!({ "messages": [{ "type": "human", "content": "hi" }] }))),
            "added no message",
        ),
    ] {
        let error = rig.will(replies).error().await;
        assert!(error.contains(reason), "{error}");
    }
}

#[tokio::test]
async fn a_langgraph_interrupt_is_a_question_and_its_answer_resumes_it() {
    let rig = Rig::preset("langgraph", "").await;
    let question = rig.replays(&["langgraph/stream_pause"]).say("ask me").await;
    assert!(question.failure(422, "input_required").contains("Which colour?"));
    let replies = [recorded("langgraph/stream_resume"), success(), recorded("langgraph/resume")];
    assert_eq!(rig.will(replies).say("blue").await.message(), "echo: blue (turn 2)");
    let resumed = rig.agent.requests()[0].json();
    assert_eq!(
        resumed["command"],
        json!({ "resume": { "32435af3b88d9beffdbfc55b070adb34": "blue" } })
    );
    assert!(resumed.get("input").is_none());
}

#[tokio::test]
async fn an_interrupt_shows_the_caller_all_that_it_holds() {
    let rig = Rig::preset("langgraph", "").await;
    let details = json!({ "question": "Send it?", "to": "a@example.com" });
    for (value, parts) in [
        (json!("Sure?"), json!([{ "text": "Sure?" }])),
        (json!({ "tool": "rm" }), json!([{ "data": { "tool": "rm" } }])),
        (details.clone(), json!([{ "text": "Send it?" }, { "data": details }])),
    ] {
        let pause = events([("updates", json!({ "__interrupt__": [{ "value": value }] }))]);
        assert_eq!(rig.will([pause]).send("hi", true).await["status"]["message"]["parts"], parts);
    }
}

#[tokio::test]
async fn a_graph_may_keep_its_input_and_answer_under_other_keys() {
    let rig = Rig::preset("langgraph", "input: topic, output: joke").await;
    let replies = [recorded("langgraph/stream"), success(), Reply::json(json!({ "joke": "ha" }))];
    assert_eq!(rig.will(replies).say("cats").await.message(), "ha");
    assert_eq!(rig.agent.requests()[0].json()["input"], json!({ "topic": "cats" }));
}

#[tokio::test]
async fn cancelling_stops_the_langgraph_run() {
    let rig = Rig::preset("langgraph", "").await;
    let cancel = rig.will([recorded("langgraph/stream_cancelled").wait()]).cancel_at("echo:").await;
    let recorded = recording("langgraph/cancel")["request"]["path"].take();
    let run = |path: &str| path.split_once("/runs/").unwrap().1.to_owned();
    assert_eq!(
        (cancel.method, run(&cancel.target)),
        ("POST".into(), run(recorded.as_str().unwrap()))
    );
}
