use serde_json::json;

use crate::script::*;

#[tokio::test]
async fn another_callers_task_looks_missing_everywhere() {
    let (agent, sidecar) = start(&format!("{}\npush: {{ allow: [127.0.0.1] }}", tokens())).await;
    let task =
        result(sidecar.rpc("SendMessage", say(json!([{"ask": "x"}]))).bearer(ALICE)).await["task"]
            .take();
    let (id, webhook) =
        (json!({"id": task["id"]}), json!({"taskId": task["id"], "id": "w", "url": agent.url}));
    for (method, params) in [
        ("GetTask", id.clone()),
        ("CancelTask", id.clone()),
        ("SubscribeToTask", id.clone()),
        ("SendMessage", say_in("taskId", &task["id"], json!([]))),
        ("CreateTaskPushNotificationConfig", webhook.clone()),
        ("GetTaskPushNotificationConfig", webhook.clone()),
        ("ListTaskPushNotificationConfigs", webhook.clone()),
        ("DeleteTaskPushNotificationConfig", webhook),
    ] {
        assert_eq!(error(sidecar.rpc(method, params).bearer(BOB), -32001).await, "task not found");
    }
    for params in [json!({}), json!({"contextId": task["contextId"]})] {
        let list =
            async |token| result(sidecar.rpc("ListTasks", params.clone()).bearer(token)).await;
        assert_eq!(
            (&list(ALICE).await["totalSize"], &list(BOB).await["tasks"]),
            (&json!(1), &json!([]))
        );
    }
    assert_eq!(result(sidecar.rpc("GetTask", id).bearer(ALICE)).await, task);
}

#[tokio::test]
async fn one_context_id_is_a_separate_conversation_for_each_caller() {
    let (agent, sidecar) = start(&tokens()).await;
    let conversation = async |token| {
        let params = say_in("contextId", &json!("shared"), json!([{"answer": "x"}]));
        result(sidecar.rpc("SendMessage", params).bearer(token)).await;
        agent.last().json()["conversation"].take()
    };
    let first = conversation(ALICE).await;
    assert_ne!(conversation(BOB).await, first);
    assert_eq!(conversation(ALICE).await, first);
}

#[tokio::test]
async fn a_made_up_id_is_only_its_makers() {
    let (_agent, sidecar) = start(&tokens()).await;
    let params = json!({"taskId": "t", "message": r#"[{"answer": "x"}]"#});
    result(older(&sidecar, "tasks/send", params).bearer(ALICE)).await;
    error(older(&sidecar, "tasks/get", json!({"taskId": "t"})).bearer(BOB), -32001).await;
}

#[tokio::test]
async fn a_caller_with_no_identity_lists_only_a_context_that_it_names() {
    let (_agent, sidecar) = start("").await;
    let task = send(&sidecar, say(json!([{"answer": "x"}]))).await;
    let count = async |params| result(sidecar.rpc("ListTasks", params)).await["totalSize"].take();
    assert_eq!(count(json!({})).await, 0);
    assert_eq!(count(json!({"contextId": task["contextId"]})).await, 1);
}
