//! The `store` setting, through the real binary.

use std::fs;
use std::time::Duration;

use serde_json::json;

use crate::support::{Agent, CHAT, Launch, Reply, Sidecar, eventually};

fn launch(agent: &Agent, settings: &str) -> Launch {
    Launch::new(&format!("{settings}{CHAT}")).agent(agent)
}

fn files(sidecar: &Sidecar) -> Vec<Vec<u8>> {
    let folder = fs::read_dir(sidecar.launch.path("state/a2a-sidecar")).unwrap();
    folder.map(|file| fs::read(file.unwrap().path()).unwrap()).collect()
}

fn holds(sidecar: &Sidecar, text: &str) -> bool {
    files(sidecar).iter().any(|file| memchr::memmem::find(file, text.as_bytes()).is_some())
}

#[tokio::test]
async fn the_default_is_a_file_for_the_name_and_port_and_is_logged() {
    let sidecar = launch(&Agent::echo().await, "name: ../My Agent").start().await;
    let name = format!("state/a2a-sidecar/---My-Agent-{}.db", sidecar.address.port());
    let line = &sidecar.logged("keeping tasks")[0];
    assert_eq!(line["store"], sidecar.launch.path(&name).to_str().unwrap());
    assert_eq!((&line["age"], &line["size"]), (&json!("7days"), &json!("512.0 MiB")));
    assert!(sidecar.launch.path(&name).is_file());
}

#[tokio::test]
async fn a_path_starts_from_the_config_file_or_from_home() {
    let launch = launch(&Agent::echo().await, "");
    fs::create_dir(launch.path("etc")).unwrap();
    let home = launch.path("home");
    let launch = (launch.file("etc/a.yaml", CHAT).args(&["run", "--config", "etc/a.yaml"]))
        .env("HOME", home.to_str().unwrap());
    for (setting, file) in [("data/a.db", "etc/data/a.db"), ("~/b.db", "home/b.db")] {
        launch.clone().env("A2A_SIDECAR_STORE", setting).start().await;
        assert!(launch.path(file).is_file(), "{setting}");
    }
    launch.clone().env("XDG_STATE_HOME", "").start().await;
    assert!(home.join(".local/state/a2a-sidecar").is_dir());
}

#[tokio::test]
async fn memory_makes_no_file() {
    let settings = "store: memory\nlimits: { retention: { age: 1h } }";
    let sidecar = launch(&Agent::echo().await, settings).start().await;
    let line = &sidecar.logged("keeping tasks")[0];
    assert_eq!((&line["age"], &line["size"]), (&json!("1h"), &json!("64.0 MiB")));
    assert!(!sidecar.launch.path("state").exists() && !sidecar.launch.path("memory").exists());
}

#[tokio::test]
async fn an_address_of_another_kind_is_a_mistake_and_is_not_quoted() {
    let agent = Agent::echo().await;
    for store in ["postgres://u:hunter2@db/x", "cache:6379", "redis", "", "redis://:hunter/2@db"] {
        let output = launch(&agent, &format!("store: '{store}'")).output(&["check"]).await;
        let said = output.stdout + &output.stderr;
        assert_ne!(output.code, Some(0), "{store}");
        assert!(said.contains("store: ") && said.contains("redis://"), "{said}");
        assert!(!said.contains("hunter"), "{said}");
    }
}

#[tokio::test]
async fn a_second_sidecar_is_refused_the_file() {
    let agent = Agent::echo().await;
    let launch = launch(&agent, "store: tasks.db");
    launch.start().await;
    let first = launch.start().await;
    let second = launch.output(&["run"]).await;
    assert_eq!(second.code, Some(1));
    assert!(second.stderr.contains("tasks.db as the task store: another process is using it"));
    assert_eq!(first.ask("hi").await.message(), "echo: hi");
}

#[tokio::test]
async fn a_delivered_platform_task_writes_nothing() {
    let agent = Agent::start(|request| Agent::echo_reply(request).delayed(100)).await;
    let sidecar = launch(&agent, "").start().await;
    sidecar.post(json!({ "task_id": "t-1", "input": "unrecorded" })).await.message();
    sidecar.ask("unrecorded").await.message();
    assert!(!holds(&sidecar, "unrecorded"));
}

#[tokio::test]
async fn a_result_that_nobody_took_outlives_a_crash_without_the_forwarded_headers() {
    let agent = Agent::replying(Reply::json(json!({ "reply": "the result" })).held()).await;
    let sidecar = launch(&agent, "agent: { forward_headers: [x-user-token] }").start().await;
    let task = json!({ "task_id": "t-1", "input": "hi" });
    let caller =
        tokio::spawn(sidecar.posting(task.clone()).header("x-user-token", "hunter2").send());
    agent.called(1).await;
    caller.abort();
    // Nothing outside shows that the sidecar has seen the hang-up.
    tokio::time::sleep(Duration::from_secs(1)).await;
    agent.release(1);
    eventually("the task has ended", async || sidecar.log().contains("completed")).await;
    assert_eq!(agent.last().header("x-user-token"), Some("hunter2"));
    assert!(holds(&sidecar, "the result") && !holds(&sidecar, "hunter2"));

    let sidecar = sidecar.crash_and_restart().await;
    assert_eq!(sidecar.post(task).await.message(), "the result");
    assert_eq!(agent.calls(), 1);
}
