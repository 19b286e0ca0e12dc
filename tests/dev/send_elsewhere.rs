//! `send --url`, against servers that are not the sidecar.

use serde_json::{Value, json};

use crate::support::{Agent, Authority, Launch, Output, Received, Reply};

/// Has only the older card, at the older path.
async fn server(card: Value, answer: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Agent {
    Agent::start(move |request| match (&*request.method, &*request.target) {
        ("GET", "/.well-known/agent.json") => Reply::json(card.clone()),
        ("GET", "/.well-known/agent-card.json") => Reply::json(json!({})).status(404),
        _ => answer(request),
    })
    .await
}

fn result(result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "result": result })
}

fn task(state: &str, parts: Value) -> Value {
    let artifacts = json!([{ "artifactId": "a", "parts": parts }]);
    json!({ "kind": "task", "id": "t/1", "contextId": "c", "status": { "state": state }, "artifacts": artifacts })
}

async fn send(server: &Agent, flags: &[&str]) -> Output {
    Launch::empty().output(&[&["send", "hi", "--url", &server.url], flags].concat()).await
}

#[tokio::test]
async fn a_server_of_0_3_that_neither_streams_nor_waits_is_polled() {
    let server = server(json!({ "url": "/rpc" }), |request| {
        Reply::json(result(match request.json()["method"].as_str() {
            Some("message/send") => task("submitted", json!([])),
            _ => task("completed", json!([{ "kind": "text", "text": "done" }])),
        }))
    })
    .await;
    assert_eq!(send(&server, &[]).await.stdout, "done\n");
    let [.., sent, polled] = &server.requests()[..] else { panic!("too few requests") };
    assert_eq!((&*sent.target, sent.header("a2a-version")), ("/rpc", None));
    assert_eq!(
        sent.json()["params"]["message"]["parts"],
        json!([{ "kind": "text", "text": "hi" }])
    );
    assert_eq!(
        (&polled.json()["method"], &polled.json()["params"]["id"]),
        (&json!("tasks/get"), &json!("t/1"))
    );
}

#[tokio::test]
async fn a_broken_stream_is_followed_up_and_not_sent_again() {
    let interface = json!({ "url": "/v1", "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0", "tenant": "acme" });
    let card = json!({ "supportedInterfaces": [interface], "capabilities": { "streaming": true } });
    let server = server(card, |request| match &*request.target {
        "/v1/acme/message:stream" => {
            let started = json!({ "task": task("TASK_STATE_WORKING", json!([{ "text": "one" }])) });
            Reply::sse().data(started).abort()
        }
        "/v1/acme/tasks/t%2F1" => {
            Reply::json(task("TASK_STATE_COMPLETED", json!([{ "text": "one two" }])))
        }
        _ => Reply::json(json!({})).status(404),
    })
    .await;
    let output = send(&server, &["--stream"]).await;
    assert_eq!((output.code, &*output.stdout), (Some(0), "one two\n"), "{}", output.stderr);
    assert_eq!(server.requests().iter().filter(|request| request.method == "POST").count(), 1);
}

#[tokio::test]
async fn an_answer_may_be_a_message_or_a_status() {
    let message = json!({ "kind": "message", "role": "agent", "messageId": "m", "parts": [{ "kind": "text", "text": "yes" }] });
    let in_status = json!({ "id": "t", "status": { "state": "completed", "message": message } });
    let in_history = json!({ "id": "t", "status": { "state": "completed" }, "history": [message] });
    for answer in [message.clone(), in_status, in_history] {
        let server =
            server(json!({ "url": "/" }), move |_| Reply::json(result(answer.clone()))).await;
        let output = send(&server, &[]).await;
        assert_eq!((output.code, &*output.stdout), (Some(0), "yes\n"));
    }
}

#[tokio::test]
async fn a_saved_file_stays_inside_its_folder() {
    let file = json!([{ "kind": "file", "file": { "name": "../.profile", "bytes": "aGk=" } }]);
    let server = server(json!({ "url": "/" }), move |_| {
        Reply::json(result(task("completed", file.clone())))
    })
    .await;
    let launch = Launch::empty();
    launch.output(&["send", "hi", "--url", &server.url, "--save", "out"]).await;
    assert_eq!(std::fs::read(launch.path("out/profile")).unwrap(), b"hi");
    assert!(!launch.path(".profile").exists());
}

#[tokio::test]
async fn credentials_do_not_follow_a_card_to_another_server() {
    let other =
        Agent::replying(Reply::json(result(task("completed", json!([{ "text": "ok" }]))))).await;
    let server = server(json!({ "url": other.url }), Agent::echo_reply).await;
    let refused = send(&server, &["--token", "open-sesame"]).await;
    assert!(refused.code == Some(4) && refused.stderr.contains(&other.url), "{}", refused.stderr);
    assert_eq!(other.calls(), 0);
    assert_eq!(send(&server, &[]).await.stdout, "ok\n");
}

#[tokio::test]
async fn a_caller_with_a_certificate_does_not_follow_a_card_out_of_tls() {
    let (authority, plain) = (Authority::new(), Agent::echo().await);
    let card = Reply::json(json!({ "url": plain.url }));
    let tls = Some(authority.server(true));
    let server = Agent::start_at("127.0.0.1:0", tls, move |_| card.clone()).await;
    let (cert, key) = authority.issue(&["cart.example"]);
    let launch = Launch::empty().file("ca", authority.pem()).file("cert", cert).file("key", key);
    let flags = ["--ca", "ca", "--cert", "cert", "--key", "key"];
    let refused =
        launch.output(&[&["send", "hi", "--url", &server.url], &flags[..]].concat()).await;
    assert!(refused.stderr.contains("sends callers on to"), "{}", refused.stderr);
    assert_eq!(plain.calls(), 0);
}

#[tokio::test]
async fn a_server_that_speaks_no_a2a_is_named_as_such() {
    let plain = Agent::replying(Reply::new(404, "text/html", "<h1>Not found</h1>")).await;
    assert!(send(&plain, &[]).await.stderr.contains("has no agent card"));
    let odd = server(json!({ "url": "/" }), Agent::echo_reply).await;
    let output = send(&odd, &[]).await;
    assert!(
        output.code == Some(4) && output.stderr.contains("not an A2A task"),
        "{}",
        output.stderr
    );
}
