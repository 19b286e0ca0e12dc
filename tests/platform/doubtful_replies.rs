//! Whatever is wrong with a reply, the task fails and says why.

use serde_json::json;

use crate::support::{Agent, CHAT, Launch, Reply, Sidecar, eventually};

const STREAM: &str = r#"
skills:
  chat:
    request: { body: { message: "{{ text }}" } }
    reply:
      - append: "{{ body.delta }}"
      - { when: "raw == '[DONE]'", done: true }
"#;

#[tokio::test]
async fn a_200_without_a_good_answer_fails() {
    let agent =
        Agent::start(|request| Reply::new(200, "application/json", request.message().trim())).await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    for (body, code) in [
        (r#"{"error": {"message": "PRIVATE"}}"#, "agent_error"),
        (r#"{"error": "PRIVATE", "reply": "PRIVATE"}"#, "agent_error"),
        (r#"{"success": false}"#, "agent_error"),
        (r#"{"success": false, "reply": "PRIVATE"}"#, "agent_error"),
        (r#"{"status": "error", "reply": "PRIVATE"}"#, "agent_error"),
        (r#"{"answer": "PRIVATE"}"#, "invalid_agent_reply"),
        (r#"{"reply": null}"#, "invalid_agent_reply"),
        (r#"{"reply": ""}"#, "invalid_agent_reply"),
        (r#"{"reply": {}}"#, "invalid_agent_reply"),
        (r#"{"reply": "PRIVATE"#, "invalid_agent_reply"),
        ("PRIVATE", "invalid_agent_reply"),
        (" ", "invalid_agent_reply"),
    ] {
        assert!(!sidecar.ask(body).await.failure(502, code).contains("PRIVATE"), "{body}");
    }
    assert!(!sidecar.log().contains("PRIVATE"));
    assert_eq!(
        sidecar
            .ask(r#"{"error": null, "success": true, "status": "ok", "reply": "fine"}"#)
            .await
            .message(),
        "fine"
    );
}

#[tokio::test]
async fn a_wrong_shape_names_the_keys_that_were_there() {
    let agent =
        Agent::replying(Reply::json(json!({ "choices": [{ "text": "PRIVATE", "index": 0 }] })))
            .await;
    let sidecar =
        Sidecar::start(&agent, &CHAT.replace("body.reply", "body.choices[0].message.content"))
            .await;
    let expected = "`body.choices[0].message.content` is missing, null or empty; the keys there are: text, index";
    assert_eq!(sidecar.ask("hi").await.failure(502, "invalid_agent_reply"), expected);
}

#[tokio::test]
async fn a_rule_that_looks_at_the_error_field_is_left_to_judge_it() {
    let agent = Agent::replying(Reply::json(json!({ "error": "none", "reply": "fine" }))).await;
    let yaml = CHAT.replace(
        "reply: { message",
        "reply:\n      - { when: \"body.error != 'none'\", fail: true }\n      - { message",
    );
    assert_eq!(Sidecar::start(&agent, &yaml).await.ask("hi").await.message(), "fine");
}

#[tokio::test]
async fn an_error_page_fails_after_one_call_and_shows_nothing_of_the_agent() {
    let agent = Agent::replying(Reply::new(500, "text/html", "<h1>Traceback</h1>")).await;
    let sidecar = Sidecar::start(&agent, &CHAT.replace("body.reply", "raw")).await;
    assert_eq!(
        sidecar.ask("hi").await.failure(502, "agent_error"),
        "the agent answered with HTTP 500"
    );
    assert_eq!(agent.calls(), 1);
}

#[tokio::test]
async fn a_bad_status_never_completes_even_if_a_rule_says_so() {
    let agent = Agent::replying(Reply::json(json!({ "reply": "x" })).status(404)).await;
    let sidecar = Sidecar::start(
        &agent,
        &CHAT.replace("{ message: \"{{ body", "{ when: status == 404, message: \"{{ body"),
    )
    .await;
    sidecar.ask("hi").await.failure(502, "agent_error");
}

#[tokio::test]
async fn a_hang_ends_at_the_deadline_and_closes_the_connection() {
    let agent = Agent::replying(Reply::json(json!({})).held()).await;
    let sidecar = Sidecar::start(&agent, &format!("{CHAT}agent: {{ timeout: 2s }}")).await;
    let shortened = sidecar.post(json!({ "input": "hi", "timeout_ms": 1000 })).await;
    assert_eq!(shortened.failure(504, "timeout"), "the agent did not finish within 1s");
    let not_lengthened = sidecar.post(json!({ "input": "hi", "timeout_ms": 1e18 })).await;
    assert_eq!(not_lengthened.failure(504, "timeout"), "the agent did not finish within 2s");
    assert!(not_lengthened.json["execution_time_ms"].as_u64().unwrap() >= 2000);
    eventually("both connections are closed", async || agent.hang_ups() == 2).await;
    assert_eq!(agent.calls(), 2);
}

#[tokio::test]
async fn a_key_that_the_agent_repeats_is_in_neither_the_reply_nor_the_log() {
    let agent = Agent::start(|request| {
        let shown = format!(
            "{} and {} at {}",
            request.header("authorization").unwrap(),
            request.header("x-api-key").unwrap(),
            request.target
        );
        Reply::json(json!({ "error": format!("bad key {shown}") })).status(401)
    })
    .await;
    let yaml = r#"
agent:
  headers: { Authorization: "Bearer {{ env.KEY }}", X-Api-Key: written-SECRET-out }
skills:
  chat:
    request: { query: { key: "{{ file('key.txt') }}" }, body: { message: "{{ text }}" } }
    reply: [{ when: body.error, fail: "{{ body.error }}" }, { message: "{{ body.reply }}" }]
"#;
    let launch =
        Launch::new(yaml).agent(&agent).env("KEY", "sk-SECRET-123").env("RUST_LOG", "debug");
    let sidecar = launch.file("key.txt", "file/SECRET+456\r\n").start().await;
    assert_eq!(
        sidecar.ask("hi").await.failure(502, "agent_error"),
        "bad key [hidden] and [hidden] at /?key=[hidden]"
    );
    assert_eq!(agent.last().target, "/?key=file%2FSECRET%2B456");
    assert!(sidecar.log().contains("bad key") && !sidecar.log().contains("SECRET"));
}

#[tokio::test]
async fn a_429_keeps_its_code_and_its_retry_after() {
    let agent = Agent::replying(
        Reply::json(json!({ "error": "slow down" })).status(429).header("retry-after", "3"),
    )
    .await;
    let with_rule = CHAT.replace(
        "reply: { message",
        "reply:\n      - { when: body.error, fail: '{{ body.error }}' }\n      - { message",
    );
    for yaml in [CHAT, &with_rule] {
        let answer = Sidecar::start(&agent, yaml).await.ask("hi").await;
        answer.failure(429, "rate_limit_exceeded");
        assert_eq!(answer.header("retry-after"), Some("3"));
    }
}

#[tokio::test]
async fn a_stream_that_goes_wrong_fails() {
    let agent = Agent::start(|request| {
        let start = Reply::sse().data(json!({ "delta": "a" }));
        match &*request.message() {
            "no end marker" => start,
            "broken" => start.abort(),
            "error frame" => start.data(json!({ "error": "x" })).data("[DONE]"),
            "error event" => start.chunk("event: error\ndata: x\n\n").data("[DONE]"),
            "damaged frame" => start.data("{\"delta\": \"b").data("[DONE]"),
            "object for text" => start.data(json!({ "delta": { "text": "b" } })).data("[DONE]"),
            "nothing said" => Reply::sse().data("[DONE]"),
            _ => Reply::raw("this is not HTTP\r\n\r\n"),
        }
    })
    .await;
    let sidecar = Sidecar::start(&agent, STREAM).await;
    for how in ["broken", "error frame", "error event"] {
        sidecar.ask(how).await.failure(502, "agent_error");
    }
    for how in ["no end marker", "damaged frame", "object for text", "nothing said", "rubbish"] {
        sidecar.ask(how).await.failure(502, "invalid_agent_reply");
    }
    assert_eq!(agent.calls(), 8);
}

#[tokio::test]
async fn a_reply_past_the_limits_fails() {
    let agent = Agent::start(|request| match &*request.message() {
        "large" => Reply::json(json!({ "delta": "x".repeat(70_000) })),
        "bomb" => Reply::new(200, "application/json", crate::replies::gzip(&vec![b' '; 10 << 20]))
            .header("content-encoding", "gzip"),
        "endless line" => Reply::sse().chunk("data: ").chunk("x".repeat(70_000)).wait(),
        "long answer" => (0..70)
            .fold(Reply::sse(), |reply, _| reply.data(json!({ "delta": "x".repeat(1000) })))
            .data("[DONE]"),
        _ => Reply::new(200, "application/json", format!("{{\"a\":{}", "[".repeat(10_000))),
    })
    .await;
    let sidecar = Sidecar::start(&agent, &format!("{STREAM}limits: {{ body: 64KiB }}")).await;
    for how in ["large", "bomb", "endless line", "long answer"] {
        assert!(
            sidecar.ask(how).await.failure(502, "invalid_agent_reply").contains("limits.body"),
            "{how}"
        );
    }
    assert!(sidecar.ask("deep").await.failure(502, "invalid_agent_reply").contains("100 levels"));
}

#[tokio::test]
async fn a_silent_agent_fails_after_the_idle_timeout() {
    let agent = Agent::replying(Reply::sse().data(json!({ "delta": "a" })).wait()).await;
    let sidecar = Sidecar::start(&agent, &format!("{STREAM}agent: {{ idle_timeout: 1s }}")).await;
    assert!(sidecar.ask("hi").await.failure(504, "timeout").contains("idle_timeout"));
    eventually("the connection is closed", async || agent.hang_ups() == 1).await;
}

#[tokio::test]
async fn rules_for_a_plain_reply_do_not_take_a_streams_first_piece_for_the_answer() {
    let pieces = Reply::sse().data(json!({ "reply": "half" })).data(json!({ "reply": " more" }));
    let agent = Agent::replying(pieces).await;
    let answer = Sidecar::start(&agent, CHAT).await.ask("hi").await;
    assert!(answer.failure(502, "invalid_agent_reply").contains("gather the pieces with `append`"));
    let on_purpose = CHAT.replace("    reply:", "    format: sse\n    reply:");
    assert_eq!(Sidecar::start(&agent, &on_purpose).await.ask("hi").await.message(), "half");
}

#[tokio::test]
async fn a_stream_without_its_label_is_told_the_format_to_set() {
    let agent = Agent::start(|request| Reply::new(200, "text/plain", request.message())).await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    for (body, advice) in [("{}\n{}\n", "format: ndjson"), ("data: {}\n\n", "format: sse")] {
        assert!(sidecar.ask(body).await.failure(502, "invalid_agent_reply").contains(advice));
    }
}

#[tokio::test]
async fn a_frame_that_cannot_be_read_leaves_no_hole_in_the_answer() {
    let agent = Agent::start(|request| {
        let start = Reply::sse().data(json!({ "delta": "a" }));
        match &*request.message() {
            "object" => start.data(" {\"delta\": \"b"),
            "list" => start.data("[{\"delta\": \"b"),
            _ => start.chunk(*b"data: caf\xe9\n\n"),
        }
        .data("[DONE]")
    })
    .await;
    let shows_errors = format!("{STREAM}      - {{ when: body.error, fail: '{{{{ raw }}}}' }}");
    let sidecar = Sidecar::start(&agent, &shows_errors).await;
    for how in ["object", "list"] {
        assert!(sidecar.ask(how).await.failure(502, "invalid_agent_reply").contains("not JSON"));
    }
    let sidecar = Sidecar::start(&agent, &STREAM.replace("body.delta", "raw")).await;
    assert!(sidecar.ask("latin").await.failure(502, "invalid_agent_reply").contains("not UTF-8"));
}

#[tokio::test]
async fn an_error_in_a_200_does_not_lead_to_the_next_step() {
    let agent = Agent::replying(Reply::json(json!({ "success": false }))).await;
    let yaml = r#"
skills:
  chat:
    request: { path: /say, body: { message: "{{ text }}" } }
    reply: { next: fetch }
    steps:
      fetch: { request: { path: /latest }, reply: { message: an earlier answer } }
"#;
    Sidecar::start(&agent, yaml).await.ask("hi").await.failure(502, "agent_error");
    assert_eq!(agent.calls(), 1);
}

#[tokio::test]
async fn a_structure_with_nothing_of_the_reply_in_it_fails() {
    let agent =
        Agent::start(|request| Reply::new(200, "application/json", request.message())).await;
    for answer in [
        "data: { task: '{{ task_id }}', result: { rows: '{{ body.rows }}' } }",
        "message: { source: agent, rows: '{{ body.rows }}' }",
        "data: { $for: row in body.rows, $value: '{{ row }}' }",
    ] {
        let yaml = CHAT.replace("message: \"{{ body.reply }}\"", answer);
        let sidecar = Sidecar::start(&agent, &yaml).await;
        assert_eq!(
            sidecar.ask(r#"{"other": 1}"#).await.failure(502, "invalid_agent_reply"),
            "`body.rows` is missing, null or empty; the keys there are: other"
        );
        sidecar.ask(r#"{"rows": []}"#).await.result();
    }
}

#[tokio::test]
async fn an_element_with_too_many_attributes_fails() {
    let agent = Agent::start(|request| {
        let count = request.message().parse().unwrap();
        let attributes: String = (0..count).map(|at: u32| format!(" a{at}='>='")).collect();
        Reply::new(200, "text/xml", format!("<r{attributes}><t>{}</t></r>", "=".repeat(600)))
    })
    .await;
    let sidecar = Sidecar::start(&agent, &CHAT.replace("body.reply", "body.r.t")).await;
    assert_eq!(sidecar.ask("500").await.message().len(), 600);
    assert!(
        sidecar.ask("501").await.failure(502, "invalid_agent_reply").contains("500 attributes")
    );
}

#[tokio::test]
async fn rules_for_a_plain_reply_take_a_stream_only_if_it_has_one_frame() {
    let agent = Agent::start(|request| {
        let first = Reply::sse().data(json!({ "reply": "a" }));
        if request.message() == "one" {
            first.data("[DONE]")
        } else {
            first.data(json!({ "reply": "b" }))
        }
    })
    .await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    assert_eq!(sidecar.ask("one").await.message(), "a");
    assert!(sidecar.ask("two").await.failure(502, "invalid_agent_reply").contains("`append`"));
}

#[tokio::test]
async fn the_job_of_an_earlier_task_is_not_polled_when_save_and_next_are_two_rules() {
    let agent = Agent::start(|request| match (&*request.target, &*request.message()) {
        ("/", "first") => Reply::json(json!({ "id": "job-1" })),
        ("/", _) => Reply::json(json!({})),
        _ => Reply::json(json!({ "reply": request.target })),
    })
    .await;
    let yaml = r#"
skills:
  job:
    request: { body: { message: "{{ text }}" } }
    reply: [{ save: { job: "{{ body.id }}" } }, { next: poll }]
    steps:
      poll: { request: { path: "/{{ saved.job }}" }, reply: { message: "{{ body.reply }}" } }
"#;
    let sidecar = Sidecar::start(&agent, yaml).await;
    let say = async |text: &str| {
        sidecar.post(json!({ "input": text, "context": { "context_id": "c" } })).await
    };
    assert_eq!(say("first").await.message(), "/job-1");
    assert!(say("second").await.failure(502, "invalid_agent_reply").contains("`saved.job`"));
    assert_eq!(agent.calls(), 3);
}
