//! A2A 0.3, and the methods with which Sekuire agents delegate.

use serde_json::{Value, json};

use crate::script::*;

fn say_0_3(frames: Value) -> Value {
    json!({"message": {"messageId": "m", "role": "user", "parts": [{"text": frames.to_string()}]}})
}

fn delegate(id: Value, frames: Value) -> Value {
    json!({"taskId": id, "message": {"role": "user", "parts": [{"type": "text", "text": frames.to_string()}]}})
}

fn last_word(task: &Value) -> &Value {
    task["history"].as_array().unwrap().last().unwrap()
}

#[tokio::test]
async fn a_send_with_no_kind_and_no_configuration_waits_for_a_slow_agent() {
    let (_agent, sidecar) = start("").await;
    let task =
        result(older(&sidecar, "message/send", say_0_3(json!([2000, {"answer": "hi"}])))).await;
    assert_eq!((&task["kind"], state(&task)), (&json!("task"), "completed"));
    assert_eq!(task["artifacts"][0]["parts"], json!([{"kind": "text", "text": "hi"}]));
    assert_eq!(result(older(&sidecar, "tasks/get", json!({"id": task["id"]}))).await, task);
    assert_eq!(state(&get(&sidecar, &task).await), "COMPLETED", "it is one task in both versions");
}

#[tokio::test]
async fn files_are_nested_and_data_is_always_an_object() {
    let (agent, sidecar) = start("").await;
    let mut params =
        say_0_3(json!([{"data": [1], "files": [{"name": "a", "url": "https://files.test/a"}]}]));
    let wrapped =
        json!({"kind": "data", "data": {"value": [1]}, "metadata": {"data_part_compat": true}});
    params["message"]["parts"].as_array_mut().unwrap().push(wrapped.clone());
    let task = result(older(&sidecar, "message/send", params)).await;
    let file = json!({"kind": "file", "file": {"uri": "https://files.test/a", "name": "a"}});
    assert_eq!(task["artifacts"][0]["parts"], json!([wrapped, file]));
    assert_eq!(agent.last().json()["data"], json!([1]));
}

#[tokio::test]
async fn a_stream_marks_its_last_event_as_final_also_at_a_pause() {
    let (agent, sidecar) = start("").await;
    let frames = json!(["wait", {"note": "n"}, {"chunk": "a"}, {"ask": "Who?"}]);
    let mut sender = older(&sidecar, "message/stream", say_0_3(frames)).open().await;
    let id = sender.next().await.unwrap()["result"]["id"].take();
    let mut subscriber = older(&sidecar, "tasks/resubscribe", json!({"id": id})).open().await;
    assert_eq!(subscriber.next().await.unwrap()["result"]["kind"], "task");
    agent.release(1);
    for events in [sender.rest().await, subscriber.rest().await] {
        let outline =
            events.iter().map(|event| json!([event["result"]["kind"], event["result"]["final"]]));
        let expected =
            json!([["status-update", false], ["artifact-update", null], ["status-update", true]]);
        assert_eq!(outline.collect::<Value>(), expected);
    }
}

#[tokio::test]
async fn a_delegated_task_keeps_its_made_up_id_and_has_the_answer_last_in_history() {
    let (_agent, sidecar) = start("").await;
    for id in [json!("made-up"), Value::Null] {
        let task =
            result(older(&sidecar, "tasks/send", delegate(id.clone(), json!([{"direct": "hi"}]))))
                .await;
        assert!(task["taskId"] == id || (id.is_null() && task["taskId"].is_string()));
        assert_eq!((state(&task), &last_word(&task)["role"]), ("completed", &json!("agent")));
        assert_eq!(last_word(&task)["parts"], json!([{"type": "text", "text": "hi"}]));
        assert_eq!(
            result(older(&sidecar, "tasks/get", json!({"taskId": task["taskId"]}))).await,
            task
        );
    }
}

#[tokio::test]
async fn a_delegated_task_is_continued_by_its_id_and_a_retry_is_not_an_answer() {
    let (agent, sidecar) = start("").await;
    let send =
        async |frames| result(older(&sidecar, "tasks/send", delegate(json!("t"), frames))).await;
    let asked = send(json!([{"ask": "Who?"}])).await;
    assert_eq!((state(&asked), &*text(last_word(&asked))), ("input-required", "Who?"));
    assert_eq!((send(json!([{"ask": "Who?"}])).await, agent.calls()), (asked, 1));
    let refused = send(json!([{"reject": "not you"}])).await;
    assert_eq!((state(&refused), &*text(last_word(&refused))), ("failed", "not you"));
    assert_eq!(refused["history"].as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn a_delegated_task_can_be_cancelled_while_its_caller_waits() {
    let (agent, sidecar) = start("").await;
    let waiting =
        tokio::spawn(result(older(&sidecar, "tasks/send", delegate(json!("t"), json!(["wait"])))));
    agent.called(1).await;
    crate::support::eventually("the task can be found", async || {
        let answer = older(&sidecar, "tasks/cancel", json!({"taskId": "t"})).send().await;
        state(&answer.json["result"]) == "canceled"
    })
    .await;
    assert_eq!(state(&waiting.await.unwrap()), "canceled");
}
