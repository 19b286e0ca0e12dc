//! Good replies in every form.

use std::io::Write;

use serde_json::json;

use crate::support::{Agent, CHAT, Reply, Sidecar};

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

async fn result_of(rules: &str, reply: Reply) -> serde_json::Value {
    let agent = Agent::replying(reply).await;
    let yaml =
        format!("skills:\n  chat:\n    request: {{ body: '{{{{ text }}}}' }}\n    reply: {rules}");
    Sidecar::start(&agent, &yaml).await.ask("hi").await.result().clone()
}

#[tokio::test]
async fn compressed_and_oddly_labelled_replies_give_the_right_text() {
    let body = r#"{"reply": "café"}"#;
    let agent = Agent::start(move |request| match &*request.message() {
        "gzip" => Reply::new(200, "application/json", gzip(body.as_bytes()))
            .header("content-encoding", "gzip"),
        "latin-1" => Reply::new(
            200,
            "application/json; charset=ISO-8859-1",
            &b"{\"reply\": \"caf\xe9\"}"[..],
        ),
        "bom" => Reply::new(200, "application/json", format!("\u{feff}{body}")),
        "escaped" => Reply::new(200, "application/json", r#"{"\u0072eply": "caf\u00e9"}"#),
        _ => Reply::new(200, "text/html", body),
    })
    .await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    for how in ["gzip", "latin-1", "bom", "escaped", "html"] {
        assert_eq!(sidecar.ask(how).await.message(), "café", "{how}");
    }
}

#[tokio::test]
async fn a_text_reply_is_raw() {
    let result =
        result_of("{ message: '{{ raw }}' }", Reply::new(200, "text/plain", "two\nlines")).await;
    assert_eq!(result, json!({ "message": "two\nlines" }));
}

#[tokio::test]
async fn an_object_as_the_answer_leaves_as_data() {
    let result = result_of(
        "{ message: '{{ body.reply }}' }",
        Reply::new(200, "application/json", "{\n \"reply\": {\n \"a\": [1,\n 2]}}"),
    )
    .await;
    assert_eq!(result, json!({ "data": { "a": [1, 2] } }));
}

#[tokio::test]
async fn zero_false_and_an_empty_list_are_good_data() {
    for value in [json!(0), json!(false), json!([])] {
        assert_eq!(
            result_of("{ data: '{{ body.value }}' }", Reply::json(json!({ "value": value }))).await,
            json!({ "data": value })
        );
    }
}

#[tokio::test]
async fn text_data_and_files_leave_together() {
    let rules = "{ message: '{{ body.n }} found', data: { n: '{{ body.n }}', gone: '{{ body.gone }}' }, files: [{ name: a.txt, url: '{{ body.link }}' }] }";
    let result =
        result_of(rules, Reply::json(json!({ "n": 2, "link": "https://example.com/a" }))).await;
    assert_eq!(
        result,
        json!({ "message": "2 found", "data": { "n": 2 }, "files": [{ "name": "a.txt", "url": "https://example.com/a" }] })
    );
}

#[tokio::test]
async fn a_binary_reply_can_leave_as_a_file() {
    let rules =
        r#"{ files: { media_type: "{{ headers['content-type'] }}", bytes: "{{ bytes }}" } }"#;
    let result = result_of(rules, Reply::new(200, "image/png", [0xff, 0xfe, 0x00])).await;
    assert_eq!(result, json!({ "files": [{ "media_type": "image/png", "bytes": "//4A" }] }));
}

#[tokio::test]
async fn a_repeated_header_has_its_first_value_however_it_is_looked_up() {
    let rules = r#"{ data: ["{{ headers.job }}", "{{ headers['job'] }}"] }"#;
    let reply = Reply::json(json!({})).header("job", "one").header("job", "two");
    assert_eq!(result_of(rules, reply).await, json!({ "data": ["one", "one"] }));
}

#[tokio::test]
async fn server_sent_events_are_gathered() {
    let stream = Reply::sse()
        .chunk(": hello\r\nevent: token\r\ndata: {\"t\":\r\ndata: \"a\"}\r\n\r\neve")
        .chunk("nt: token\ndata:{\"t\": \" b\"}\n\nevent: end");
    let rules = "[{ when: event == 'token', append: '{{ body.t }}' }, { when: \"{{ event == 'end' }}\", done: true }]";
    assert_eq!(result_of(rules, stream).await, json!({ "message": "a b" }));
}

#[tokio::test]
async fn lines_of_json_are_gathered_until_the_stream_closes() {
    let stream = Reply::stream("application/x-ndjson")
        .chunk("{\"all\": \"a\"}\n\n{\"all\"")
        .chunk(": \"ab\"}\n{\"all\": \"Ab!\"}");
    let rules = "[{ replace: '{{ body.all }}' }, { when: closed, data: { length: '{{ answer | length }}' } }]";
    assert_eq!(
        result_of(rules, stream).await,
        json!({ "message": "Ab!", "data": { "length": 3 } })
    );
}

#[tokio::test]
async fn large_numbers_keep_their_digits_both_ways() {
    let numbers =
        "[9007199254740993,123456789012345678901234567890123456789012,0.10000000000000000000001]";
    let agent =
        Agent::start(|request| Reply::new(200, "application/json", request.body.clone())).await;
    let yaml = "skills: { a: { request: { body: { all: '{{ data.n }}', next: '{{ data.n[0] + 2 }}' } }, reply: { data: '{{ body }}' } } }";
    let sidecar = Sidecar::start(&agent, yaml).await;
    let answer = sidecar
        .call("POST", "/a2a/tasks")
        .body(format!(r#"{{"input": {{"n": {numbers}}}}}"#))
        .send()
        .await;
    assert!(
        answer.text.contains(&format!(r#""data":{{"all":{numbers},"next":9007199254740995}}"#)),
        "{}",
        answer.text
    );
}

#[tokio::test]
async fn a_rule_can_reject_or_ask_for_a_sign_in() {
    let agent = Agent::start(|request| {
        Reply::json(json!({ "why": "no" })).status(request.message().parse().unwrap())
    })
    .await;
    let yaml = CHAT.replace(
        "{ message: \"{{ body.reply }}\" }",
        "[{ when: status == 401, sign_in: Log in first }, { reject: '{{ body.why }}' }]",
    );
    let sidecar = Sidecar::start(&agent, &yaml).await;
    assert_eq!(sidecar.ask("401").await.failure(422, "auth_required"), "Log in first");
    assert_eq!(sidecar.ask("400").await.failure(422, "rejected"), "no");
}
