use serde_json::{Value, json};

use crate::rig::{Rig, cut, events, recorded};

const SUBMIT: &str = "gradio/session_first_1_submit";
const RESULT: &str = "gradio/session_first_2_result";

#[tokio::test]
async fn a_call_is_submitted_and_its_growing_answer_streams_once() {
    let rig = Rig::preset("gradio", "endpoint: /chat, extra: [0.5]").await;
    let answer = rig.replays(&[SUBMIT, RESULT]).say("hi").await;
    assert_eq!(answer.result(), &json!({ "message": "echo: hello there (turn 1)" }));
    let call = "/gradio_api/call/chat";
    assert_eq!(
        rig.calls(),
        [format!("POST {call}"), format!("GET {call}/64c0bbac3428484083e8ed1ac39c2346")]
    );
    assert_eq!(rig.agent.requests()[0].json()["data"], json!(["hi", 0.5]));
    let streamed = rig.replays(&[SUBMIT, "gradio/heartbeat_2_result"]).streamed().await;
    assert_eq!(streamed.concat(), format!("echo: slow{}  (turn 1)", " a".repeat(14)));
}

#[tokio::test]
async fn further_outputs_come_as_data() {
    let rig = Rig::preset("gradio", "").await;
    let answer =
        rig.will([recorded(SUBMIT), events([("complete", json!(["cat", 0.9]))])]).say("hi").await;
    assert_eq!(answer.result(), &json!({ "message": "cat", "data": [0.9] }));
}

#[tokio::test]
async fn errors_and_unfinished_answers_fail() {
    let rig = Rig::preset("gradio", "").await;
    for (reply, reason) in [
        (recorded("gradio/error_2_result"), "reported an error"),
        (recorded("gradio/invalid_2_result"), "reported an error"),
        (recorded("gradio/stream_error_2_result"), "reported an error"),
        (recorded("gradio/unknown_event"), "reported an error"),
        (recorded("gradio/stream_error_visible_2_result"), "agent failed on purpose"),
        (
            events([("generating", json!(["half"])), ("complete", Value::Null)]),
            "cancelled in Gradio",
        ),
        (cut(RESULT, "event: complete"), "may be cut short"),
    ] {
        let answer = rig.will([recorded(SUBMIT), reply]).say("hi").await;
        assert!(answer.status == 502 && answer.text.contains(reason), "{}", answer.text);
    }
}
