//! The handshake and signed requests. tests/interop checks them against a JavaScript client.

use futures_util::future::join_all;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::credentials::{AGENT_SEED, Signer, TASK, WHO, assert_refused, now, reload, task};
use crate::support::{Agent, PATIENCE, Sidecar};

/// RFC 8032, section 7.1, gives it for `AGENT_SEED`.
const AGENT_KEY: &str = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a";
const MINUTE: i64 = 60_000;

fn yaml(client: &Signer, more: &str) -> String {
    format!("{WHO}auth: {{ {} }}\n{more}", Signer::setting(&[("router", client)]))
}

async fn connected(more: &str) -> (Agent, Sidecar, Signer) {
    let (agent, mut client) = (Agent::echo().await, Signer::new());
    let sidecar = Sidecar::start(&agent, &yaml(&client, more)).await;
    client.connect(|path| sidecar.call("POST", path)).await;
    (agent, sidecar, client)
}

#[tokio::test]
async fn both_dialects_get_the_agents_signature_on_their_nonce() {
    let long_key = format!("'0x{}{AGENT_KEY}'", AGENT_SEED.to_uppercase());
    let yaml = yaml(&Signer::new(), "").replace(AGENT_SEED, &long_key);
    let sidecar = Sidecar::start(&Agent::echo().await, &yaml).await;
    let key = aws_lc_rs::signature::UnparsedPublicKey::new(
        &aws_lc_rs::signature::ED25519,
        hex::decode(AGENT_KEY).unwrap(),
    );
    for (path, nonce, [asked, id, signature, public]) in [
        (
            "/sekuire/hello",
            "ab".repeat(32),
            ["clientNonce", "agentId", "signatureC", "agentPublicKey"],
        ),
        (
            "/sekuire/handshake",
            format!("0x{}", "AB".repeat(32)),
            ["client_nonce", "agent_id", "signature_c", "agent_public_key"],
        ),
    ] {
        let reply = sidecar.call("POST", path).json(json!({ asked: nonce })).send().await.json;
        assert_eq!(
            json!([reply[id], reply[public], reply["credentials"]]),
            json!(["the-agent", AGENT_KEY, []])
        );
        key.verify(nonce.as_bytes(), &hex::decode(reply[signature].as_str().unwrap()).unwrap())
            .unwrap();
    }
    assert_eq!(
        sidecar.get("/sekuire/hello").await.json,
        json!({ "agent_id": "the-agent", "protocol_version": "1.0", "capabilities": ["chat"], "status": "ready" })
    );
}

#[tokio::test]
async fn the_key_signs_nothing_but_a_nonce() {
    let (_agent, sidecar, _) = connected("").await;
    for body in [
        json!({ "clientNonce": format!("POST\n/a2a/tasks\n{}\n{}", now(), blake3::hash(b"")) }),
        json!({ "clientNonce": "ab".repeat(31) }),
        json!({ "clientNonce": "é".repeat(32) }),
        json!({ "clientNonce": "ab".repeat(32), "padding": "x".repeat(5000) }),
        json!({ "clientNonce": 5 }),
        json!([]),
    ] {
        let answer = sidecar.call("POST", "/sekuire/hello").json(body).send().await;
        assert!(answer.status == 400 && answer.json["error"].is_string(), "{}", answer.text);
    }
}

#[tokio::test]
async fn only_a_listed_key_gets_a_session_and_each_proof_works_once() {
    let (_agent, sidecar, client) = connected("").await;
    let post = |path: &str| sidecar.call("POST", path);
    let (good, self_made) = (client.proof(post).await, Signer::new().proof(post).await);
    let mut borrowed_key = self_made.clone();
    borrowed_key["clientPublicKey"] = client.public_key().into();
    let mut other_nonce = good.clone();
    other_nonce["clientNonce"] = self_made["clientNonce"].clone();
    for proof in [self_made, borrowed_key, other_nonce] {
        let answer = post("/sekuire/auth").json(proof).send().await;
        assert_eq!(
            (answer.status, answer.json),
            (400, json!({ "error": "valid credentials are required" }))
        );
    }
    let first = post("/sekuire/auth")
        .header("x-client-nonce", good["clientNonce"].as_str().unwrap())
        .json(json!({ "client_public_key": good["clientPublicKey"], "signature_a": good["signatureA"] }));
    let reply = first.send().await.json;
    assert_eq!(json!([reply["success"], reply["expires_in_seconds"]]), json!([true, 3600]));
    assert_eq!(reply["session_token"].as_str().unwrap().len(), 64);
    assert_eq!(post("/sekuire/auth").json(good).send().await.status, 400);
}

#[tokio::test]
async fn a_timestamp_may_be_a_date_and_a_few_minutes_off() {
    let (_agent, sidecar, client) = connected("").await;
    let time = now();
    let date = jiff::Timestamp::from_millisecond(time).unwrap().to_string();
    for call in [
        client.task_at(&sidecar, time).header("x-sekuire-timestamp", &date),
        client.task_at(&sidecar, time - 3 * MINUTE),
        client.task_at(&sidecar, time + 4 * MINUTE),
    ] {
        assert_eq!(call.send().await.message(), "echo: sekuire:router");
    }
    for time in [time - 6 * MINUTE, time + 8 * MINUTE, i64::MIN, i64::MAX] {
        assert_refused(&sidecar, &client.task_at(&sidecar, time).send().await, "5 minutes");
    }
}

#[tokio::test]
async fn a_request_runs_once_however_it_is_replayed() {
    let (agent, sidecar, mut client) = connected("").await;
    let time = now();
    let call = client.task_at(&sidecar, time);
    let answers = join_all((0..20).map(|_| call.clone().send())).await;
    assert_eq!(answers.iter().filter(|answer| answer.status == 200).count(), 1);

    let sidecar = sidecar.crash_and_restart().await;
    client.connect(|path| sidecar.call("POST", path)).await;
    let signature =
        client.sign(&format!("POST\n/a2a/tasks\n{time}\n{}", blake3::hash(TASK.as_bytes())));
    for replay in [
        call.clone(),
        call.clone().header("x-sekuire-session", &client.session),
        call.clone().header("x-sekuire-signature", &format!("0x{}", signature.to_uppercase())),
        call.clone().header("x-sekuire-timestamp", &format!("{time}.5")),
        call.body(r#" { "input": "h\u0069" } "#),
    ] {
        assert_refused(&sidecar, &replay.send().await, "is a replay");
    }
    assert_eq!(agent.calls(), 1);
}

#[tokio::test]
async fn a_session_outlasts_a_restart_but_not_its_clients_removal() {
    let (_agent, sidecar, client) = connected("").await;
    let sidecar = sidecar.crash_and_restart().await;
    client.task(&sidecar).send().await.result();
    reload(&sidecar, &yaml(&Signer::new(), "")).await;
    assert_refused(&sidecar, &client.task(&sidecar).send().await, "no longer listed");
}

#[tokio::test]
async fn a_store_without_the_marks_serves_no_replay() {
    let (agent, sidecar, mut client) = connected("store: memory").await;
    // The tests' own clock can run ahead.
    let call = client.task_at(&sidecar, jiff::Timestamp::now().as_millisecond());
    call.clone().send().await.result();
    let sidecar = sidecar.crash_and_restart().await;
    assert_refused(&sidecar, &call.clone().send().await, "another store");
    client.connect(|path| sidecar.call("POST", path)).await;
    let in_new_session = call.header("x-sekuire-session", &client.session);
    assert_refused(&sidecar, &in_new_session.send().await, "older than the memory store");
    assert_eq!(agent.calls(), 1);
}

#[tokio::test]
async fn the_task_runs_on_what_was_signed() {
    let (agent, sidecar, client) = connected("").await;
    let sent = task(&sidecar).body(r#"{"input": "hi", "task_id": 9007199254740993}"#);
    let signed = br#"{"input":"hi","task_id":9007199254740992}"#;
    let answer = client.signed(sent, ["POST", "/a2a/tasks"], now(), signed).send().await;
    assert_eq!((answer.json["task_id"].as_u64(), agent.calls()), (Some(9007199254740992), 1));
}

#[tokio::test]
async fn a_client_may_sign_the_path_that_it_sees_before_a_proxy() {
    let (_agent, sidecar, client) = connected("public_url: https://agents.test/chat/").await;
    for (path, status) in [("/chat/a2a/tasks", 200), ("/a2a/tasks", 200), ("/other/a2a/tasks", 401)]
    {
        let call = client.signed(task(&sidecar), ["POST", path], now(), TASK.as_bytes());
        assert_eq!(call.send().await.status, status, "{path}");
    }
}

/// Sends a signed task's head, and none of its body.
async fn send_head(sidecar: &Sidecar, client: &Signer, session: &str, time: i64) -> TcpStream {
    let signed = format!("POST\n/a2a/tasks\n{time}\n{}", blake3::hash(TASK.as_bytes()));
    let head = format!(
        "POST /a2a/tasks HTTP/1.1\r\nhost: a\r\ncontent-length: {}\r\nx-sekuire-session: {session}\r\nx-sekuire-timestamp: {time}\r\nx-sekuire-signature: {}\r\n\r\n",
        TASK.len(),
        client.sign(&signed)
    );
    let mut stream = TcpStream::connect(sidecar.address).await.unwrap();
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

async fn status(mut stream: TcpStream) -> String {
    let mut line = [0; 12];
    tokio::time::timeout(PATIENCE, stream.read_exact(&mut line)).await.unwrap().unwrap();
    String::from_utf8_lossy(&line[9..]).into_owned()
}

#[tokio::test]
async fn a_bad_session_or_time_is_refused_before_the_body_is_sent() {
    let (_agent, sidecar, client) = connected("limits: { client_timeout: 1h }").await;
    for (session, time) in [(&"00".repeat(32), now()), (&client.session, now() - 6 * MINUTE)] {
        assert_eq!(status(send_head(&sidecar, &client, session, time).await).await, "401");
    }
}

#[tokio::test]
async fn a_body_cannot_be_held_back_until_its_mark_is_gone() {
    let (_agent, sidecar, client) = connected("").await;
    let mut in_time = send_head(&sidecar, &client, &client.session, now()).await;
    let mut late = send_head(&sidecar, &client, &client.session, now() - 5 * MINUTE + 1000).await;
    tokio::time::sleep(std::time::Duration::from_millis(1200)).await;
    for stream in [&mut in_time, &mut late] {
        stream.write_all(TASK.as_bytes()).await.unwrap();
    }
    assert_eq!([status(in_time).await, status(late).await], ["200", "401"]);
}

#[tokio::test]
async fn stalled_handshakes_do_not_crowd_out_a_caller() {
    let (_agent, sidecar, client) =
        connected("limits: { connections: 8, client_timeout: 1h }").await;
    let mut stalled = Vec::new();
    for _ in 0..8 {
        let mut stream = TcpStream::connect(sidecar.address).await.unwrap();
        let head = "POST /sekuire/hello HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 9\r\n\r\n";
        stream.write_all(head.as_bytes()).await.unwrap();
        stream.read_u8().await.unwrap();
        stalled.push(stream);
    }
    client.task(&sidecar).send().await.result();
}
