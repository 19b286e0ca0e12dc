//! Mixed tasks against an agent that resets, stalls, truncates, restarts and sends rubbish.
//!
//! `CHAOS_TASKS=1000000 cargo test --test reliability chaos -- --nocapture` is the long run.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::SeqCst};

use a2a_sidecar::http::{Client, Origin};
use http_body_util::BodyExt;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::support::{Agent, Launch, PATIENCE, Received, Reply, Sidecar, eventually};
use crate::{PLAIN_OR_STREAMED, descriptors, kibibytes};

const CALLERS: usize = 64;
const ROUNDS: usize = 10;

const SETTINGS: &str = "
agent: { idle_timeout: 1s }
limits: { retention: { size: 1MiB } }
store: tasks.db
";

struct Tally {
    calls: Vec<AtomicU8>,
    next: AtomicUsize,
    sound: AtomicUsize,
    completed: AtomicUsize,
}

fn right_answer(task: usize) -> String {
    format!("answer \"{task}\" é")
}

/// What the agent does with this task, and whether that is a sound reply.
fn script(task: usize) -> (Reply, bool) {
    let mut random = StdRng::seed_from_u64(task as u64);
    let answer = right_answer(task);
    let (body, (first, second)) = (json!({ "reply": answer }).to_string(), answer.split_at(4));
    let begun = Reply::sse().data(json!({ "delta": first }));
    let whole = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let faulty = match random.random_range(0..1000) {
        0..400 => return (Reply::new(200, "application/json", body), true),
        400..800 => return (begun.data(json!({ "delta": second })).data("[DONE]"), true),
        // What follows the reply must not become the answer to the connection's next task.
        800..820 => {
            return (
                Reply::raw(whole.clone() + &whole.replace("answer", "forged")).delayed(1),
                true,
            );
        }
        820..822 => begun.wait(),
        822..824 => begun.held(),
        824..850 => Reply::raw(""),
        850..880 => Reply::raw(&whole.as_bytes()[..random.random_range(0..whole.len())]),
        880..900 => Reply::raw((0..200).map(|_| random.random()).collect::<Vec<u8>>()),
        900..920 => Reply::new(
            200,
            "application/json",
            &body.as_bytes()[..random.random_range(0..body.len())],
        ),
        920..940 => Reply::new(500, "application/json", body),
        940..960 => begun.abort(),
        960..980 => begun.data(json!({ "error": "x" })).data("[DONE]"),
        _ => begun,
    };
    (faulty, false)
}

async fn start_agent(address: &str, tally: &Arc<Tally>) -> Agent {
    let tally = tally.clone();
    Agent::start_at(address, None, move |request: &Received| {
        let task: usize = request.message().parse().unwrap();
        tally.calls[task].fetch_add(1, SeqCst);
        script(task).0
    })
    .await
}

/// The text of a completed task, or nothing for a failed one.
async fn send(client: &Client, task: usize) -> Option<String> {
    let text = task.to_string();
    let message = json!({ "message": { "messageId": text, "role": "ROLE_USER", "parts": [{ "text": text }] } });
    let old = json!({ "message": { "messageId": text, "role": "user", "parts": [{ "kind": "text", "text": text }] } });
    let rpc = |method, params| json!({ "jsonrpc": "2.0", "id": task, "method": method, "params": params });
    let (path, version, body, root) = match task % 5 {
        0 => ("/a2a/tasks", "", json!({ "task_id": task, "input": text }), ""),
        1 => ("/", "1.0", rpc("SendMessage", message), "/result/task"),
        2 => ("/", "0.3", rpc("message/send", old), "/result"),
        3 => ("/message:send", "1.0", message, "/task"),
        _ => ("/", "1.0", rpc("SendStreamingMessage", message), ""),
    };
    let request = http::Request::post(path)
        .header("content-type", "application/json")
        .header("a2a-version", version);
    let reply = client.send(request.body(body.to_string().into()).unwrap()).await.unwrap();
    let reply =
        String::from_utf8(reply.into_body().collect().await.unwrap().to_bytes().into()).unwrap();
    if task % 5 == 4 {
        return read_stream(&reply);
    }
    let reply: Value = serde_json::from_str(&reply).unwrap();
    let (state, answer) = match reply.pointer(root).unwrap_or_else(|| panic!("{reply}")) {
        task_reply if root.is_empty() => {
            assert_eq!(task_reply["task_id"], task);
            (&task_reply["status"], &task_reply["result"]["message"])
        }
        found => (&found["status"]["state"], &found["artifacts"][0]["parts"][0]["text"]),
    };
    is_completed(state).then(|| answer.as_str().unwrap().to_owned())
}

fn read_stream(reply: &str) -> Option<String> {
    let events: Vec<Value> = reply
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data:")?).ok())
        .map(|mut event| event["result"].take())
        .collect();
    let (last, between) = events[1..].split_last().unwrap();
    assert!(events[0]["task"].is_object(), "{reply}");
    let mut answer = String::new();
    for update in between.iter().map(|event| &event["artifactUpdate"]) {
        if update["append"] != true {
            answer.clear();
        }
        answer.push_str(update["artifact"]["parts"][0]["text"].as_str().unwrap());
    }
    is_completed(&last["statusUpdate"]["status"]["state"]).then_some(answer)
}

fn is_completed(state: &Value) -> bool {
    let state = state.as_str().unwrap().trim_start_matches("TASK_STATE_").to_lowercase();
    assert!(state == "completed" || state == "failed", "{state}");
    state == "completed"
}

async fn call_until(client: Client, tally: Arc<Tally>, end: usize) {
    while let Ok(task) =
        tally.next.fetch_update(SeqCst, SeqCst, |next| (next < end).then_some(next + 1))
    {
        let answer = tokio::time::timeout(PATIENCE, send(&client, task))
            .await
            .expect("every task is answered");
        let is_sound = script(task).1;
        assert!(
            answer.is_none() || (is_sound && answer == Some(right_answer(task))),
            "task {task} got {answer:?}"
        );
        tally.sound.fetch_add(is_sound.into(), SeqCst);
        tally.completed.fetch_add(answer.is_some().into(), SeqCst);
    }
}

fn store_size(sidecar: &Sidecar) -> u64 {
    let size = |name| crate::support::size_of_files(&sidecar.launch.path(name));
    (size("tasks.db") + size("tasks.db-results")) / 1024
}

#[tokio::test]
async fn every_task_gets_its_own_answer_once_and_nothing_grows() {
    let total: usize = std::env::var("CHAOS_TASKS").map_or(6000, |count| count.parse().unwrap());
    let tally = Arc::new(Tally {
        calls: (0..total).map(|_| 0.into()).collect(),
        next: 0.into(),
        sound: 0.into(),
        completed: 0.into(),
    });
    // An address of its own, so that no other test takes the port during a restart.
    let mut agent = start_agent("127.0.0.77:0", &tally).await;
    let launch = Launch::new(&format!("{SETTINGS}{PLAIN_OR_STREAMED}"));
    let sidecar = launch.agent(&agent).env("RUST_LOG", "a2a_sidecar::cli=info").start().await;
    let at_rest = descriptors(&sidecar);
    let client =
        Client::new(Origin::of(&format!("http://{}", sidecar.address).parse().unwrap()).unwrap());

    let mut callers = tokio::task::JoinSet::new();
    (0..CALLERS)
        .for_each(|_| drop(callers.spawn(call_until(client.clone(), tally.clone(), total))));
    let mut samples = Vec::new();
    for round in 1..=ROUNDS {
        while tally.next.load(SeqCst) < total * round / ROUNDS {
            callers.try_join_next().transpose().unwrap();
            agent.take_requests();
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        samples.push((kibibytes(&sidecar, "VmRSS"), store_size(&sidecar)));
        println!(
            "{} tasks: (KiB resident, KiB stored) = {:?}, {} descriptors",
            tally.next.load(SeqCst),
            samples[round - 1],
            descriptors(&sidecar)
        );
        let address = agent.address;
        drop(agent);
        eventually("the agent's port is free", async || {
            std::net::TcpListener::bind(address).is_ok()
        })
        .await;
        agent = start_agent(&address.to_string(), &tally).await;
    }
    callers.join_all().await;

    let (sound, completed) = (tally.sound.load(SeqCst), tally.completed.load(SeqCst));
    println!("{completed} of {sound} sound tasks completed");
    assert_eq!(
        tally.calls.iter().position(|calls| calls.load(SeqCst) > 1),
        None,
        "a task reached the agent twice"
    );
    // Those that are in flight at a restart fail, and so do a few that meet a closing connection.
    assert!(completed + ROUNDS * CALLERS + total / 20 >= sound, "{completed} of {sound}");
    let ((memory_then, stored_then), (memory_now, stored_now)) =
        (samples[ROUNDS / 2 - 1], samples[ROUNDS - 1]);
    assert!(
        memory_now < memory_then + 16 * 1024 && stored_now < stored_then + 4 * 1024,
        "{samples:?}"
    );
    eventually("the descriptors are given back", async || descriptors(&sidecar) <= at_rest + 4)
        .await;
}
