//! Any text survives every place in a mapping and every protocol.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::{Agent, Received, Reply, Sidecar};

const CONFIG: &str = r#"
store: memory
skills:
  json:
    request:
      path: "/json/x{{ text | replace('.', '-') | encode_slashes }}x"
      query: { q: "{{ text }}" }
      headers: { x-text: "{{ text ~ 'é' }}" }
      body: { whole: "{{ text }}", inside: "<{{ text }}>", computed: "{{ text ~ '' }}", script: "{% if text %}{{ text }}{% endif %}" }
    reply: { save: { kept: "{{ body.reply }}" }, next: form }
    steps:
      form:
        request: { path: /form, form: { q: "{{ saved.kept }}" } }
        reply: { save: { kept: "{{ raw }}" }, next: multipart }
      multipart:
        request: { path: /multipart, multipart: { q: "{{ saved.kept }}" } }
        reply: { save: { kept: "{{ body.reply | b64decode }}" }, next: xml }
      xml:
        request:
          path: /xml
          headers: { content-type: text/xml }
          text: '<a b="{{ data.xml }}">{{ data.xml }}</a>'
        reply:
          - { when: "body.a['@b'] == data.xml", next: stream }
      stream:
        request: { path: /stream, headers: { content-type: application/json }, text: '{"message": "{{ saved.kept }}"}' }
        reply: [{ append: "{{ body }}" }, { when: closed, done: true }]
"#;

/// Any characters, and more often than by chance those that mean something somewhere.
pub fn text() -> impl Strategy<Value = String> {
    let loaded = [
        "\"",
        "\\",
        "\\u0041",
        "{{ env.HOME }}",
        "{%",
        "\r\n",
        "\n\n",
        "data: ",
        "</a>",
        "]]>",
        "&amp;",
        "%2F",
        "../",
        "+",
        "\0",
        "\u{2028}",
        "😀",
    ];
    let piece = prop_oneof![
        any::<char>().prop_map(String::from),
        prop::sample::select(loaded.to_vec()).prop_map(String::from)
    ];
    prop::collection::vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

fn percent_decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8().unwrap().into_owned()
}

fn form_value(form: &[u8]) -> String {
    form_urlencoded::parse(form).next().unwrap().1.into_owned()
}

/// Each route takes the text out with a reader of its own, and hands it back for the next.
fn relay(request: &Received) -> Reply {
    use base64::Engine;
    match request.target.split('/').nth(1).unwrap() {
        "json" => {
            let (body, (path, query)) = (request.json(), request.target.split_once('?').unwrap());
            let text = body["whole"].as_str().unwrap();
            assert_eq!(
                body,
                json!({ "whole": text, "inside": format!("<{text}>"), "computed": text, "script": text })
            );
            assert_eq!(
                (path.matches('/').count(), percent_decoded(path), form_value(query.as_bytes())),
                (2, format!("/json/x{}x", text.replace('.', "-")), text.into())
            );
            assert_eq!(
                percent_decoded(std::str::from_utf8(request.headers["x-text"].as_bytes()).unwrap()),
                format!("{text}é")
            );
            Reply::json(json!({ "reply": text }))
        }
        "form" => Reply::new(200, "text/plain", form_value(&request.body)),
        "multipart" => {
            let body = request.text();
            let value = body.split_once("\r\n\r\n").unwrap().1.rsplit_once("\r\n--").unwrap().0;
            Reply::json(json!({ "reply": base64::prelude::BASE64_STANDARD.encode(value) }))
        }
        "xml" => Reply::new(200, "text/xml", request.body.clone()),
        _ => request
            .message()
            .chars()
            .fold(Reply::sse(), |reply, character| reply.data(json!(character))),
    }
}

#[tokio::test]
async fn any_text_survives_every_place_and_every_protocol() {
    let agent = Agent::start(relay).await;
    let sidecar = Sidecar::start(&agent, CONFIG).await;
    let mut runner = TestRunner::new(crate::seeded(1));
    for case in 0..300 {
        // A text reply that starts with a byte order mark rightly loses it.
        let text = format!("^{}", text().new_tree(&mut runner).unwrap().current());
        let data = json!({ "xml": text.replace(|c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}'), "") });
        let message = json!({ "message": { "messageId": "m", "role": "ROLE_USER", "parts": [{ "text": text }, { "data": data }] } });
        let old = |tag: &str| json!({ "message": { "messageId": "m", "role": "user", "parts": [{ tag: "text", "text": text }, { tag: "data", "data": data }] } });
        let (call, pointer) = match case % 6 {
            0 => (sidecar.posting(old("type")), "/result/message"),
            1 => (sidecar.rpc("SendMessage", message), "/result/task/artifacts/0/parts/0/text"),
            2 => (
                sidecar.rpc("message/send", old("kind")).header("a2a-version", "0.3"),
                "/result/artifacts/0/parts/0/text",
            ),
            3 => (
                sidecar.rpc("tasks/send", old("type")).header("a2a-version", ""),
                "/result/history/1/parts/0/text",
            ),
            4 => (
                sidecar.call("POST", "/message:send").header("a2a-version", "1.0").json(message),
                "/task/artifacts/0/parts/0/text",
            ),
            _ => {
                let events = sidecar.rpc("SendStreamingMessage", message).open().await.rest().await;
                let chunks = events.iter().filter_map(|event| {
                    event["result"]["artifactUpdate"]["artifact"]["parts"][0]["text"].as_str()
                });
                assert_eq!(chunks.collect::<String>(), text);
                continue;
            }
        };
        let answer = call.send().await;
        assert_eq!(
            answer.json.pointer(pointer).and_then(Value::as_str),
            Some(&*text),
            "{}",
            answer.text
        );
    }
}
