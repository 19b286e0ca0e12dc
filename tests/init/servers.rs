//! Mock servers to discover, and what the tests do with them.

use serde_json::{Value, json};

use crate::support::{Agent, Launch, Output, Received, Reply};

pub const FILE: &str = "a2a-sidecar.yaml";

pub fn not_found() -> Reply {
    Reply::json(json!({ "detail": "Not Found" })).status(404)
}

pub fn route(request: &Received) -> String {
    format!("{} {}", request.method, request.target.split('?').next().unwrap())
}

/// Answers routes such as `GET /info`, and 404 to the rest.
pub async fn serving(routes: Value) -> Agent {
    Agent::start(move |request| {
        routes.get(route(request)).cloned().map_or_else(not_found, Reply::json)
    })
    .await
}

/// Replays exchanges such as `adk/list_apps`.
pub async fn recorded(names: &[&str]) -> Agent {
    let routes = names.iter().map(|name| {
        let path = format!("{}/tests/recordings/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let exchange: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let text = |pointer| exchange.pointer(pointer).unwrap().as_str().unwrap();
        let path = text("/request/path").split('?').next().unwrap();
        let body: Value = serde_json::from_str(text("/reply/body")).unwrap();
        (format!("{} {path}", text("/request/method")), body)
    });
    serving(Value::Object(routes.collect())).await
}

pub fn models(names: &[&str]) -> Value {
    let data: Vec<_> = names.iter().map(|id| json!({ "id": id, "object": "model" })).collect();
    json!({ "object": "list", "data": data })
}

pub struct Written {
    pub launch: Launch,
    pub output: Output,
    pub text: String,
    pub settings: Value,
}

pub async fn init(url: &str, flags: &[&str]) -> Written {
    init_in(Launch::empty(), url, flags).await
}

pub async fn init_in(launch: Launch, url: &str, flags: &[&str]) -> Written {
    let output = launch.output(&[&["init", "--agent", url], flags].concat()).await;
    assert_eq!(output.code, Some(0), "{}", output.stderr);
    let text = std::fs::read_to_string(launch.path(FILE)).unwrap();
    Written { settings: serde_saphyr::from_str(&text).unwrap(), launch, output, text }
}

/// Why `init` wrote nothing.
pub async fn refusal(url: &str, flags: &[&str]) -> String {
    let launch = Launch::empty();
    let output = launch.output(&[&["init", "--agent", url], flags].concat()).await;
    assert_eq!(output.code, Some(1), "{}", output.stdout);
    assert!(!launch.path(FILE).exists());
    output.stderr
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "`{wanted}` is not in:\n{text}");
}
