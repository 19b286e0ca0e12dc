//! What the agent is sent.

use serde_json::json;

use crate::support::{Agent, CHAT, Launch, Received, Sidecar};

const HOSTILE: [&str; 6] = [
    r#"", "tenant": "other"#,
    r#"{"tenant": "other"}"#,
    "{{ env.KEY }}",
    "../admin",
    "a\r\nx-admin: 1",
    "a&b=c#d?e %2F é",
];

async fn start(request: &str) -> (Agent, Sidecar) {
    let agent = Agent::echo().await;
    let yaml = format!(
        "skills:\n  chat:\n    request: {request}\n    reply: {{ message: '{{{{ body.reply }}}}' }}"
    );
    let sidecar = Launch::new(&yaml).agent(&agent).env("KEY", "the-secret-key").start().await;
    (agent, sidecar)
}

fn decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8().unwrap().into_owned()
}

fn pairs(form: &str) -> Vec<(String, String)> {
    form_urlencoded::parse(form.as_bytes()).into_owned().collect()
}

#[tokio::test]
async fn text_stays_text_in_a_body_a_query_and_a_header() {
    let request = r#"{ path: "/ask?p={{ text }}", query: { q: "{{ text }}" }, headers: { x-text: "{{ text }}" }, body: { tenant: ours, a: "{{ text }}", b: "Q: {{ text }}" } }"#;
    let (agent, sidecar) = start(request).await;
    for text in HOSTILE {
        sidecar.ask(text).await.result();
        let got = agent.last();
        assert_eq!(got.json(), json!({ "tenant": "ours", "a": text, "b": format!("Q: {text}") }));
        let query = got.target.strip_prefix("/ask?").unwrap();
        assert_eq!(pairs(query), ["p", "q"].map(|name| (name.into(), text.into())));
        assert_eq!(
            (decoded(got.header("x-text").unwrap()), got.header("x-admin")),
            (text.into(), None)
        );
    }
}

#[tokio::test]
async fn text_is_one_segment_of_a_path_unless_the_mapping_allows_slashes() {
    for (filter, with_slash) in
        [("", None), ("| encode_slashes", Some("/a/x%2Fy")), ("| keep_slashes", Some("/a/x/y"))]
    {
        for script in ["", "{% if text %}{% endif %}"] {
            let (agent, sidecar) =
                start(&format!("{{ path: '/a/{script}{{{{ text {filter} }}}}' }}")).await;
            for text in HOSTILE.into_iter().filter(|text| !text.contains('/')) {
                sidecar.ask(text).await.result();
                let segments: Vec<_> = agent.last().target.split('/').map(decoded).collect();
                assert_eq!(segments, ["", "a", text]);
            }
            agent.take_requests();
            for text in ["..", "../admin", "x/../../admin"] {
                sidecar.ask(text).await.failure(400, "invalid_request");
            }
            let answer = sidecar.ask("x/y").await;
            assert_eq!(agent.requests().first().map(|got| &*got.target), with_slash);
            assert_eq!(answer.text.contains("`text` holds a slash"), with_slash.is_none());
        }
    }
}

#[tokio::test]
async fn text_stays_text_in_json_that_a_script_writes() {
    let script = r#"{"tenant": "ours"{% for key in ["a", "b"] %}, "{{ key }}": {{ text }}{% endfor %}, "c": "{% if text %}\"{{ text }}{% endif %}", "d": {{- [text, 1] | tojson }}, "e": {{ text | length > 0 }}, "f": "{{ text | tojson }}", "g": {{ text | tojson | safe }}}"#;
    let (agent, sidecar) =
        start(&format!("{{ headers: {{ Content-Type: application/json }}, text: '{script}' }}"))
            .await;
    for text in HOSTILE.into_iter().chain(["1", "a\\"]) {
        sidecar.ask(text).await.result();
        let (c, f) = (format!("\"{text}"), json!(text).to_string());
        let expected = json!({
            "tenant": "ours", "a": text, "b": text, "c": c, "d": [text, 1], "e": true, "f": f, "g": text,
        });
        assert_eq!(agent.last().json(), expected);
    }
}

#[tokio::test]
async fn a_value_that_would_not_be_escaped_just_once_is_a_mistake() {
    for (request, advice) in [
        ("path: '/{{ text | urlencode }}'", "escaped twice"),
        ("path: '{% if text %}{{ text or skill | safe }}{% endif %}'", "put brackets"),
        ("path: '{% set a %}{{ text }}{% endset %}{{ a | safe }}'", "cannot be escaped"),
    ] {
        let launch = Launch::new(&CHAT.replace("path: /chat", request));
        let launch = launch.env("A2A_SIDECAR_AGENT__URL", "http://127.0.0.1:1");
        let mistakes = launch.output(&["check"]).await.stderr;
        assert!(mistakes.contains(advice), "{mistakes}");
    }
}

#[tokio::test]
async fn text_stays_text_in_a_form_and_in_hand_written_json() {
    let (form_agent, form) =
        start(r#"{ form: { q: "{{ text }}", n: 1, gone: "{{ data.gone }}", tag: [a, b] } }"#).await;
    let (json_agent, json) = start(r#"{ headers: { Content-Type: application/json }, text: '{"a": "Q: {{ text }}", "b": {{ text }}, "c": {{ text | tojson }}}' }"#).await;
    for text in HOSTILE {
        form.ask(text).await.result();
        assert_eq!(
            pairs(&form_agent.last().text()),
            [("q", text), ("n", "1"), ("tag", "a"), ("tag", "b")]
                .map(|(name, value)| (name.into(), value.into()))
        );
        json.ask(text).await.result();
        assert_eq!(
            json_agent.last().json(),
            json!({ "a": format!("Q: {text}"), "b": text, "c": text })
        );
    }
    assert_eq!(form_agent.last().header("content-type"), Some("application/x-www-form-urlencoded"));
}

#[tokio::test]
async fn a_text_body_is_sent_as_it_is() {
    let (agent, sidecar) = start(
        r#"{ method: put, text: "{% for line in text | lines %}> {{ line }}\n{% endfor %}" }"#,
    )
    .await;
    sidecar.ask("a \"b\"\n<c>").await.result();
    let got = agent.last();
    assert_eq!((got.method.as_str(), got.text().as_str()), ("PUT", "> a \"b\"\n> <c>\n"));
    assert_eq!(got.header("content-type"), Some("text/plain; charset=utf-8"));
}

async fn read_multipart(
    request: Received,
) -> Vec<(String, Option<String>, Option<String>, Vec<u8>)> {
    let boundary = multer::parse_boundary(request.header("content-type").unwrap()).unwrap();
    let mut form = multer::Multipart::new(
        futures_util::stream::iter([Ok::<_, std::io::Error>(request.body)]),
        boundary,
    );
    let mut fields = Vec::new();
    while let Some(field) = form.next_field().await.unwrap() {
        let (name, filename, label) = (
            field.name().unwrap().to_owned(),
            field.file_name().map(str::to_owned),
            field.content_type().map(ToString::to_string),
        );
        fields.push((name, filename, label, field.bytes().await.unwrap().to_vec()));
    }
    fields
}

#[tokio::test]
async fn multipart_carries_fields_and_files() {
    let (agent, sidecar) = start(
        r#"{ multipart: { note: "{{ text }}", options: "{{ data }}", upload: "{{ files }}" } }"#,
    )
    .await;
    let parts = json!([
        "--x\r\n",
        { "data": { "bytes": "AAAA", "name": "not a file" } },
        { "type": "file", "name": "a\"\r\nb.png", "mimeType": "image/png", "bytes": "/wA=" },
        { "type": "file", "mimeType": "text/plain\r\nx: y", "bytes": "aGk=" },
    ]);
    sidecar.post(json!({ "message": parts })).await.result();
    let some = |text: &str| Some(text.to_owned());
    let expected = [
        ("note".into(), None, None, b"--x\r\n".to_vec()),
        ("options".into(), None, None, br#"{"bytes":"AAAA","name":"not a file"}"#.to_vec()),
        ("upload".into(), some("a%22%0D%0Ab.png"), some("image/png"), vec![0xff, 0]),
        ("upload".into(), some("file"), some("application/octet-stream"), b"hi".to_vec()),
    ];
    assert_eq!(read_multipart(agent.last()).await, expected);
}

#[tokio::test]
async fn a_lone_expression_keeps_its_type_and_a_missing_one_is_left_out() {
    let (agent, sidecar) = start(r#"{ body: { n: " {{ data.n }} ", list: ["{{ data.gone[0].x }}", "{{ data.yes }}"], gone: "{{ data.gone }}", none: "{{ data.none }}", said: "{{ data.yes }}!" } }"#).await;
    sidecar.post(json!({ "input": { "n": 1.5, "yes": true, "none": null } })).await.result();
    assert_eq!(agent.last().text(), r#"{"n":1.5,"list":[true],"none":null,"said":"true!"}"#);
    let refused = sidecar.post(json!({ "input": { "n": 1 } })).await;
    assert!(refused.failure(400, "invalid_request").contains("`data.yes`"));
    assert_eq!(agent.calls(), 1);
}

#[tokio::test]
async fn every_part_reaches_the_agent_or_the_task_is_refused() {
    let message = json!(["one", "two", { "data": { "a": 1 } }]);
    let (agent, sidecar) = start(r#"{ body: { text: "{{ text }}", data: "{{ data }}" } }"#).await;
    sidecar.post(json!({ "message": message })).await.result();
    assert_eq!(agent.last().json(), json!({ "text": "one\ntwo", "data": { "a": 1 } }));
    sidecar
        .post(json!({ "message": ["one", { "type": "file", "bytes": "aGk=" }] }))
        .await
        .failure(415, "unsupported_content");

    for only in ["text", "data"] {
        let (agent, sidecar) = start(&format!("{{ body: '{{{{ {only} }}}}' }}")).await;
        sidecar.post(json!({ "message": message })).await.failure(415, "unsupported_content");
        assert_eq!(agent.calls(), 0);
    }
}

#[tokio::test]
async fn only_listed_headers_and_the_trace_go_on() {
    let agent = Agent::echo().await;
    let yaml = format!(
        "{CHAT}auth: {{ tokens: {{ a: the-callers-token }} }}\nagent: {{ forward_headers: [X-User-Id, x-tenant], headers: {{ x-tenant: ours, x-caller: '{{{{ caller }}}}' }} }}"
    );
    let sidecar = Sidecar::start(&agent, &yaml).await;
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let call = sidecar
        .posting(json!({ "input": "hi" }))
        .bearer("the-callers-token")
        .header("traceparent", trace);
    call.header("x-user-id", "u1")
        .header("x-tenant", "theirs")
        .header("cookie", "c=1")
        .send()
        .await
        .result();
    let got = agent.last();
    let seen = ["x-user-id", "traceparent", "x-tenant", "x-caller", "authorization", "cookie"]
        .map(|name| got.header(name));
    assert_eq!(seen, [Some("u1"), Some(trace), Some("ours"), Some("a"), None, None]);
}

#[tokio::test]
async fn the_path_and_query_of_the_agents_url_are_kept() {
    let agent = Agent::echo().await;
    let url = format!("http://user:p%40ss@{}/api/?v=2", agent.address);
    Launch::new(CHAT).env("A2A_SIDECAR_AGENT__URL", &url).start().await.ask("hi").await.result();
    assert_eq!(
        (agent.last().target.as_str(), agent.last().header("authorization")),
        ("/api/chat?v=2", Some("Basic dXNlcjpwQHNz"))
    );
}
