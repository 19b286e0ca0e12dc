//! What the file keeps through `kill -9` and a full disk.
//!
//! `KILL_ROUNDS=100 cargo test --test store crash` runs more than the usual few rounds.

use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Agent, Launch, Reply, Sidecar, eventually};

const CONFIG: &str = r#"
store: tasks.db
skills:
  chat:
    request: { body: { message: "{{ text }}", history: "{{ history }}" } }
    reply:
      - { when: body.question, ask: "{{ body.question }}" }
      - message: "{{ body.reply }}"
"#;

async fn agent() -> Agent {
    Agent::start(|request| match &*request.message() {
        "ask" => Reply::json(json!({ "question": "which?" })),
        "hang" => Reply::json(json!({})).held(),
        "recall" => Reply::json(json!({ "reply": request.json()["history"][0]["content"] })),
        _ => Agent::echo_reply(request),
    })
    .await
}

/// Empty if the sidecar is gone before it has answered.
async fn send(sidecar: &Sidecar, text: &str, mut message: Value) -> Option<Value> {
    (message["messageId"], message["role"]) = ("m".into(), "ROLE_USER".into());
    message["parts"] = json!([{ "text": text }]);
    let configuration = json!({ "returnImmediately": text == "hang" });
    let params = json!({ "message": message, "configuration": configuration });
    Some(sidecar.rpc("SendMessage", params).try_send().await.ok()?.json)
}

async fn start(sidecar: &Sidecar, text: &str, message: Value) -> Option<Value> {
    let reply = send(sidecar, text, message).await?;
    assert!(reply["result"]["task"].is_object(), "{reply}");
    Some(reply["result"]["task"].clone())
}

async fn get(sidecar: &Sidecar, task: &Value) -> Value {
    sidecar.rpc("GetTask", json!({ "id": task["id"] })).send().await.json["result"].take()
}

fn answer(task: &Value) -> &Value {
    &task["artifacts"][0]["parts"][0]["text"]
}

/// Makes tasks of one kind until the sidecar is gone, and notes the last that it hears of each.
async fn keep_calling(sidecar: &Sidecar, kind: usize, told: &Mutex<Vec<Value>>) -> Option<()> {
    let large = "x".repeat(150_000);
    let text = ["short", "ask", "hang", "hang", &large].get(kind).copied().unwrap_or("short");
    loop {
        let mut task = start(sidecar, text, json!({})).await?;
        if kind == 3 {
            let cancel = sidecar.rpc("CancelTask", json!({ "id": task["id"] }));
            task = cancel.try_send().await.ok()?.json["result"].take();
        }
        told.lock().unwrap().push(task);
    }
}

async fn assert_kept(sidecar: &Sidecar, told: &Value) {
    let stored = get(sidecar, told).await;
    if told["status"]["state"] != "TASK_STATE_WORKING" {
        let [told, stored] = [told, &stored].map(Value::to_string);
        return assert!(stored == told, "{told:.900} became {stored:.900}");
    }
    assert_eq!(stored["status"]["state"], "TASK_STATE_FAILED");
    assert!(stored["status"]["message"].to_string().contains("the sidecar stopped"), "{stored}");
}

#[tokio::test]
async fn every_state_that_a_caller_was_told_outlives_a_kill_under_load() {
    let rounds = std::env::var("KILL_ROUNDS").map_or(4, |rounds| rounds.parse().unwrap());
    let agent = agent().await;
    let mut sidecar = Sidecar::start(&agent, CONFIG).await;
    let mut checked = 0;
    for _ in 0..rounds {
        let told = Mutex::new(Vec::new());
        let kill = async {
            let has_each_kind = || {
                let told = told.lock().unwrap();
                ["COMPLETED", "INPUT_REQUIRED", "WORKING", "CANCELED"].iter().all(|state| {
                    told.iter().any(|task: &Value| {
                        task["status"]["state"] == format!("TASK_STATE_{state}")
                    })
                })
            };
            eventually("each kind of task was made", async || has_each_kind()).await;
            tokio::time::sleep(Duration::from_millis(rand::random_range(0..400))).await;
            sidecar.signal(Signal::KILL);
        };
        tokio::join!(join_all((0..12).map(|kind| keep_calling(&sidecar, kind, &told))), kill);
        let launch = sidecar.launch.clone();
        drop(sidecar);
        sidecar = launch.start().await;

        let told = told.into_inner().unwrap();
        for task in &told {
            assert_kept(&sidecar, task).await;
        }
        let last = |state| told.iter().rfind(|task| task["status"]["state"] == state).unwrap();
        let (paused, finished) = (last("TASK_STATE_INPUT_REQUIRED"), last("TASK_STATE_COMPLETED"));
        let resumed = start(&sidecar, "this", json!({ "taskId": paused["id"] })).await.unwrap();
        assert_eq!(answer(&resumed), "echo: this");
        let context = json!({ "contextId": finished["contextId"] });
        let recalled = start(&sidecar, "recall", context).await.unwrap();
        assert!(*answer(&recalled) == finished["history"][0]["parts"][0]["text"]);
        checked += told.len();
        agent.take_requests();
    }

    assert_intact(sidecar);
    println!("{checked} tasks checked in {rounds} rounds");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_that_cannot_grow_refuses_tasks_and_recovers() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let agent = agent().await;
    let sidecar = Launch::new(CONFIG).agent(&agent).start().await;
    let limit_files_to = |current| {
        let pid = Pid::from_raw(sidecar.pid() as i32);
        prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    };
    let before = start(&sidecar, "before", json!({})).await.unwrap();

    limit_files_to(Some(1 << 20));
    let refused = send(&sidecar, &"x".repeat(2 << 20), json!({})).await.unwrap().to_string();
    assert!(refused.contains("the task store has no room left"), "{refused:.500}");
    assert!(sidecar.log().contains("the task store is full"));
    assert_kept(&sidecar, &before).await;
    assert_eq!(sidecar.ask("plain").await.message(), "echo: plain");

    limit_files_to(None);
    let after = start(&sidecar, &"x".repeat(2 << 20), json!({})).await.unwrap();
    assert_eq!(after["status"]["state"], "TASK_STATE_COMPLETED");
    assert_kept(&sidecar, &after).await;
    assert_intact(sidecar);
}

fn assert_intact(sidecar: Sidecar) {
    let launch = sidecar.launch.clone();
    drop(sidecar);
    let file = rusqlite::Connection::open(launch.path("tasks.db")).unwrap();
    let verdict: String = file.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
    assert_eq!(verdict, "ok");
}
