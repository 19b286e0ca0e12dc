use serde_json::{Value, json};

use crate::script::*;
use crate::support::{Agent, Reply, Sidecar, eventually};

#[tokio::test]
async fn a_send_waits_and_a_get_gives_the_same_task() {
    let (_agent, sidecar) = start("").await;
    let task = send(&sidecar, say(json!([100, {"answer": "héllo"}]))).await;
    assert_eq!((state(&task), &*answer(&task)), ("COMPLETED", "héllo"));
    assert!(task["status"]["timestamp"].as_str().unwrap().ends_with('Z'));
    assert_eq!(task["history"][0]["taskId"], task["id"]);
    assert_eq!(get(&sidecar, &task).await, task);
}

#[tokio::test]
async fn a_send_can_return_before_the_agent_does() {
    let (agent, sidecar) = start("").await;
    let task = send(&sidecar, at_once(say(json!([{"chunk": "a"}, "wait", "done"])))).await;
    assert_eq!(state(&task), "WORKING");
    eventually("a get shows the text so far", async || {
        text(&get(&sidecar, &task).await["artifacts"][0]) == "a"
    })
    .await;
    agent.release(1);
    assert_eq!(state(&ended(&sidecar, &task).await), "COMPLETED");
}

#[tokio::test]
async fn a_pause_is_continued_by_the_next_message() {
    let (_agent, sidecar) = start("").await;
    for (action, paused) in [("ask", "INPUT_REQUIRED"), ("sign_in", "AUTH_REQUIRED")] {
        let asked = send(&sidecar, say(json!([{action: "Who?"}]))).await;
        assert_eq!((state(&asked), &*status_text(&asked)), (paused, "Who?"));
        let done = send(&sidecar, say_in("taskId", &asked["id"], json!([{"answer": "ok"}]))).await;
        assert_eq!((&done["id"], &done["contextId"]), (&asked["id"], &asked["contextId"]));
        assert_eq!((state(&done), &*text(&done["history"][1])), ("COMPLETED", "Who?"));

        let newest = async |length: u32| {
            let params = json!({"id": done["id"], "history_length": length});
            result(sidecar.rpc("GetTask", params)).await.get("history").cloned()
        };
        assert_eq!(newest(0).await, None);
        assert_eq!(newest(1).await, Some(json!([done["history"][2]])));
    }
}

#[tokio::test]
async fn a_failure_and_a_rejection_carry_their_reason_and_code() {
    let (_agent, sidecar) = start("").await;
    for (action, ended, code) in
        [("fail", "FAILED", "agent_error"), ("reject", "REJECTED", "rejected")]
    {
        let task = send(&sidecar, say(json!([{action: "no paper"}]))).await;
        assert_eq!((state(&task), &*status_text(&task)), (ended, "no paper"));
        assert_eq!(task["status"]["message"]["metadata"], json!({"code": code}));
    }
}

#[tokio::test]
async fn the_agents_rate_limit_reaches_the_caller() {
    let agent =
        Agent::replying(Reply::json(json!({})).status(429).header("retry-after", "3")).await;
    let task = send(&Sidecar::start(&agent, SKILLS).await, say(json!([]))).await;
    let metadata = &task["status"]["message"]["metadata"];
    assert_eq!(*metadata, json!({"code": "rate_limit_exceeded", "retryAfter": 3}));
}

#[tokio::test]
async fn a_direct_answer_is_a_message_only_for_a_caller_that_waits() {
    let (_agent, sidecar) = start("").await;
    let params = say_in("contextId", &json!("c-1"), json!([{"direct": "hi"}]));
    let message = &result(sidecar.rpc("SendMessage", params.clone())).await["message"];
    assert_eq!((&*text(message), &message["role"]), ("hi", &json!("ROLE_AGENT")));
    assert_eq!((&message["contextId"], message.get("taskId")), (&json!("c-1"), None));

    let task = send(&sidecar, at_once(params)).await;
    assert_eq!(answer(&ended(&sidecar, &task).await), "hi");
}

#[tokio::test]
async fn cancel_closes_the_agents_connection_and_a_late_reply_changes_nothing() {
    let (agent, sidecar) = start("").await;
    let mut events =
        sidecar.rpc("SendStreamingMessage", say(json!(["wait", {"answer": "late"}]))).open().await;
    let task = events.next().await.unwrap()["result"]["task"].take();
    agent.called(1).await;
    let canceled = result(sidecar.rpc("CancelTask", json!({"id": task["id"]}))).await;
    assert_eq!(state(&canceled), "CANCELED");
    assert_eq!(state(last_status(&events.rest().await)), "CANCELED");
    eventually("the agent's connection is closed", async || agent.hang_ups() == 1).await;
    agent.release(1);
    assert_eq!(get(&sidecar, &task).await, canceled);
}

#[tokio::test]
async fn cancelling_a_paused_task_forwards_the_headers_of_that_call() {
    let agent = Agent::start(|_| Reply::json(json!({}))).await;
    let yaml = "agent: { forward_headers: [x-user] }
skills: { book: { request: { body: { q: '{{ text }}' } }, reply: { ask: When }, cancel: { path: /stop } } }";
    let sidecar = Sidecar::start(&agent, yaml).await;
    let task = send(&sidecar, say(json!([]))).await;
    assert_eq!(state(&task), "INPUT_REQUIRED");
    result(sidecar.rpc("CancelTask", json!({"id": task["id"]})).header("x-user", "u1")).await;
    agent.called(2).await;
    assert_eq!((&*agent.last().target, agent.last().header("x-user")), ("/stop", Some("u1")));
}

#[tokio::test]
async fn metadata_picks_the_skill_and_files_reach_it() {
    let (agent, sidecar) = start("").await;
    let parts = json!([{"raw": "-_8", "filename": "a.png", "mediaType": "image/png"}]);
    let message = json!({"messageId": "m", "role": "ROLE_USER", "parts": parts});
    let mut on_message = json!({"message": message});
    on_message["message"]["metadata"] = json!({"skill": "files"});
    for params in [on_message, json!({"message": message, "metadata": {"skill": "files"}})] {
        assert_eq!(answer(&send(&sidecar, params).await), "seen");
        let file = json!({"name": "a.png", "media_type": "image/png", "bytes": "+/8="});
        assert_eq!(agent.last().json()["files"], json!([file]));
    }
}

#[tokio::test]
async fn large_numbers_keep_their_digits_in_ids_and_data() {
    let agent =
        Agent::replying(Reply::new(200, "application/json", r#"{"data":{"n":9007199254740993}}"#))
            .await;
    let sidecar = Sidecar::start(&agent, SKILLS).await;
    let request = r#"{"jsonrpc":"2.0","id":123456789012345678901234567890,"method":"SendMessage","params":
        {"message":{"messageId":"m","role":1,"parts":[{"data":{"n":9007199254740993}}]}}}"#;
    let reply = sidecar.rpc("", Value::Null).body(request).send().await.text;
    assert!(agent.last().text().contains(r#"{"n":9007199254740993}"#));
    assert!(reply.contains(r#""id":123456789012345678901234567890,"#), "{reply}");
    assert_eq!(reply.matches(r#"{"data":{"n":9007199254740993}}"#).count(), 2, "{reply}");
}

#[tokio::test]
async fn a_stateless_agent_gets_each_earlier_turn_once() {
    let agent = Agent::echo().await;
    let skills = r#"
skills:
  chat:
    request: { body: { history: "{{ history }}", message: "{{ text }}" } }
    reply: { message: "{{ body.reply }}" }
"#;
    let sidecar = Sidecar::start(&agent, skills).await;
    let first = send(&sidecar, say(json!(1))).await;
    let second = send(&sidecar, say_in("contextId", &first["contextId"], json!(2))).await;
    assert_ne!(second["id"], first["id"]);
    let history =
        json!([{"role": "user", "content": "1"}, {"role": "assistant", "content": "echo: 1"}]);
    assert_eq!(agent.last().json(), json!({"history": history, "message": "2"}));
}

#[tokio::test]
async fn a_list_is_filtered_and_paged_newest_first() {
    let (_agent, sidecar) = start("").await;
    let mut sent = Vec::new();
    for action in ["answer", "ask", "answer", "answer", "ask"] {
        sent.insert(
            0,
            send(&sidecar, say_in("contextId", &json!("c"), json!([2, {action: "x"}]))).await,
        );
    }
    send(&sidecar, say_in("contextId", &json!("other"), json!([{"answer": "x"}]))).await;
    let list = async |mut params: Value| {
        params["contextId"] = json!("c");
        result(sidecar.rpc("ListTasks", params)).await
    };
    let ids = |tasks: &[Value]| tasks.iter().map(|task| task["id"].clone()).collect::<Vec<_>>();
    let listed = |page: &Value| ids(page["tasks"].as_array().unwrap());

    let mut token = json!("");
    for expected in sent.chunks(2) {
        let page = list(json!({"pageSize": 2, "pageToken": token})).await;
        assert_eq!((listed(&page), &page["totalSize"]), (ids(expected), &json!(5)));
        assert!(page["tasks"][0].get("artifacts").is_none());
        token = page["nextPageToken"].clone();
    }
    assert_eq!(token, "");

    let done = list(json!({"status": "TASK_STATE_COMPLETED", "includeArtifacts": true})).await;
    assert_eq!(done["tasks"], json!([sent[1], sent[2], sent[4]]));
    let recent = list(json!({"statusTimestampAfter": sent[1]["status"]["timestamp"]})).await;
    assert_eq!(listed(&recent), ids(&sent[..2]));
    assert_eq!(list(json!({"status": "TASK_STATE_SUBMITTED"})).await["tasks"], json!([]));
}

#[tokio::test]
async fn large_replies_that_nobody_reads_count_against_the_memory_limit() {
    let agent = Agent::replying(Reply::json(json!({"answer": "x".repeat(12 << 20)}))).await;
    let limits = "limits: { memory: 40MiB, client_timeout: 2m }";
    let sidecar = Sidecar::start(&agent, &format!("{limits}{SKILLS}")).await;
    let task = send(&sidecar, say(json!([]))).await;
    let getting = || sidecar.rpc("GetTask", json!({"id": task["id"]}));
    let mut unread = Vec::new();
    for _ in 0..4 {
        unread.push(getting().open().await);
    }
    assert_eq!((unread[0].status, unread[3].status), (200, 503));
    drop(unread);
    eventually("there is room again", async || getting().open().await.status == 200).await;
}
