//! What the inspector records and sends, through the API of its page.

use serde_json::{Value, json};

use crate::fixture::{Bench, SKILLS};
use crate::support::{Agent, CHAT, Launch, eventually};

fn of_kind<'a>(list: &'a Value, kind: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().filter(|item| item["kind"] == kind).collect()
}

fn text(excerpt: &Value) -> &str {
    excerpt["text"].as_str().unwrap()
}

async fn chat(bench: &Bench, form: Value) -> Value {
    let sent = bench.api("POST", "chat").json(form).send().await;
    assert_eq!(sent.status, 200, "{}", sent.text);
    bench.ended(&sent.json["id"]).await.json
}

#[tokio::test]
async fn a_task_is_recorded_from_its_arrival_to_its_reply() {
    let bench = Bench::start("").await;
    let answer = bench.sidecar.ask("hi").await;
    let call = bench.latest().await.json;
    assert_eq!(text(&call["request"]["body"]), r#"{"input":{"message":"hi"}}"#);
    assert_eq!(
        (&call["variables"][0][0], text(&call["variables"][0][1])),
        (&json!("text"), "\"hi\"")
    );
    let sent = of_kind(&call["traffic"], "sent")[0];
    assert_eq!(sent["url"], format!("{}/chat", bench.agent.url));
    assert_eq!(text(&sent["body"]), bench.agent.last().text());
    let frames = of_kind(&call["traffic"], "frame");
    assert_eq!(text(&frames[0]["body"]), r#"{"more":"echo: "}"#);
    assert_eq!([&frames[0]["rules"], &frames[1]["rules"]], [&json!([2]), &json!([2, 4])]);
    assert_eq!(call["steps"][0]["rules"][4], json!([["when", "body.end"], ["done", "true"]]));
    assert_eq!((text(&call["output"][0]["body"]), &call["hungUp"]), (&*answer.text, &json!(false)));
    assert_eq!(answer.header("content-length"), Some(&*answer.text.len().to_string()));
}

#[tokio::test]
async fn a_stream_is_shown_while_it_runs_and_after_its_caller_has_left() {
    let bench = Bench::start("").await;
    let parts = json!([{ "text": r#"[{"more": "so far"}, "wait", {"end": true}]"# }]);
    let message = json!({ "message": { "messageId": "m", "role": "ROLE_USER", "parts": parts } });
    let events = bench.sidecar.rpc("SendStreamingMessage", message).open().await;
    let look = || bench.api("GET", "calls/1").send();
    eventually("the start is shown", async || look().await.json["said"]["text"] == "so far").await;
    assert_eq!(bench.calls().await[0]["state"], "working");
    drop(events);
    eventually("the hang-up is shown", async || look().await.json["hungUp"] == true).await;
    bench.agent.release(1);
    assert_eq!(bench.latest().await.json["summary"]["state"], "completed");
}

#[tokio::test]
async fn a_request_that_cannot_be_made_still_shows_the_variables() {
    let launch = Launch::new(&CHAT.replace("/chat", "'/chat/{{ metadata.room }}'"));
    let bench = Bench::launch(launch, Agent::echo().await).await;
    bench.sidecar.ask("hi").await;
    let call = bench.latest().await.json;
    assert!(text(&call["said"]).contains("metadata.room") && call["traffic"] == json!([]));
    assert_eq!(text(&call["variables"][0][1]), "\"hi\"");
}

#[tokio::test]
async fn refused_requests_are_listed_and_probes_are_not() {
    let bench = Bench::start("").await;
    for path in ["/health", "/.well-known/agent-card.json", "/chat/sekuire/hello"] {
        bench.sidecar.get(path).await;
    }
    for (refused, reason) in [
        (bench.sidecar.call("POST", "/a2a/tasks").body("{oops"), "not valid JSON"),
        (bench.sidecar.call("POST", "/a2a/task").body("{}"), "no such route"),
        (bench.sidecar.rpc("Sing", json!({})), "method not found"),
        (bench.sidecar.posting(json!({})).header("origin", "http://other.example"), "forbidden"),
    ] {
        refused.send().await;
        let call = bench.latest().await.json;
        assert_eq!(call["summary"]["state"], "refused");
        assert!(text(&call["output"][0]["body"]).contains(reason), "{call}");
    }
    assert_eq!(bench.calls().await.len(), 4);
}

#[tokio::test]
async fn the_chat_holds_a_conversation_in_every_protocol() {
    let bench = Bench::start("auth: { tokens: { me: open-sesame } }").await;
    let status = bench.api("GET", "status").send().await.json;
    let protocols = status["protocols"].as_array().unwrap();
    assert_eq!(protocols.len(), 5 + usize::from(cfg!(feature = "grpc")));
    for protocol in protocols.iter().map(|pair| &pair[0]) {
        let asked =
            chat(&bench, json!({ "protocol": protocol, "text": r#"[{"ask": "Where?"}]"# })).await;
        assert_eq!((text(&asked["said"]), &asked["summary"]["protocol"]), ("Where?", protocol));
        let after = &asked["summary"]["id"];
        let answered =
            chat(&bench, json!({ "protocol": protocol, "text": "Oslo", "after": after })).await;
        assert_eq!(
            (text(&answered["said"]), &answered["taskId"]),
            ("echo: Oslo", &asked["taskId"])
        );
        assert!(text(&answered["request"]["body"]).contains("\"Oslo\""), "{answered}");
        assert!(
            answered["output"].to_string().contains("Oslo") && answered["hungUp"] == false,
            "{answered}"
        );

        let files = json!([{ "name": "a.txt", "media_type": "text/plain", "bytes": "aGk=" }]);
        let after = &answered["summary"]["id"];
        let form = json!({ "protocol": protocol, "skill": "parts", "data": "{\"n\": 1}", "files": files, "after": after });
        let next = chat(&bench, form).await;
        assert_eq!(
            bench.agent.last().json(),
            json!({ "data": { "n": 1 }, "files": files }),
            "{protocol}"
        );
        assert!(next["contextId"] == asked["contextId"] && next["taskId"] != asked["taskId"]);
    }
}

#[tokio::test]
async fn a_task_is_sent_again_with_settings_saved_a_moment_ago() {
    let guarded = format!("auth: {{ tokens: {{ me: open-sesame }} }}{CHAT}");
    let launch = Launch::new(&guarded.replace("body.reply", "body.answer"));
    let bench = Bench::launch(launch.clone(), Agent::echo().await).await;
    let task = bench.sidecar.posting(json!({ "task_id": "t-1", "input": "hi" }));
    task.bearer("open-sesame").send().await.failure(502, "invalid_agent_reply");

    let launch = launch.file("a2a-sidecar.yaml", guarded.replace("message:", "mesage:"));
    assert_eq!(bench.api("POST", "calls/1/again").send().await.status, 409);
    assert!(
        bench.api("GET", "status").send().await.json["mistakes"]
            .as_str()
            .unwrap()
            .contains("mesage")
    );

    launch.file("a2a-sidecar.yaml", &guarded);
    let again = bench.ended(&bench.api("POST", "calls/1/again").send().await.json["id"]).await.json;
    assert_eq!((text(&again["said"]), &again["caller"]), ("echo: hi", &json!("me")));
}

#[tokio::test]
async fn a_paused_task_that_is_sent_again_runs_afresh() {
    let bench = Bench::start("").await;
    bench.sidecar.post(json!({ "task_id": "t-1", "input": r#"[{"ask": "Where?"}]"# })).await;
    bench.ended(&bench.api("POST", "calls/1/again").send().await.json["id"]).await;
    assert_eq!(bench.agent.calls(), 2);

    bench.sidecar.post(json!({ "task_id": "t-1", "input": "Oslo" })).await.message();
    assert!(
        bench.latest().await.json["whyNotAgain"].as_str().unwrap().contains("answered a question")
    );
}

#[tokio::test]
async fn tasks_frames_and_bytes_are_bounded() {
    let bench = Bench::start("").await;
    let mut frames = vec![json!({ "more": "x" }); 2000];
    frames.push(json!({ "error": "the end" }));
    bench.sidecar.ask(&json!(frames).to_string()).await;
    let long = bench.latest().await.json;
    let kept = of_kind(&long["traffic"], "frame");
    let skipped = of_kind(&long["traffic"], "gap")[0]["count"].as_u64().unwrap();
    assert!(kept.len() <= 500 && kept.len() as u64 + skipped == 2001);
    assert_eq!(long["steps"][0]["hits"], json!([1, 0, 2000, 0, 0]));
    assert!(text(&kept.last().unwrap()["body"]).contains("the end"));

    bench.sidecar.ask(&"é".repeat(500_000)).await;
    let large = bench.latest().await;
    assert!(large.text.len() < 1 << 20 && large.json["request"]["body"]["cut"] == true);

    for _ in 0..60 {
        bench.sidecar.rpc("GetTask", json!({ "id": "t" })).send().await;
    }
    eventually("only the polls are thinned out", async || bench.calls().await.len() == 52).await;
    for _ in 0..210 {
        bench.sidecar.ask("hi").await;
    }
    assert_eq!(bench.calls().await.len(), 200);

    let heavy = format!("{{\"input\": \"hi\"}}{}", " ".repeat(7 << 20));
    for _ in 0..10 {
        bench.sidecar.call("POST", "/a2a/tasks").body(heavy.clone()).send().await;
    }
    assert_eq!(bench.calls().await.len(), 9);
}

#[tokio::test]
async fn the_demo_has_an_inspector_and_a_plain_run_has_none() {
    let demo = Launch::empty().args(&["demo", "--dev-port", "0"]).start().await;
    eventually("it is announced", async || {
        demo.stdout().contains("The inspector is at http://127.0.0.1:")
    })
    .await;

    let plain = Launch::new(SKILLS).agent(&Agent::echo().await).start().await;
    for path in ["/", "/api/calls", "/index.html"] {
        assert_eq!(plain.call("GET", path).header("x-inspector-key", "").send().await.status, 404);
    }
    assert_eq!(plain.stdout(), "");
    assert_eq!(plain.launch.output(&["run", "--dev-port", "0"]).await.code, Some(2));
}
