//! Bad input is refused in the contract's shape, and ordinary input just works.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::replies::gzip;
use crate::support::{Agent, CHAT, PATIENCE, Sidecar};

async fn exchange(sidecar: &Sidecar, sent: &str) -> String {
    let (mut stream, mut reply) =
        (TcpStream::connect(sidecar.address).await.unwrap(), String::new());
    stream.write_all(sent.as_bytes()).await.unwrap();
    tokio::time::timeout(PATIENCE, stream.read_to_string(&mut reply))
        .await
        .expect("the sidecar closes the connection")
        .unwrap();
    reply
}

#[tokio::test]
async fn input_as_people_send_it_works() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    let (call, body) = (sidecar.call("POST", "/a2a/tasks"), "{\r\n  \"input\": \"café\"\r\n}\r\n");
    let utf16: Vec<u8> =
        format!("\u{feff}{body}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for call in [
        call.clone().body(body),
        call.clone().header("content-type", "application/x-www-form-urlencoded").body(body),
        call.clone().body(format!("\u{feff}{body}")),
        call.clone().body(utf16),
        call.clone()
            .header("content-type", "text/plain; charset=\"windows-1252\"")
            .body(&b"{\"input\": \"caf\xe9\"}"[..]),
        call.header("content-encoding", "gzip").body(gzip(body.as_bytes())),
        sidecar.call("POST", "/a2a/tasks/?x=1").body(body),
    ] {
        assert_eq!(call.send().await.message(), "echo: café");
    }
}

#[tokio::test]
async fn broken_json_is_refused_with_its_place() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    let deep = format!("{{\"input\": {}", "[".repeat(100_000));
    for (body, said) in [
        (&b"{\n  \"input\": 'hi'}"[..], "line 2 column 12"),
        (b"", "line 1"),
        (b"{} x", "trailing"),
        (b"{\"input\": \"\xe9\"}", "not UTF-8 at byte 11"),
        (deep.as_bytes(), "100 levels"),
    ] {
        let answer = sidecar.call("POST", "/a2a/tasks").body(body.to_vec()).send().await;
        assert!(answer.failure(400, "invalid_request").contains(said), "{}", answer.text);
    }
    sidecar.get("/a2a/tasks").await.failure(405, "invalid_request");
    sidecar.ask("still here").await.result();
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, &format!("{CHAT}limits: {{ body: 64KiB }}")).await;
    let task = json!({ "input": "x".repeat(4 << 20) });
    sidecar.post(task.clone()).await.failure(413, "payload_too_large");
    let compressed = sidecar.call("POST", "/a2a/tasks").body(gzip(task.to_string().as_bytes()));
    compressed
        .clone()
        .header("content-encoding", "gzip")
        .send()
        .await
        .failure(413, "payload_too_large");
    compressed.header("content-encoding", "zstd").send().await.failure(415, "unsupported_content");
    let unsent = exchange(
        &sidecar,
        "POST /a2a/tasks HTTP/1.1\r\nhost: localhost\r\ncontent-length: 999999999999\r\n\r\n",
    )
    .await;
    assert!(unsent.starts_with("HTTP/1.1 413"), "{unsent}");
    assert_eq!(agent.calls(), 0);
}

#[tokio::test]
async fn a_stalled_client_is_sent_away() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, &format!("{CHAT}limits: {{ client_timeout: 1s }}")).await;
    let (silent, half_a_head, half_a_body) = tokio::join!(
        exchange(&sidecar, ""),
        exchange(&sidecar, "POST /a2a/tasks HTTP/1.1\r\nhost: loc"),
        exchange(
            &sidecar,
            "POST /a2a/tasks HTTP/1.1\r\nhost: localhost\r\ncontent-length: 99\r\n\r\n{"
        ),
    );
    assert_eq!((silent.as_str(), half_a_head.as_str()), ("", ""));
    assert!(
        half_a_body
            .contains(r#""code":"invalid_request","message":"the request's body stalled for 1s""#),
        "{half_a_body}"
    );
}

#[tokio::test]
async fn tasks_past_the_limits_are_refused_until_there_is_room() {
    for (limits, size, named) in
        [("tasks: 2", 10, "limits.tasks"), ("memory: 1MiB", 350_000, "limits.memory")]
    {
        let agent =
            Agent::replying(crate::support::Reply::json(json!({ "reply": "ok" })).held()).await;
        let sidecar = Sidecar::start(&agent, &format!("{CHAT}limits: {{ {limits} }}")).await;
        let call = sidecar.posting(json!({ "input": "x".repeat(size) }));
        let running = [tokio::spawn(call.clone().send()), tokio::spawn(call.clone().send())];
        agent.called(2).await;
        let refused = call.clone().send().await;
        assert!(
            refused.failure(503, "overloaded").contains(named)
                && refused.header("retry-after").is_some()
        );
        agent.release(3);
        for task in running {
            task.await.unwrap().result();
        }
        call.send().await.result();
    }
}

#[tokio::test]
async fn too_many_parts_are_refused() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    let parts = |count| vec![json!({ "text": "a" }); count];
    sidecar.post(json!({ "input": parts(10_000) })).await.result();
    sidecar.post(json!({ "input": parts(10_001) })).await.failure(413, "payload_too_large");
    let message = json!({ "messageId": "m", "role": "ROLE_USER", "parts": parts(10_001) });
    let refused = sidecar.rpc("SendMessage", json!({ "message": message })).send().await;
    assert!(refused.text.contains("at most 10000 parts"), "{}", refused.text);
    assert_eq!(agent.calls(), 1);
}

#[tokio::test]
async fn a_file_is_refused_by_a_skill_that_reads_only_other_keys_of_input() {
    let agent = Agent::echo().await;
    let task =
        json!({ "input": { "lang": "fr", "message": ["hi", { "url": "http://files.test/a" }] } });
    let reading =
        |what: &str| CHAT.replace("body: {", &format!("body: {{ more: '{{{{ {what} }}}}',"));
    let sidecar = Sidecar::start(&agent, &reading("input.lang")).await;
    sidecar.post(task.clone()).await.failure(415, "unsupported_content");
    for what in ["input", "input.message"] {
        Sidecar::start(&agent, &reading(what)).await.post(task.clone()).await.result();
        assert!(agent.last().text().contains("files.test"));
    }
}
