//! The steps by which Kubernetes and systemd stop a sidecar, with processes.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use http_body_util::Empty;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::fixture::{Admin, STREAMING, launch, message, talker};
use crate::support::{Agent, CHAT, Output, Sidecar, eventually};

pub fn drain(sidecar: &Sidecar, delay: &'static str) -> JoinHandle<Output> {
    let launch = sidecar.launch.clone();
    tokio::spawn(async move { launch.output(&["drain", "--delay", delay]).await })
}

async fn start_in_background(sidecar: &Sidecar) -> Value {
    let mut params = message("hi");
    params["configuration"] = json!({ "returnImmediately": true });
    json!({ "id": sidecar.rpc("SendMessage", params).send().await.json["result"]["task"]["id"] })
}

async fn state(sidecar: &Sidecar, task: &Value) -> Value {
    sidecar.rpc("GetTask", task.clone()).send().await.json["result"]["status"]["state"].take()
}

#[tokio::test]
async fn sigterm_fails_readiness_at_once_finishes_every_kind_of_task_and_exits_with_0() {
    let agent = talker().await;
    let mut sidecar = launch(&agent, STREAMING).start().await;
    let admin = Admin::of(&sidecar);
    let blocking = tokio::spawn(sidecar.posting(json!({ "input": "hi" })).send());
    let mut stream = sidecar.rpc("SendStreamingMessage", message("hi")).open().await;
    agent.called(2).await;
    let background = start_in_background(&sidecar).await;
    agent.called(3).await;

    sidecar.signal(Signal::TERM);
    assert_eq!(admin.turns_unready().await, "not ready: draining, with 3 running\n");
    assert_eq!(admin.get("/livez").await.status, 200);
    agent.release(2);
    assert_eq!(blocking.await.unwrap().message(), "ab");
    let last = stream.rest().await.pop().unwrap();
    assert_eq!(last["result"]["statusUpdate"]["status"]["state"], "TASK_STATE_COMPLETED");

    // No connection is left, and only the background task holds the process.
    admin.reaches("tasks_running", 1.0).await;
    agent.release(1);
    assert!(sidecar.exited().await.success());
    let next = sidecar.crash_and_restart().await;
    assert_eq!(state(&next, &background).await, "TASK_STATE_COMPLETED");
    assert_eq!((agent.calls(), agent.hang_ups()), (3, 0));
}

#[tokio::test]
async fn the_two_hooks_of_a_pod_keep_the_agent_until_the_last_task_has_ended() {
    let agent = talker().await;
    let mut sidecar = launch(&agent, STREAMING).start().await;
    let admin = Admin::of(&sidecar);
    let running = tokio::spawn(sidecar.posting(json!({ "task_id": "t", "input": "hi" })).send());
    let background = start_in_background(&sidecar).await;
    agent.called(2).await;

    let agents_hook = tokio::spawn(admin.get("/drained"));
    let sidecars_hook = drain(&sidecar, "0s");
    admin.turns_unready().await;
    eventually("new tasks are refused", async || !sidecar.logged("taking no new tasks").is_empty())
        .await;
    let refused = sidecar.ask("late").await;
    assert!(refused.failure(503, "overloaded").contains("shutting down"));
    assert_eq!(refused.header("retry-after"), Some("1"));
    assert_eq!(state(&sidecar, &background).await, "TASK_STATE_WORKING");
    assert!(!agents_hook.is_finished() && !sidecars_hook.is_finished());

    agent.release(2);
    assert_eq!(running.await.unwrap().message(), "ab");
    assert_eq!(agents_hook.await.unwrap().text, "drained\n");
    assert_eq!(sidecars_hook.await.unwrap().code, Some(0));
    assert_eq!(agent.calls(), 2);
    drop(agent);
    assert_eq!(state(&sidecar, &background).await, "TASK_STATE_COMPLETED");
    sidecar.signal(Signal::TERM);
    assert!(sidecar.exited().await.success());
}

#[tokio::test]
async fn requests_that_arrive_while_endpoints_update_are_served_and_told_to_move() {
    let agent = Agent::echo().await;
    let mut sidecar = launch(&agent, CHAT).start().await;
    let admin = Admin::of(&sidecar);
    assert_eq!(sidecar.ask("early").await.header("connection"), None);
    let stream = TokioIo::new(tokio::net::TcpStream::connect(sidecar.address).await.unwrap());
    let (mut http2, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await.unwrap();
    let connection = tokio::spawn(connection);

    let (sidecars_hook, agents_hook) = (drain(&sidecar, "1h"), tokio::spawn(admin.get("/drained")));
    admin.turns_unready().await;

    let late = sidecar.ask("late").await;
    assert_eq!((late.message(), late.header("connection")), ("echo: late", Some("close")));
    let health = http::Request::get(format!("http://{}/health", sidecar.address));
    let health = http2.send_request(health.body(Empty::<bytes::Bytes>::new()).unwrap()).await;
    assert_eq!(health.unwrap().status(), 200);
    tokio::time::timeout(Duration::from_secs(20), connection).await.unwrap().unwrap().unwrap();
    assert!(!agents_hook.is_finished());

    sidecar.signal(Signal::TERM);
    assert_eq!(agents_hook.await.unwrap().status, 200);
    assert_eq!(sidecars_hook.await.unwrap().code, Some(0));
    assert!(sidecar.exited().await.success());
}

#[tokio::test]
async fn the_agents_hook_gives_up_when_only_the_agent_is_restarted() {
    let agent = Agent::echo().await;
    let sidecar = launch(&agent, CHAT).start().await;
    let admin = Admin::of(&sidecar);
    assert_eq!(admin.get("/drained").await.status, 409);
    assert_eq!(admin.get("/readyz").await.status, 200);
    assert_eq!(sidecar.ask("hi").await.message(), "echo: hi");
}

#[tokio::test]
async fn the_socket_is_private_survives_a_crash_and_is_never_taken_from_a_live_sidecar() {
    let agent = Agent::echo().await;
    let launch = launch(&agent, CHAT).env("A2A_SIDECAR_STORE", "memory");
    let sidecar = launch.start().await.crash_and_restart().await;
    let mode = launch.path("drain.sock").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    let second = launch.output(&["run"]).await;
    assert!(second.stderr.contains("choose another admin.socket"), "{}", second.stderr);
    assert_eq!(Admin::of(&sidecar).get("/readyz").await.status, 200);
    assert_eq!(drain(&sidecar, "0s").await.unwrap().code, Some(0));
}

#[tokio::test]
async fn a_file_at_the_path_of_the_socket_is_left_alone() {
    let launch = launch(&Agent::echo().await, CHAT).file("drain.sock", "precious");
    assert_eq!(launch.output(&["run"]).await.code, Some(1));
    assert_eq!(std::fs::read(launch.path("drain.sock")).unwrap(), b"precious");
}

#[tokio::test]
async fn drain_fails_when_no_sidecar_is_there() {
    let output = launch(&Agent::echo().await, CHAT).output(&["drain"]).await;
    assert_eq!(output.code, Some(1));
    assert!(output.stderr.contains("admin.socket is drain.sock"), "{}", output.stderr);
}
