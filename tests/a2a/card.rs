use serde_json::{Value, json};

use crate::script::*;
use crate::support::{Call, Launch, Sidecar};

const CARD: &str = "/.well-known/agent-card.json";

fn card(sidecar: &Sidecar) -> Call {
    sidecar.call("GET", CARD)
}

/// The addresses for JSON-RPC and HTTP+JSON. Any other in the card must agree with them.
async fn addresses(call: Call) -> Vec<String> {
    let card = call.send().await.json;
    let (older, current) = card["supportedInterfaces"].as_array().unwrap().split_last().unwrap();
    assert_eq!((&card["url"], &older["url"]), (&current[0]["url"], &current[0]["url"]));
    let mut urls: Vec<_> =
        current.iter().map(|each| each["url"].as_str().unwrap().to_owned()).collect();
    if let Some(grpc) = urls.get(2) {
        let host = urls[1].split_once("://").unwrap().1;
        assert!(
            grpc == host || *grpc == format!("{host}:443") || *grpc == format!("{host}:80"),
            "{grpc}"
        );
    }
    urls.truncate(2);
    urls
}

#[tokio::test]
async fn the_card_describes_the_configured_skills() {
    let (_agent, sidecar) = start("name: Helper\ndescription: Helps\nversion: 2.1.0").await;
    let card = card(&sidecar).header("a2a-version", "1.0").send().await.json;
    assert_eq!(
        json!([card["name"], card["description"], card["version"]]),
        json!(["Helper", "Helps", "2.1.0"])
    );
    let files = json!({"id": "files", "name": "files", "description": "Looks at pictures", "tags": ["files"],
        "inputModes": ["image/*"], "outputModes": card["skills"][1]["outputModes"]});
    assert_eq!(card["skills"][1], files);
    assert_eq!(card["defaultInputModes"], json!(["text/plain", "application/json", "image/*"]));
    assert_eq!(
        card["capabilities"],
        json!({"streaming": true, "pushNotifications": true, "extendedAgentCard": false})
    );
    assert!(
        ["url", "protocolVersion", "securitySchemes"].iter().all(|key| card.get(key).is_none())
    );
}

#[tokio::test]
async fn every_address_follows_the_host_that_was_asked_for() {
    let (_agent, sidecar) = start("auth: none").await;
    let forged = |call: Call| {
        call.header("x-forwarded-proto", "https").header("x-forwarded-host", "other.test")
    };
    for call in [card(&sidecar), card(&sidecar).http2(), forged(card(&sidecar))] {
        let call = call.header("host", "agent.test:8001");
        assert_eq!(addresses(call).await, ["http://agent.test:8001/", "http://agent.test:8001"]);
    }
}

#[tokio::test]
async fn forwarded_headers_count_where_they_are_trusted() {
    let launch = Launch::new(&format!("agent: {{ url: 'http://127.0.0.1:1' }}{SKILLS}"));
    let sidecar = launch.env("A2A_SIDECAR_TRUST_FORWARDED_HEADERS", "true").start().await;
    for (headers, expected) in [
        (&[("x-forwarded-proto", "https")][..], "https://agent.test"),
        (
            &[("x-forwarded-proto", "https, http"), ("x-forwarded-port", "8443")],
            "https://agent.test:8443",
        ),
        (&[("x-forwarded-host", "edge.test"), ("x-forwarded-prefix", "/a/")], "http://edge.test/a"),
        (
            &[("forwarded", "for=x;proto=https;host=\"edge.test:444\", for=y")],
            "https://edge.test:444",
        ),
        (&[("x-forwarded-host", "a@b/c")], "http://agent.test"),
    ] {
        let call = card(&sidecar).header("host", "agent.test");
        let call = headers.iter().fold(call, |call, (name, value)| call.header(name, value));
        assert_eq!(addresses(call).await[1], expected);
    }
    assert!(card(&sidecar).send().await.header("vary").unwrap().contains("X-Forwarded-Host"));
}

#[tokio::test]
async fn the_public_url_always_wins_and_its_prefix_may_stay_on_requests() {
    let (_agent, sidecar) =
        start("public_url: https://edge.test/agents/a/\ntrust_forwarded_headers: true").await;
    let call =
        sidecar.call("GET", &format!("/agents/a{CARD}")).header("x-forwarded-host", "other.test");
    assert_eq!(
        addresses(call).await,
        ["https://edge.test/agents/a/", "https://edge.test/agents/a"]
    );

    let params = say(json!([{"answer": "hi"}]));
    let post = |path, body| sidecar.call("POST", path).header("a2a-version", "1.0").json(body);
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params});
    assert_eq!(answer(&result(post("/agents/a/", request)).await["task"]), "hi");
    assert_eq!(answer(&post("/agents/a/message:send", params).send().await.json["task"]), "hi");
    let task = json!({"task_id": "t", "input": {"message": r#"[{"answer": "hi"}]"#}});
    assert_eq!(post("/agents/a/a2a/tasks", task).send().await.message(), "hi");
    assert_eq!(sidecar.call("GET", "/agents/a/health").send().await.status, 200);
}

#[tokio::test]
async fn a_browser_gets_the_card_under_any_of_its_names_with_no_credentials_and_no_agent() {
    let (agent, sidecar) = start(&tokens()).await;
    drop(agent);
    for path in [
        CARD,
        "/.well-known/agent.json",
        "/a2a/.well-known/agent-card.json",
        "/a2a/.well-known/agent.json",
    ] {
        for (method, status) in [("GET", 200), ("HEAD", 200), ("OPTIONS", 204)] {
            let reply =
                sidecar.call(method, path).header("origin", "https://app.test").send().await;
            assert_eq!(
                (reply.status, reply.header("access-control-allow-origin")),
                (status, Some("*"))
            );
        }
    }
}

#[tokio::test]
async fn an_unchanged_card_is_not_sent_again() {
    let (_agent, sidecar) = start("").await;
    let first = card(&sidecar).send().await;
    assert!(first.header("cache-control").unwrap().contains("max-age"));
    assert_eq!(first.header("vary"), Some("A2A-Version"));
    let again = || card(&sidecar).header("if-none-match", first.header("etag").unwrap());
    assert_eq!(again().send().await.status, 304);
    assert_eq!(again().header("a2a-version", "1.0").send().await.status, 200);
}

#[tokio::test]
async fn with_authentication_both_versions_find_the_scheme_and_the_extended_card() {
    let (_agent, sidecar) = start(&tokens()).await;
    let public = card(&sidecar).send().await.json;
    let (name, scheme) = public["securitySchemes"].as_object().unwrap().iter().next().unwrap();
    assert_eq!(
        (&scheme["type"], &scheme["httpAuthSecurityScheme"]["scheme"]),
        (&json!("http"), &scheme["scheme"])
    );
    assert!(
        public["security"][0]
            .get(name)
            .and(public["securityRequirements"][0]["schemes"].get(name))
            .is_some()
    );

    let extended = || older(&sidecar, "agent/getAuthenticatedExtendedCard", Value::Null);
    assert_eq!(extended().send().await.status, 401);
    assert_eq!(result(extended().bearer(ALICE)).await, public);
    let current = result(sidecar.rpc("GetExtendedAgentCard", Value::Null).bearer(ALICE)).await;
    assert_eq!((&current["skills"], current.get("url")), (&public["skills"], None));
}

#[tokio::test]
async fn an_address_that_cannot_work_is_a_mistake_in_the_settings() {
    let settings = "public_url: https://edge.test/?key=1\npush: { allow: ['http://hooks.test'] }";
    let launch =
        Launch::new(&format!("agent: {{ url: 'http://127.0.0.1:1' }}\n{settings}{SKILLS}"));
    let mistakes = launch.output(&["check"]).await.stderr;
    assert!(mistakes.contains("no query") && mistakes.contains("no scheme"), "{mistakes}");
}

#[tokio::test]
async fn check_prints_the_card_that_is_served() {
    let (_agent, sidecar) = start("public_url: https://edge.test").await;
    let printed = sidecar.launch.output(&["check", "--card"]).await.stdout;
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), card(&sidecar).send().await.json);
}
