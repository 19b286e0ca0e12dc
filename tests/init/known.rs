//! Servers that have a preset.

use serde_json::{Value, json};

use crate::servers::*;
use crate::support::{Agent, Launch, Reply, free_port};

#[tokio::test]
async fn recorded_servers_are_recognised() {
    let cases: [(&[&str], _, _); 6] = [
        (&["adk/list_apps_detailed"], "adk", json!({ "app": "echo" })),
        (&["adk/list_apps"], "adk", json!({ "app": "echo" })),
        (&["gradio/info"], "gradio", json!({ "endpoint": "chat" })),
        (&["litellm/models"], "openai", json!({ "model": "echo" })),
        (&["llama-server/models"], "openai", json!({ "model": "smol" })),
        (
            &["ollama/version", "ollama/tags", "ollama/openai_models"],
            "ollama",
            json!({ "model": "smol:latest" }),
        ),
    ];
    for (names, preset, with) in cases {
        let agent = recorded(names).await;
        let written = init(&agent.url, &[]).await;
        let skill = written.settings["skills"].as_object().unwrap().values().next().unwrap();
        assert_eq!((&skill["preset"], &skill["with"]), (&json!(preset), &with));
        assert!(agent.requests().iter().all(|request| request.method == "GET"));
    }
}

#[tokio::test]
async fn servers_known_from_their_docs_are_recognised() {
    let flows = json!([{ "id": "f-1", "name": "Help desk", "flowData": "{}" }]);
    let flowise = Agent::start(move |request| match &*route(request) {
        "GET /api/v1/ping" => Reply::new(200, "text/html", "pong"),
        "GET /api/v1/chatflows" => Reply::json(flows.clone()),
        _ => not_found(),
    });
    let cases = [
        ("flowise", flowise.await),
        ("dify", serving(json!({ "GET /v1/parameters": { "user_input_form": [] } })).await),
        (
            "rasa",
            serving(json!({ "GET /version": { "minimum_compatible_version": "3.5.0" } })).await,
        ),
        (
            "anthropic",
            serving(json!({ "GET /v1/models": { "data": [{ "id": "m", "type": "model" }] } }))
                .await,
        ),
    ];
    for (preset, agent) in cases {
        assert_has(&init(&agent.url, &[]).await.text, &format!("preset: {preset}\n"));
    }
}

#[tokio::test]
async fn a_graph_without_messages_gets_its_own_keys() {
    let schema =
        |name: &str| json!({ "type": "object", "properties": { name: { "type": "string" } } });
    let assistant = |graph: &str| json!({ "assistant_id": format!("id-{graph}"), "graph_id": graph, "name": graph, "metadata": { "created_by": "system" } });
    let agent = serving(json!({
        "GET /info": { "langgraph_py_version": "1" },
        "POST /assistants/search": [assistant("poet"), assistant("critic")],
        "GET /assistants/id-poet/schemas": { "input_schema": schema("topic"), "output_schema": schema("poem") },
    }))
    .await;
    assert_has(&refusal(&agent.url, &[]).await, "--with assistant=NAME, out of: poet, critic");
    let written = init(&agent.url, &["--with", "assistant=poet"]).await;
    let with = json!({ "assistant": "poet", "input": "topic", "output": "poem" });
    assert_eq!(written.settings["skills"]["poet"]["with"], with);
}

#[tokio::test]
async fn the_other_inputs_of_a_gradio_endpoint_get_their_defaults() {
    let input = |component: &str, default: Value| json!({ "component": component, "parameter_default": default });
    let inputs = [
        input("Textbox", json!(null)),
        input("Textbox", json!("{{ env.HOME }}")),
        input("Image", json!(null)),
        input("Slider", json!(0.3)),
    ];
    let endpoints = json!({
        "/paint": { "parameters": [inputs[2]], "returns": [{}] },
        "/talk": { "parameters": inputs, "returns": [{}] },
    });
    let agent = serving(json!({ "GET /gradio_api/info": { "named_endpoints": endpoints } })).await;
    init(&agent.url, &[]).await.launch.start().await.ask("hi").await;
    assert_eq!(agent.last().json()["data"], json!(["hi", "{{ env.HOME }}", null, 0.3]));
}

#[tokio::test]
async fn the_file_names_a_schema_that_is_beside_it_and_that_it_fits() {
    let agent = recorded(&["litellm/models"]).await;
    let written = init(&agent.url, &[]).await;
    let name =
        written.text.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=");
    let schema = std::fs::read(written.launch.path(name.unwrap())).unwrap();
    assert!(jsonschema::is_valid(&serde_json::from_slice(&schema).unwrap(), &written.settings));
    assert_eq!(written.launch.output(&["check"]).await.code, Some(0));
}

#[tokio::test]
async fn a_file_that_exists_is_never_replaced() {
    let agent = recorded(&["litellm/models"]).await;
    let launch = Launch::new("mine");
    let output = launch.output(&["init", "--agent", &agent.url]).await;
    assert_eq!((output.code, agent.calls()), (Some(1), 0));
    assert_eq!(std::fs::read_to_string(launch.path(FILE)).unwrap(), "mine");
    let other = launch.output(&["init", "--agent", &agent.url, "--config", "other.yaml"]).await;
    assert_has(&other.stdout, "a2a-sidecar run --config other.yaml");
}

#[tokio::test]
async fn one_of_several_models_must_be_chosen() {
    let agent =
        serving(json!({ "GET /v1/models": models(&["small", "3.10", "text-embedding"]) })).await;
    assert_has(&refusal(&agent.url, &[]).await, "--with model=NAME, out of: small, 3.10\n");
    assert_has(&refusal(&agent.url, &["--with", "model=smal"]).await, "lists no model `smal`");
    assert_has(
        &refusal(&agent.url, &["--with", "model=small", "--with", "sytem=x"]).await,
        "system",
    );
    let written = init(&agent.url, &["--with", "model=3.10", "--with", "system=Be brief"]).await;
    let with = json!({ "model": "3.10", "system": "Be brief" });
    assert_eq!(written.settings["skills"]["chat"]["with"], with);
}

#[tokio::test]
async fn the_address_may_end_in_a_path_of_the_api() {
    let agent = serving(json!({ "GET /llm/v1/models": models(&["m"]) })).await;
    for ending in ["", "/v1", "/v1/", "/v1/chat/completions", "/docs"] {
        let written = init(&format!("{}/llm{ending}", agent.url), &[]).await;
        assert_eq!(written.settings["agent"]["url"], format!("{}/llm", agent.url), "{ending}");
    }
    // Behind a gateway, another path is another server.
    assert_has(&refusal(&format!("{}/llm/other", agent.url), &[]).await, "--openapi FILE");
}

#[tokio::test]
async fn a_base_url_without_v1_is_used_as_it_is() {
    let reply = json!({ "choices": [{ "message": { "content": "hello" } }] });
    let routes = json!({ "GET /v2/models": models(&["m"]), "POST /v2/chat/completions": reply });
    let agent = serving(routes).await;
    let url = format!("{}/v2", agent.url);
    let sidecar = Launch::empty().args(&["run", "--agent", &url]).start().await;
    assert_eq!(sidecar.ask("hi").await.message(), "hello");
    assert_eq!(sidecar.logged("found an OpenAI-compatible server").len(), 1);
    assert!(!sidecar.launch.path(FILE).exists());
}

#[tokio::test]
async fn a_manifest_from_the_environment_is_held_against_the_skills_that_were_found() {
    let agent = serving(json!({ "GET /v1/models": models(&["m"]) })).await;
    let with = |skill: &str| {
        let manifest = format!("project: {{ name: Bot }}\ncapabilities: {{ provides: [{skill}] }}");
        Launch::empty().file("sekuire.yml", manifest).env("A2A_SIDECAR_MANIFEST", "sekuire.yml")
    };
    let sidecar = with("chat").agent(&agent).start().await;
    assert_eq!(sidecar.get("/.well-known/agent-card.json").await.json["name"], "Bot");
    let refused = with("paint").agent(&agent).output(&["run"]).await;
    assert_has(&refused.stderr, "`paint` is not a skill");
    assert_has(&init_in(with("paint"), &agent.url, &[]).await.text, "preset: openai");
}

#[tokio::test]
async fn a_preset_needs_no_agent_yet() {
    let address = format!("127.0.0.1:{}", free_port());
    let flags = ["--preset", "ollama", "--with", "model=m"];
    let url = format!("http://{address}");
    assert_has(&init(&url, &flags).await.text, "preset: ollama");
    let sidecar =
        Launch::empty().args(&[&["run", "--agent", &url], &flags[..]].concat()).start().await;
    let reply = json!({ "message": { "content": "late" }, "done": true });
    let agent = Agent::start_at(&address, None, move |_| Reply::json(reply.clone())).await;
    assert_eq!(sidecar.ask("hi").await.message(), "late");
    assert_eq!(agent.calls(), 1);
}

#[tokio::test]
async fn a_flag_that_is_missing_or_wrong_is_named_once() {
    let agent = Agent::echo().await;
    let missing = refusal(&agent.url, &["--preset", "ollama"]).await;
    assert!(missing.lines().count() == 1 && missing.contains("--with model="), "{missing}");
    assert_has(&refusal(&agent.url, &["--listen", "anywhere"]).await, "--listen: `anywhere`");
}

#[tokio::test]
async fn an_agent_that_is_not_ready_is_named_with_the_cause() {
    let absent = refusal(&format!("http://127.0.0.1:{}", free_port()), &[]).await;
    assert_has(&absent, "Connection refused");
    let loading = Agent::replying(Reply::json(json!({})).status(503)).await;
    assert_has(&refusal(&loading.url, &[]).await, "503");
    assert_has(&refusal(&format!("localhost:{}", loading.address.port()), &[]).await, "503");
}

#[tokio::test]
async fn a_wrapped_agent_is_probed_until_it_has_loaded() {
    let asked = std::sync::atomic::AtomicUsize::new(0);
    let agent = Agent::start(move |request| {
        match (asked.fetch_add(1, std::sync::atomic::Ordering::SeqCst), &*route(request)) {
            (..2, _) => Reply::json(json!({})).status(503),
            (_, "GET /v1/models") => Reply::json(models(&["m"])),
            _ => not_found(),
        }
    })
    .await;
    let sidecar = Launch::empty().agent(&agent).args(&["run", "--", "sleep", "120"]).start().await;
    assert_has(&sidecar.log(), "model=m");
}

#[tokio::test]
async fn an_unknown_server_gets_nothing_but_get_and_never_at_its_own_address() {
    let replies = [
        Reply::json(json!({ "reply": "I answer everything" })),
        Reply::json(json!({})).status(405),
        Reply::new(200, "text/html", "<html></html>"),
        Reply::new(200, "application/json", vec![b' '; 17 << 20]),
        Reply::raw("SSH-2.0\r\n"),
    ];
    for reply in replies {
        let agent = Agent::replying(reply).await;
        assert_has(
            &refusal(&format!("{}/webhook", agent.url), &[]).await,
            "no server that is known",
        );
        let is_harmless = |request: &crate::support::Received| {
            request.method == "GET" && request.target != "/webhook"
        };
        assert!(agent.requests().iter().all(is_harmless));
    }
}

#[tokio::test]
async fn a_server_that_speaks_a2a_is_told_so() {
    let agent =
        serving(json!({ "GET /.well-known/agent-card.json": { "name": "a", "skills": [] } })).await;
    assert_has(&refusal(&agent.url, &[]).await, "already speaks A2A");
}

#[tokio::test]
async fn each_tool_of_an_mcp_server_with_sessions_is_a_skill() {
    let tool = |name: &str, kind: &str, fields: &[&str]| {
        let properties = fields.iter().map(|&field| (field.to_owned(), json!({ "type": kind })));
        let schema = json!({ "type": "object", "properties": Value::Object(properties.collect()) });
        json!({ "name": name, "inputSchema": schema })
    };
    let agent = Agent::start(move |request| {
        if request.target != "/mcp" {
            return not_found();
        }
        let call = if request.method == "POST" { request.json() } else { Value::Null };
        let result = |result| Reply::sse().data(json!({ "jsonrpc": "2.0", "id": call["id"], "result": result }));
        match (call["method"].as_str(), request.header("mcp-session-id")) {
            (Some("initialize"), _) => result(json!({ "protocolVersion": "2025-06-18" })).header("mcp-session-id", "s"),
            (Some("notifications/initialized"), Some("s")) => Reply::new(202, "text/plain", ""),
            (Some("tools/list"), Some("s")) if call["params"]["cursor"] == "2" => {
                result(json!({ "tools": [tool("search", "string", &["query", "session_id"])] }))
            }
            (Some("tools/list"), Some("s")) => result(json!({
                "tools": [tool("add", "number", &["a", "b"]), tool("compare", "string", &["left", "right"])],
                "nextCursor": "2",
            })),
            _ => Reply::json(json!({ "jsonrpc": "2.0", "error": { "message": "no session" } })).status(400),
        }
    })
    .await;
    let written = init(&agent.url, &[]).await;
    let skills = written.settings["skills"].as_object().unwrap();
    assert_eq!(skills.keys().collect::<Vec<_>>(), ["search", "add", "compare"]);
    let with = json!({ "tool": "search", "argument": "query", "conversation": "session_id" });
    assert_eq!(skills["search"], json!({ "preset": "mcp", "with": with }));
    assert_has(&written.text, "--with argument=NAME, out of: left, right");
    assert!(agent.requests().iter().all(|request| !request.text().contains("tools/call")));

    let chosen = init(&agent.url, &["--with", "argument=left"]).await;
    assert_eq!(chosen.settings["skills"]["compare"]["with"]["argument"], "left");
    assert_eq!(chosen.settings["skills"]["search"]["with"]["argument"], "query");
}

#[tokio::test]
async fn a_models_name_stays_text() {
    let name = "{{ env.SECRET }} {% raw\n# \"x\": '\u{1b}[2J";
    let agent = serving(json!({ "GET /v1/models": models(&[name]) })).await;
    let written = init_in(Launch::empty().env("SECRET", "never-to-be-sent"), &agent.url, &[]).await;
    assert!(!written.output.stdout.contains('\u{1b}'));
    written.launch.start().await.ask("hi").await;
    assert_eq!(agent.last().json()["model"], name);
}
