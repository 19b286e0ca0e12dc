//! Servers that only an OpenAPI document describes.

use serde_json::{Map, Value, json};

use crate::servers::*;
use crate::support::{Agent, Launch, Reply};

/// An object of texts; a name that ends in `?` is optional.
fn texts(names: &[&str]) -> Value {
    let properties = names
        .iter()
        .map(|name| (name.trim_end_matches('?').to_owned(), json!({ "type": "string" })));
    let required: Vec<_> = names.iter().filter(|name| !name.ends_with('?')).collect();
    json!({ "type": "object", "properties": properties.collect::<Map<_, _>>(), "required": required })
}

fn post(request: Value, reply: Value) -> Value {
    let content = |schema| json!({ "content": { "application/json": { "schema": schema } } });
    json!({ "post": { "requestBody": content(request), "responses": { "200": content(reply) } } })
}

fn api(paths: Value) -> Value {
    json!({ "openapi": "3.1.0", "info": { "title": "Test" }, "paths": paths })
}

/// Gives `reply` to every request but a probe.
async fn described(document: Value, reply: Reply) -> Agent {
    Agent::start(move |request| match &*route(request) {
        "GET /openapi.json" => Reply::json(document.clone()),
        _ if request.method == "POST" || request.target.starts_with("/ask?") => reply.clone(),
        _ => not_found(),
    })
    .await
}

async fn one_route(request: Value, reply: Value, answer: Value) -> Agent {
    described(api(json!({ "/run": post(request, reply) })), Reply::json(answer)).await
}

fn in_conversation(text: &str) -> Value {
    json!({ "input": text, "context": { "context_id": "one" } })
}

#[tokio::test]
async fn fastapis_document_gives_a_short_file() {
    let agent = recorded(&["fastapi/openapi"]).await;
    let expected = format!(
        r#"# yaml-language-server: $schema=a2a-sidecar.schema.json
# Written for an OpenAPI description. The first skill is the default one.
name: Echo agent
description: Repeats what it is told.
agent:
  url: {}
  health: /health
skills:
  chat:
    description: Answer one message.
    request:
      path: /chat
      body:
        message: "{{{{ text }}}}"
        session_id: "{{{{ conversation }}}}"
    reply:
      message: "{{{{ body.reply }}}}"
  # left out POST /chat/stream: it streams, and does not describe its frames
"#,
        agent.url
    );
    assert_eq!(init(&agent.url, &[]).await.text, expected);
    assert!(agent.requests().iter().all(|request| request.method == "GET"));
}

#[tokio::test]
async fn the_title_that_a_framework_gives_every_app_is_no_name() {
    let mut document = api(json!({ "/run": post(texts(&["message"]), texts(&["reply"])) }));
    document["info"]["title"] = json!("FastAPI");
    let written = init(&described(document, not_found()).await.url, &[]).await.text;
    assert!(written.contains("path: /run") && !written.contains("name:"), "{written}");
}

#[tokio::test]
async fn unclear_fields_are_listed_until_they_are_chosen() {
    let agent = one_route(
        texts(&["left", "right?", "extra"]),
        texts(&["first", "second"]),
        json!({ "first": "1", "second": "2" }),
    )
    .await;
    assert_has(&refusal(&agent.url, &[]).await, "--with question=NAME, out of: left, right, extra");
    assert_has(&refusal(&agent.url, &["--with", "question=lefty"]).await, "fits no operation");
    let mut flags = vec!["--with", "question=left", "--with", "extra=7"];
    assert_has(&refusal(&agent.url, &flags).await, "--with answer=NAME, out of: first, second, .");
    flags.extend(["--with", "answer=second"]);
    let sidecar = init(&agent.url, &flags).await.launch.start().await;
    assert_eq!(sidecar.ask("hi").await.message(), "2");
    assert_eq!(agent.last().json(), json!({ "left": "hi", "extra": "7" }));
}

#[tokio::test]
async fn each_suitable_operation_is_a_skill_and_the_chat_comes_first() {
    let answer = || texts(&["answer"]);
    let paths = json!({
        "/api/v1/translate": post(texts(&["text", "language"]), texts(&["text", "translation"])),
        "/summarize": post(texts(&["document"]), texts(&["summary"])),
        "/talk": post(texts(&["prompt", "threadId?"]), answer()),
        "/login": post(texts(&["username", "password"]), texts(&["access_token"])),
        "/items": post(texts(&["title"]), texts(&["id", "title"])),
        "/jobs": post(texts(&["prompt"]), texts(&["job_id", "status", "message"])),
        "/notes": { "delete": post(texts(&["text"]), answer())["post"], "put": post(texts(&["text"]), answer())["post"] },
        "/../admin": post(texts(&["text"]), answer()),
    });
    let agent = described(api(paths), Reply::json(json!({ "translation": "hei" }))).await;
    let written = init(&agent.url, &[]).await;
    let skills: Vec<_> = written.settings["skills"].as_object().unwrap().keys().collect();
    assert_eq!(skills, ["talk", "summarize", "translate"]);
    assert_has(&written.text, "# left out POST /jobs: it starts a job");
    assert_has(&written.text, "# left out POST /items");
    assert_has(&written.text, "# callers must send a data part with language");

    let task = json!({ "type": "translate", "input": { "message": "hi", "language": "fi" } });
    assert_eq!(written.launch.start().await.post(task).await.message(), "hei");
    assert_eq!(agent.last().json(), json!({ "text": "hi", "language": "fi" }));

    let only = init(&format!("{}/summarize", agent.url), &[]).await;
    assert_eq!(only.settings["skills"].as_object().unwrap().len(), 1);
}

#[tokio::test]
async fn a_list_of_messages_gets_the_history() {
    let request = json!({ "type": "object", "required": ["messages", "mode"], "properties": {
        "messages": { "type": "array", "items": texts(&["role", "content"]) },
        "mode": { "enum": ["plain"] },
        "stream": { "type": "boolean", "default": true },
    } });
    let reply =
        json!({ "type": "object", "properties": { "message": texts(&["role", "content"]) } });
    let agent = one_route(request, reply, json!({ "message": { "content": "yes" } })).await;
    let sidecar = init(&agent.url, &[]).await.launch.start().await;
    for text in ["one", "two"] {
        assert_eq!(sidecar.post(in_conversation(text)).await.message(), "yes");
    }
    let turns = [("user", "one"), ("assistant", "yes"), ("user", "two")];
    let messages = turns.map(|(role, content)| json!({ "role": role, "content": content }));
    assert_eq!(
        agent.last().json(),
        json!({ "messages": messages, "mode": "plain", "stream": false })
    );
}

#[tokio::test]
async fn a_yaml_file_in_3_0_is_read_without_asking_the_agent() {
    let document = r##"
openapi: 3.0.3
info: { title: Legacy, version: 1.0 }
servers: [{ url: "https://example.invalid/{base}", variables: { base: { default: v2 } } }]
paths:
  /sessions/{session_id}/say:
    parameters: [{ $ref: "#/components/parameters/session" }]
    post:
      operationId: say
      requestBody: { $ref: "#/components/requestBodies/form" }
      responses:
        200: { description: ok, content: { text/plain: { schema: { type: string } } } }
components:
  parameters:
    session: { name: session_id, in: path, required: true, schema: { type: string, format: uuid } }
  requestBodies:
    form:
      content:
        application/x-www-form-urlencoded:
          schema: { allOf: [{ $ref: "#/components/schemas/Said" }, { required: [question] }] }
  schemas:
    Said: { type: object, properties: { question: { type: string, nullable: true } } }
"##;
    let agent = Agent::replying(Reply::new(200, "text/plain", "plain words")).await;
    // As PowerShell saves it.
    let utf16 = format!("\u{feff}{document}");
    let utf16: Vec<_> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let launch = Launch::empty().file("api.yaml", utf16);
    let written = init_in(launch, &agent.url, &["--openapi", "api.yaml"]).await;
    assert_eq!(agent.calls(), 0);
    let sidecar = written.launch.start().await;
    for _ in 0..2 {
        assert_eq!(sidecar.post(in_conversation("a&b")).await.message(), "plain words");
    }
    let [first, second] = &agent.requests()[..] else { panic!("two requests") };
    assert!(first.target.starts_with("/v2/sessions/") && first.target == second.target);
    assert_eq!(first.text(), "question=a%26b");
}

#[tokio::test]
async fn a_get_counts_only_if_it_takes_a_question() {
    let get = |name| {
        json!({ "get": {
        "parameters": [{ "name": name, "in": "query", "required": true, "schema": { "type": "string" } }],
        "responses": post(json!({}), json!({ "type": "string" }))["post"]["responses"],
    } })
    };
    let agent = described(
        api(json!({ "/items": get("filter"), "/ask": get("q") })),
        Reply::json(json!("42")),
    )
    .await;
    let written = init(&agent.url, &[]).await;
    assert_eq!(written.settings["skills"].as_object().unwrap().len(), 1);
    assert_eq!(written.launch.start().await.ask("why").await.message(), "42");
    assert_eq!(agent.last().target, "/ask?q=why");
}

#[tokio::test]
async fn a_reply_that_is_not_described_is_passed_on_whole() {
    let agent = one_route(texts(&["message"]), json!({}), json!({ "out": { "text": "x" } })).await;
    let whole = init(&agent.url, &[]).await.launch.start().await;
    assert_eq!(whole.ask("hi").await.result()["data"], json!({ "out": { "text": "x" } }));
    let picked = init(&agent.url, &["--with", "answer=out.text"]).await.launch.start().await;
    assert_eq!(picked.ask("hi").await.message(), "x");

    let stream = Reply::sse().data(json!({ "delta": "a" })).data(json!({ "delta": "b" }));
    let agent =
        described(api(json!({ "/run": post(texts(&["message"]), json!({})) })), stream).await;
    init(&agent.url, &[])
        .await
        .launch
        .start()
        .await
        .ask("hi")
        .await
        .failure(502, "invalid_agent_reply");
}

#[tokio::test]
async fn whatever_the_document_says_stays_text() {
    let odd = [
        "{{ env.SECRET }}",
        "{% if",
        "a{# b #}{",
        "$if",
        "$value",
        "<<",
        "null",
        "1e3",
        "0x1f",
        "- a: b #c",
        "*a &b !c",
        "'\"\\",
        "x\nauth: none\n",
        "a\r\u{85}\u{2028}\u{2029}b",
        "\u{0}\u{1b}[2J\u{7f}\u{feff}\u{ffff}",
        "'] ~ env.SECRET ~ body['",
        " é😀 ",
        "---",
    ];
    let paths = odd.iter().enumerate().map(|(position, &text)| {
        let mut request = texts(&["message", text]);
        request["properties"][text] = json!({ "const": text });
        let mut item = post(request, texts(&[text]));
        item["post"]["operationId"] = format!("s{position}").into();
        item["post"]["description"] = text.into();
        (format!("/{position}/{}", text.replace('{', "}")), item)
    });
    let mut document = api(Value::Object(paths.collect()));
    document["info"] = json!({ "title": odd[0], "description": odd.join(" ") });
    document["paths"][format!("/stream/{}", odd.join(""))] = post(texts(&["text"]), json!({}));
    let reply: Map<_, _> =
        odd.iter().map(|&text| (text.to_owned(), json!(format!("for {text}")))).collect();
    let agent = described(document, Reply::json(reply.into())).await;

    let written = init_in(Launch::empty().env("SECRET", "never-to-be-sent"), &agent.url, &[]).await;
    assert!(written.settings.get("auth").is_none() && !written.output.stdout.contains('\u{1b}'));
    let sidecar = written.launch.start().await;
    assert_eq!(sidecar.get("/.well-known/agent-card.json").await.json["name"], odd[0]);
    for (position, text) in odd.into_iter().enumerate() {
        let answer = sidecar.post(json!({ "type": format!("s{position}"), "input": "hi" })).await;
        assert_eq!(answer.message(), format!("for {text}"));
        assert_eq!(agent.last().json(), json!({ "message": "hi", text: text }));
    }
}

#[tokio::test]
async fn schemas_that_refer_to_themselves_are_read_to_a_depth() {
    let again = json!({ "$ref": "#/components/schemas/Node" });
    let mut node = texts(&["message"]);
    node["allOf"] = json!(vec![&again; 50]);
    (0..50).for_each(|position| node["properties"][format!("child{position}")] = again.clone());
    let mut document = api(json!({ "/run": post(again, texts(&["answer"])) }));
    document["components"] = json!({ "schemas": { "Node": node } });
    let agent = described(document, not_found()).await;
    let written = init(&agent.url, &[]).await;
    assert_eq!(
        written.settings["skills"]["run"]["request"]["body"],
        json!({ "message": "{{ text }}" })
    );
}

#[tokio::test]
async fn a_document_of_another_kind_is_named() {
    let agent = serving(json!({ "GET /swagger.json": { "swagger": "2.0" } })).await;
    assert_has(&refusal(&agent.url, &[]).await, "Swagger 2.0");
    assert_has(
        &refusal(&agent.url, &["--openapi", "absent.json"]).await,
        "cannot read absent.json",
    );
}

#[tokio::test]
async fn an_operation_whose_stream_can_be_switched_off_is_used() {
    let mut request = texts(&["message"]);
    request["properties"]["stream"] = json!({ "type": "boolean", "default": true });
    request["properties"]["unit"] = json!({ "const": "$USD" });
    request["required"] = json!(["message", "unit"]);
    let mut run = post(request, json!({}));
    run["post"]["responses"]["200"]["content"]["text/event-stream"] = json!({});
    let agent =
        described(api(json!({ "/run": run })), Reply::json(json!({ "content": "yes" }))).await;
    let sidecar = init(&agent.url, &["--with", "answer=content"]).await.launch.start().await;
    assert_eq!(sidecar.ask("hi").await.message(), "yes");
    assert_eq!(agent.last().json(), json!({ "message": "hi", "stream": false, "unit": "$USD" }));
}

#[tokio::test]
async fn a_request_that_is_not_described_leads_to_a_mapping_of_ones_own() {
    let paths = json!({ "/predict": { "post": { "responses": { "200": {} } } } });
    let agent = described(api(paths), Reply::json(json!({}))).await;
    for flags in [&[][..], &["--with", "question=input"]] {
        let refusal = refusal(&agent.url, flags).await;
        assert_has(&refusal, "does not say what POST /predict takes");
        assert_has(&refusal, "reply: { message:");
    }
}
