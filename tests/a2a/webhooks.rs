use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::script::*;
use crate::support::{Agent, Reply, Sidecar, eventually};

const ALLOW: &str = "push: { allow: [127.0.0.1] }";

fn ok() -> Reply {
    Reply::json(json!({}))
}

fn calling(url: &str, mut params: Value) -> Value {
    params["configuration"]["taskPushNotificationConfig"] = json!({"url": url, "id": "w"});
    at_once(params)
}

fn states(webhook: &Agent) -> Vec<String> {
    webhook.requests().iter().map(|request| state(&request.json()["task"]).to_owned()).collect()
}

async fn gave_up(sidecar: &Sidecar, reason: &str) {
    eventually("the sidecar gives up", async || {
        sidecar
            .log()
            .lines()
            .any(|line| line.contains("gave up on a webhook") && line.contains(reason))
    })
    .await;
}

#[tokio::test]
async fn each_state_is_posted_with_the_callers_credentials() {
    let ((_agent, sidecar), webhook) = (start(ALLOW).await, Agent::replying(ok()).await);
    let mut params = calling(&format!("{}/hook?a=1", webhook.url), say(json!([{"ask": "Who?"}])));
    let config = &mut params["configuration"]["taskPushNotificationConfig"];
    config["token"] = json!("its-me");
    config["authentication"] = json!({"scheme": "Basic", "credentials": "c2VjcmV0"});
    let task = send(&sidecar, params).await;
    ended(&sidecar, &task).await;
    let done = send(&sidecar, say_in("taskId", &task["id"], json!([{"answer": "hi"}]))).await;

    webhook.called(4).await;
    assert_eq!(states(&webhook), ["WORKING", "INPUT_REQUIRED", "WORKING", "COMPLETED"]);
    let last = webhook.last();
    assert_eq!((&*last.target, last.json()), ("/hook?a=1", json!({"task": done})));
    assert_eq!(last.header("authorization"), Some("Basic c2VjcmV0"));
    assert_eq!(last.header("x-a2a-notification-token"), Some("its-me"));
    let shown = result(
        sidecar.rpc("GetTaskPushNotificationConfig", json!({"taskId": task["id"], "id": "w"})),
    )
    .await;
    assert_eq!(shown["authentication"], json!({"scheme": "Basic"}));
}

#[tokio::test]
async fn a_failed_delivery_is_repeated_before_the_next_state_goes() {
    let calls = AtomicUsize::new(0);
    let webhook = Agent::start(move |_| match calls.fetch_add(1, Ordering::SeqCst) {
        0 => ok().status(503),
        1 => Reply::raw(""),
        _ => ok(),
    })
    .await;
    let (_agent, sidecar) = start(ALLOW).await;
    send(&sidecar, calling(&webhook.url, say(json!([{"answer": "hi"}])))).await;
    webhook.called(4).await;
    assert_eq!(states(&webhook), ["WORKING", "WORKING", "WORKING", "COMPLETED"]);
}

#[tokio::test]
async fn a_stuck_webhook_holds_up_nobody_and_keeps_only_the_newest_states() {
    let (_agent, sidecar) = start(ALLOW).await;
    let (stuck, quick) = (Agent::replying(ok().held()).await, Agent::replying(ok()).await);
    let task = send(&sidecar, calling(&stuck.url, say(json!([{"ask": "x"}])))).await;
    ended(&sidecar, &task).await;
    for action in ["ask"; 10].into_iter().chain(["answer"]) {
        send(&sidecar, say_in("taskId", &task["id"], json!([{action: "x"}]))).await;
    }
    send(&sidecar, calling(&quick.url, say(json!([{"answer": "x"}])))).await;
    quick.called(2).await;

    stuck.release(100);
    eventually("the last state arrives", async || {
        states(&stuck).last().is_some_and(|state| state == "COMPLETED")
    })
    .await;
    assert!(stuck.calls() < 16, "{} of 24 states were sent", stuck.calls());
}

#[tokio::test]
async fn a_webhook_added_too_late_still_gets_the_result_in_its_own_version() {
    let ((_agent, sidecar), webhook) = (start(ALLOW).await, Agent::replying(ok()).await);
    let task = send(&sidecar, say(json!([{"answer": "hi"}]))).await;
    let params = json!({"taskId": task["id"], "pushNotificationConfig": {"url": webhook.url}});
    result(older(&sidecar, "tasks/pushNotificationConfig/set", params)).await;
    webhook.called(1).await;
    assert_eq!(
        webhook.last().json(),
        result(older(&sidecar, "tasks/get", json!({"id": task["id"]}))).await
    );
}

#[tokio::test]
async fn a_deleted_webhook_hears_no_more() {
    let (agent, sidecar) = start(ALLOW).await;
    let (deleted, kept) = (Agent::replying(ok().held()).await, Agent::replying(ok()).await);
    let task = send(&sidecar, calling(&deleted.url, say(json!(["wait", {"answer": "hi"}])))).await;
    let path = format!("/tasks/{}/pushNotificationConfigs", task["id"].as_str().unwrap());
    let rest = |method, path: &str| sidecar.call(method, path).header("a2a-version", "1.0");
    let added = rest("POST", &path).json(json!({"url": kept.url})).send().await.json;
    deleted.called(1).await;
    for _ in 0..2 {
        assert_eq!(rest("DELETE", &format!("{path}/w")).send().await.status, 200);
    }
    assert_eq!(rest("GET", &format!("{path}/w")).send().await.status, 404);
    assert_eq!(rest("GET", &path).send().await.json["configs"], json!([added]));

    eventually("the open request is dropped", async || deleted.hang_ups() == 1).await;
    agent.release(1);
    kept.called(1).await;
    assert_eq!(states(&deleted), ["WORKING"]);
}

#[tokio::test]
async fn a_private_or_unusable_address_is_refused_before_the_agent_is_called() {
    let ((agent, sidecar), webhook) = (start("").await, Agent::replying(ok()).await);
    let port = webhook.address.port();
    for (url, named) in [
        (webhook.url.clone(), "push.allow"),
        (format!("http://localhost:{port}"), "push.allow"),
        (format!("http://0x7f.1:{port}"), "push.allow"),
        (format!("http://[::ffff:127.0.0.1]:{port}"), "push.allow"),
        (format!("ftp://127.0.0.1:{port}"), "http or https"),
        (format!("http://a:b@127.0.0.1:{port}"), "password"),
    ] {
        let message =
            error(sidecar.rpc("SendMessage", calling(&url, say(json!([])))), -32602).await;
        assert!(message.contains(named), "{url}: {message}");
    }
    let mut params = calling(&webhook.url, say(json!([])));
    params["configuration"]["taskPushNotificationConfig"]["token"] = json!("a\r\nx-admin: 1");
    assert!(error(sidecar.rpc("SendMessage", params), -32602).await.contains("header"));
    assert_eq!((agent.calls(), webhook.connections()), (0, 0));
}

#[tokio::test]
async fn the_address_is_judged_again_when_a_notification_is_sent() {
    let ((_agent, sidecar), webhook) =
        (start("push: { allow: [localhost] }").await, Agent::replying(ok()).await);
    let url = format!("http://localhost:{}", webhook.address.port());
    let task = send(&sidecar, calling(&url, say(json!([{"ask": "x"}])))).await;
    webhook.called(2).await;

    sidecar.launch.clone().file("a2a-sidecar.yaml", SKILLS);
    let sidecar = sidecar.crash_and_restart().await;
    result(sidecar.rpc("CancelTask", json!({"id": task["id"]}))).await;
    gave_up(&sidecar, "push.allow").await;
    assert_eq!(webhook.connections(), 2);
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_the_log_holds_no_secret() {
    let ((_agent, sidecar), elsewhere) = (start(ALLOW).await, Agent::replying(ok()).await);
    let webhook = Agent::replying(ok().status(307).header("location", &elsewhere.url)).await;
    send(&sidecar, calling(&format!("{}/secret-path", webhook.url), say(json!(["wait"])))).await;
    gave_up(&sidecar, "307").await;
    assert_eq!((webhook.calls(), elsewhere.connections()), (1, 0));
    assert!(!sidecar.log().contains("secret-path"));
}

#[tokio::test]
async fn a_shutdown_delivers_the_last_state_first() {
    let ((agent, mut sidecar), webhook) =
        (start(ALLOW).await, Agent::replying(ok().delayed(200)).await);
    send(&sidecar, calling(&webhook.url, say(json!(["wait", {"answer": "hi"}])))).await;
    sidecar.signal(Signal::TERM);
    agent.release(1);
    assert!(sidecar.exited().await.success());
    assert_eq!(states(&webhook), ["WORKING", "COMPLETED"]);
}

#[tokio::test]
async fn a_shutdown_does_not_leave_the_result_behind_a_long_pause() {
    let results = AtomicUsize::new(0);
    let webhook = Agent::start(move |request| match state(&request.json()["task"]) {
        "COMPLETED" if results.fetch_add(1, Ordering::SeqCst) > 0 => ok(),
        _ => ok().status(503),
    })
    .await;
    let (_agent, mut sidecar) = start(ALLOW).await;
    send(&sidecar, calling(&webhook.url, say(json!([{"answer": "hi"}])))).await;
    webhook.called(4).await;
    sidecar.signal(Signal::TERM);
    assert!(sidecar.exited().await.success());
    assert_eq!(states(&webhook).last_chunk().unwrap(), &["WORKING", "COMPLETED", "COMPLETED"]);
}

#[tokio::test]
async fn a_task_cut_off_by_a_crash_is_posted_as_failed() {
    let ((_agent, sidecar), webhook) = (start(ALLOW).await, Agent::replying(ok()).await);
    send(&sidecar, calling(&webhook.url, say(json!(["wait"])))).await;
    webhook.called(1).await;
    let _restarted = sidecar.crash_and_restart().await;
    webhook.called(2).await;
    assert_eq!(states(&webhook), ["WORKING", "FAILED"]);
}
