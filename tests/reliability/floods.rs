//! With limits that suit 256 MiB, floods stay within it and ordinary tasks still complete.

use std::io::Write;
use std::time::Duration;

use bytes::Bytes;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::support::{Agent, Call, Reply, Sidecar, eventually};
use crate::{PLAIN_OR_STREAMED, descriptors, kibibytes};

const CAP_KIB: usize = 256 * 1024;
const BODY: usize = 4 << 20;

/// The limits that docs/limits.md suggests for this cap.
const LIMITS: &str = "limits: { body: 4MiB, memory: 48MiB, tasks: 500, connections: 1000 }";

fn bomb() -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(&[b' '; 1 << 20]).unwrap();
    encoder.finish().unwrap().repeat(200)
}

async fn start() -> (Agent, Sidecar) {
    let bomb = bomb();
    let agent = Agent::start(move |request| match request.body.len() {
        1000.. => Reply::json(json!({ "reply": "ok" })).delayed(500),
        _ => match &*request.message() {
            "bomb" => {
                Reply::new(200, "application/json", bomb.clone()).header("content-encoding", "gzip")
            }
            "endless line" => Reply::sse().chunk("data: ").chunk(vec![b'x'; 2 * BODY]).wait(),
            "long stream" => Reply::sse()
                .wait()
                .chunk(format!("data: {}\n\n", json!({ "delta": "x".repeat(1000) })).repeat(3000))
                .data("[DONE]"),
            _ => Agent::echo_reply(request),
        },
    })
    .await;
    let sidecar = Sidecar::start(&agent, &format!("{LIMITS}{PLAIN_OR_STREAMED}")).await;
    (agent, sidecar)
}

/// Sends `call` many times at once, with ordinary tasks in between, and gives the statuses.
async fn flood(sidecar: &Sidecar, call: Call, count: usize) -> Vec<u16> {
    let mut flood: JoinSet<_> = (0..count).map(|_| call.clone().try_send()).collect();
    let mut statuses = Vec::new();
    while let Some(answer) = flood.join_next().await {
        // A refusal can overtake the upload, which the client then sees as a broken connection.
        statuses.push(answer.unwrap().map_or(503, |answer| answer.status));
        assert_eq!(sidecar.ask("hi").await.message(), "echo: hi");
    }
    assert!(
        kibibytes(sidecar, "VmHWM") < CAP_KIB,
        "{} KiB at the peak",
        kibibytes(sidecar, "VmHWM")
    );
    statuses
}

#[tokio::test]
async fn a_flood_of_the_largest_bodies_is_refused_in_part() {
    let (_agent, sidecar) = start().await;
    let statuses =
        flood(&sidecar, sidecar.posting(json!({ "input": "x".repeat(BODY - 100) })), 100).await;
    assert!(
        statuses.contains(&200)
            && statuses.contains(&503)
            && statuses.iter().all(|status| [200, 503].contains(status)),
        "{statuses:?}"
    );
}

#[tokio::test]
async fn bombs_and_deep_or_dense_json_are_refused() {
    let (agent, sidecar) = start().await;
    let call = sidecar.call("POST", "/a2a/tasks");
    let dense = format!("{{\"input\": {{\"a\": [{}0]}}}}", "0,".repeat(BODY / 2 - 100));
    for (call, count, refusal) in [
        (call.clone().header("content-encoding", "gzip").body(bomb()), 40, 413),
        (call.clone().body(Bytes::from(vec![b'['; BODY])), 40, 400),
        (call.body(dense), 6, 400),
        (sidecar.posting(json!({ "input": "bomb" })), 40, 502),
        (sidecar.posting(json!({ "input": "endless line" })), 20, 502),
    ] {
        let statuses = flood(&sidecar, call, count).await;
        assert!(statuses.iter().all(|&status| status == refusal || status == 503), "{statuses:?}");
        agent.take_requests();
    }
}

async fn hold_connections(sidecar: &Sidecar, count: usize) -> Vec<TcpStream> {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: limit, maximum: limit },
    )
    .unwrap();
    let head = "POST /a2a/tasks HTTP/1.1\r\nhost: localhost\r\n";
    let openings = [
        String::new(),
        format!("{head}x-filler: {}", "x".repeat(60_000)),
        format!("{head}content-length: 100\r\n\r\n{{"),
    ];
    let mut held = Vec::new();
    for number in 0..count {
        let mut stream = TcpStream::connect(sidecar.address).await.unwrap();
        let _ = stream.write_all(openings[number % 3].as_bytes()).await;
        held.push(stream);
        if number % 100 == 0 {
            assert_eq!(sidecar.ask("hi").await.message(), "echo: hi");
        }
    }
    held
}

#[tokio::test]
async fn idle_and_dripping_connections_give_way_to_tasks_but_streams_do_not() {
    let (agent, sidecar) = start().await;
    let message = json!({ "message": { "messageId": "m", "role": "ROLE_USER", "parts": [{ "text": "long stream" }] } });
    let mut stream = sidecar.rpc("SendStreamingMessage", message).open().await;
    let _held = hold_connections(&sidecar, 3000).await;
    assert!(descriptors(&sidecar) < 1200 && kibibytes(&sidecar, "VmHWM") < CAP_KIB);
    agent.release(1);
    assert_eq!(
        stream.rest().await.last().unwrap()["result"]["statusUpdate"]["status"]["state"],
        "TASK_STATE_COMPLETED"
    );
}

#[tokio::test]
async fn running_out_of_descriptors_does_not_end_the_process() {
    let (_agent, mut sidecar) = start().await;
    let (pid, few) = (rustix::process::Pid::from_raw(sidecar.pid() as i32), Some(64));
    rustix::process::prlimit(
        pid,
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: few, maximum: few },
    )
    .unwrap();
    let _held = hold_connections(&sidecar, 500).await;
    assert!(sidecar.is_running() && sidecar.log().contains("cannot accept"));
}

#[tokio::test]
async fn subscribers_that_never_read_cost_little_and_hold_up_nobody() {
    let (agent, sidecar) = start().await;
    let message = json!({ "message": { "messageId": "m", "role": "ROLE_USER", "parts": [{ "text": "long stream" }] } });
    let mut stream = sidecar.rpc("SendStreamingMessage", message).open().await;
    let id = stream.next().await.unwrap()["result"]["task"]["id"].clone();
    let mut sleepers = Vec::new();
    for _ in 0..150 {
        // HTTP/2 has a window, where the kernel would take megabytes off the sidecar's hands.
        sleepers.push(sidecar.rpc("SubscribeToTask", json!({ "id": id })).http2().open().await);
    }
    agent.release(1);
    let length = |events: Vec<serde_json::Value>| {
        events
            .iter()
            .filter_map(|event| {
                event["result"]["artifactUpdate"]["artifact"]["parts"][0]["text"].as_str()
            })
            .map(str::len)
            .sum::<usize>()
    };
    assert_eq!(length(stream.rest().await), 3_000_000);
    eventually("an ordinary task completes", async || sidecar.ask("hi").await.status == 200).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert!(
        kibibytes(&sidecar, "VmHWM") < CAP_KIB,
        "{} KiB at the peak",
        kibibytes(&sidecar, "VmHWM")
    );
    assert_eq!(length(sleepers[0].rest().await), 3_000_000, "one that wakes up misses nothing");
}
