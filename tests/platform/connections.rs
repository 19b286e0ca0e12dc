//! Reaching the agent, and being reached.

use std::time::Duration;

use a2a_sidecar::http::tls;
use serde_json::json;

use crate::support::{Agent, Authority, CHAT, Launch, Reply, Sidecar, eventually, free_port};

#[tokio::test]
async fn a_connection_is_used_again() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    for number in 0..20 {
        assert_eq!(sidecar.ask(&number.to_string()).await.message(), format!("echo: {number}"));
    }
    assert!(agent.connections() < 10, "{} connections", agent.connections());
}

#[tokio::test]
async fn tasks_that_arrive_as_the_agent_closes_idle_connections_run_once() {
    let run = async |limit: u64| {
        let agent =
            Agent::start(move |request| Agent::echo_reply(request).close_when_idle(limit)).await;
        let sidecar = Sidecar::start(&agent, CHAT).await;
        sidecar.ask("first").await.result();
        tokio::time::sleep(Duration::from_millis(limit)).await;
        assert_eq!(sidecar.ask("second").await.message(), "echo: second");
        assert_eq!(agent.calls(), 2);
    };
    tokio::join!(run(2000), run(5000));
}

#[tokio::test]
async fn a_request_that_the_agent_may_have_had_is_not_sent_again() {
    let agent = Agent::start(|request| {
        if request.message() == "drop" { Reply::raw("") } else { Agent::echo_reply(request) }
    })
    .await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    sidecar.ask("warm").await.result();
    sidecar.ask("drop").await.failure(502, "agent_error");
    assert_eq!(agent.calls(), 2);
}

#[tokio::test]
async fn localhost_reaches_an_agent_on_either_loopback_address() {
    // A machine without IPv6 can have no agent on ::1.
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    for address in ["127.0.0.1:0", "[::1]:0"].into_iter().take(1 + usize::from(has_ipv6)) {
        let agent = Agent::start_at(address, None, Agent::echo_reply).await;
        let sidecar = Launch::new(CHAT)
            .env("A2A_SIDECAR_AGENT__URL", &format!("http://localhost:{}", agent.address.port()))
            .start()
            .await;
        assert_eq!(sidecar.ask("hi").await.message(), "echo: hi", "{address}");
    }
}

#[tokio::test]
async fn a_redirect_is_followed_on_the_same_origin_only() {
    let other = Agent::echo().await;
    let elsewhere = other.url.clone();
    let agent = Agent::start(move |request| {
        let moved = |status, to: &str| Reply::new(status, "text/plain", "").header("location", to);
        match (&*request.target, &*request.message()) {
            (_, "loop") => moved(307, "/chat"),
            ("/chat", "relative") => moved(307, "/chat/"),
            ("/chat", "absolute") => {
                moved(308, &format!("http://{}/chat/", request.header("host").unwrap()))
            }
            ("/chat", "found") => moved(302, "/chat/"),
            ("/chat", _) => moved(307, &elsewhere),
            _ => Agent::echo_reply(request),
        }
    })
    .await;
    let sidecar = Sidecar::start(&agent, CHAT).await;
    for how in ["relative", "absolute"] {
        assert_eq!(sidecar.ask(how).await.message(), format!("echo: {how}"));
    }
    for how in ["away", "found", "loop"] {
        sidecar.ask(how).await.failure(502, "agent_error");
    }
    assert_eq!(other.calls(), 0);
}

#[tokio::test]
async fn a_task_waits_briefly_for_an_agent_that_is_starting() {
    let address = format!("127.0.0.1:{}", free_port());
    let sidecar =
        Launch::new(CHAT).env("A2A_SIDECAR_AGENT__URL", &format!("http://{address}")).start().await;
    assert_eq!(sidecar.get("/health").await.status, 503);
    let late_agent = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Agent::start_at(&address, None, Agent::echo_reply).await
    };
    let (answer, agent) = tokio::join!(sidecar.ask("hi"), late_agent);
    assert_eq!(answer.message(), "echo: hi");
    eventually("the sidecar is healthy", async || sidecar.get("/health").await.status == 200).await;

    drop(agent);
    eventually("the sidecar is unhealthy", async || sidecar.get("/health").await.status == 503)
        .await;
    assert_eq!(
        sidecar.ask("hi").await.failure(503, "agent_unavailable"),
        "the agent cannot be reached"
    );
    assert!(sidecar.log().contains(&address));
}

#[tokio::test]
async fn health_follows_the_agents_own_check() {
    let agent = Agent::replying(Reply::json(json!({})).status(503)).await;
    let sidecar = Sidecar::start(&agent, &format!("{CHAT}agent: {{ health: /ready }}")).await;
    assert_eq!(sidecar.get("/health").await.status, 503);
    assert_eq!((agent.last().method.as_str(), agent.last().target.as_str()), ("GET", "/ready"));
}

#[tokio::test]
async fn https_to_the_agent_checks_its_certificate() {
    let authority = Authority::new();
    let agent =
        Agent::start_at("127.0.0.1:0", Some(authority.server(false)), Agent::echo_reply).await;
    let launch =
        Launch::new(&format!("{CHAT}store: memory")).agent(&agent).file("ca.pem", authority.pem());
    launch.start().await.ask("hi").await.failure(503, "agent_unavailable");
    assert_eq!(agent.calls(), 0);
    for (name, value) in [("A2A_SIDECAR_AGENT__TLS__CA", "ca.pem"), ("SSL_CERT_FILE", "ca.pem")] {
        assert_eq!(
            launch.clone().env(name, value).start().await.ask("hi").await.message(),
            "echo: hi"
        );
    }
}

#[tokio::test]
async fn the_agent_can_demand_a_client_certificate() {
    let authority = Authority::new();
    let (certificate, key) = authority.issue(&["sidecar.test"]);
    let agent =
        Agent::start_at("127.0.0.1:0", Some(authority.server(true)), Agent::echo_reply).await;
    let launch = Launch::new(&format!(
        "{CHAT}agent: {{ tls: {{ ca: ca.pem, cert: cert.pem, key: key.pem }} }}"
    ))
    .agent(&agent);
    let sidecar = launch
        .file("ca.pem", authority.pem())
        .file("cert.pem", certificate)
        .file("key.pem", key)
        .start()
        .await;
    assert_eq!(sidecar.ask("hi").await.message(), "echo: hi");
}

#[tokio::test]
async fn both_versions_of_http_are_served_with_and_without_tls() {
    let (agent, authority) = (Agent::echo().await, Authority::new());
    let (certificate, key) = authority.issue(&["127.0.0.1"]);
    let plain = Sidecar::start(&agent, CHAT).await;
    let launch =
        Launch::new(&format!("{CHAT}tls: {{ cert: cert.pem, key: key.pem }}")).agent(&agent);
    let secure = launch.file("cert.pem", certificate).file("key.pem", key).start().await;
    let task = json!({ "input": "hi" });
    for call in [
        plain.posting(task.clone()),
        secure.posting(task.clone()).tls(tls::client(Some(&authority.pem()), None).unwrap()),
    ] {
        assert_eq!(call.clone().send().await.message(), "echo: hi");
        assert_eq!(call.http2().send().await.message(), "echo: hi");
    }
    assert!(secure.posting(task).try_send().await.is_err());
}
