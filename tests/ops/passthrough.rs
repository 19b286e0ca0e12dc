use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::fixture::{Admin, launch, talker};
use crate::rollout::drain;
use crate::support::{Agent, CHAT, Launch, PATIENCE, Reply, Sidecar, eventually};

const TOKENS: &str = "auth: { tokens: { legacy: legacy-secret, other: other-secret } }";

fn config(top: &str, passthrough: &str) -> String {
    let headers = "{ x-agent-key: agent-secret }";
    format!("{top}\nagent: {{ headers: {headers}, passthrough: {{ {passthrough} }} }}\n{CHAT}")
}

async fn open(agent: &Agent) -> Sidecar {
    launch(agent, &config("", "paths: [/v1, /docs/*]")).start().await
}

/// Sends bytes that a client library would tidy, and gives all that comes back.
async fn raw(sidecar: &Sidecar, request: &str) -> String {
    let mut stream = TcpStream::connect(sidecar.address).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut reply = Vec::new();
    let _ = tokio::time::timeout(PATIENCE, stream.read_to_end(&mut reply)).await.unwrap();
    String::from_utf8_lossy(&reply).into_owned()
}

#[tokio::test]
async fn a_request_and_its_reply_go_through_unchanged() {
    let reply = Reply::new(418, "image/png", [0xff, 0, 1]).header("content-encoding", "gzip");
    let agent =
        Agent::replying(reply.header("set-cookie", "a=1").header("set-cookie", "b=2")).await;
    let sidecar = open(&agent).await;
    let (target, body) = ("/v1/a%2Fb/c.d?x=%20&y=../z", vec![0xfe; 3 << 20]);
    let call = sidecar.call("PATCH", target).bearer("the-agents-own").header("x-mine", "1");
    for call in [call.clone(), call.http2()] {
        let answer = call.body(body.clone()).send().await;

        assert_eq!((answer.status, &answer.bytes[..]), (418, &[0xff, 0, 1][..]));
        assert_eq!(answer.header("content-encoding"), Some("gzip"));
        assert_eq!(answer.headers.get_all("set-cookie").iter().count(), 2);
        let got = agent.last();
        assert_eq!((&*got.method, &*got.target), ("PATCH", target));
        assert!(got.body == body);
        assert_eq!(got.header("authorization"), Some("Bearer the-agents-own"));
        assert_eq!(got.header("x-mine"), Some("1"));
        assert_eq!(got.header("x-agent-key"), None);
        assert_eq!(got.header("host"), Some(&*agent.address.to_string()));
        assert_eq!(got.header("x-forwarded-host"), Some(&*sidecar.address.to_string()));
    }
}

#[tokio::test]
async fn both_directions_stream_and_a_hang_up_reaches_the_agent() {
    let agent = talker().await;
    let sidecar = open(&agent).await;
    let mut stream = sidecar.call("GET", "/v1/events").open().await;
    assert_eq!(stream.next().await, Some(json!({ "delta": "a" })));
    drop(stream);
    eventually("the agent sees the hang-up", async || agent.hang_ups() == 1).await;

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let sidecar = sidecar.launch.clone().env("A2A_SIDECAR_ADMIN__SOCKET", "second.sock");
    let sidecar = sidecar.env("A2A_SIDECAR_AGENT__URL", &url).start().await;
    let mut caller = TcpStream::connect(sidecar.address).await.unwrap();
    let start = "PUT /v1 HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nfirst piece";
    caller.write_all(start.as_bytes()).await.unwrap();
    let (mut agents_end, mut got) = (listener.accept().await.unwrap().0, Vec::new());
    while !got.ends_with(b"first piece") {
        got.push(tokio::time::timeout(PATIENCE, agents_end.read_u8()).await.unwrap().unwrap());
    }
}

#[tokio::test]
async fn a_reply_that_breaks_off_is_not_passed_on_as_whole() {
    let agent = Agent::replying(Reply::sse().data(1).abort()).await;
    assert!(open(&agent).await.call("GET", "/v1").try_send().await.is_err());
}

#[tokio::test]
async fn no_spelling_of_a_path_gets_outside_the_list() {
    let agent = Agent::echo().await;
    let sidecar = open(&agent).await;
    let status = async |path: &str| {
        let request =
            format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
        raw(&sidecar, &request).await[9..12].to_owned()
    };
    let unlisted = "/admin /v10 /v1admin /V1/x //v1/x /v1%2f..%2fadmin /%761/x /v1;/../admin /./v1 \
        /admin/../v1 /admin?/v1 /v1\\..\\admin http://localhost/admin *";
    for path in unlisted.split(' ') {
        assert!(["400", "404"].contains(&&*status(path).await), "{path}");
    }
    let climbing = ".. ../admin x/../../admin %2e%2e/admin %2E./admin ..%2fadmin ..%5cadmin \
        ..\\admin x\\..\\..\\admin ..;/admin ..%20/admin %20../admin .%20./admin .%09./admin \
        ..%00/admin .../admin %252e%252e/admin %25252e%25252e/admin %252525252e%252525252e/admin \
        %%32%65%%32%65/admin %c0%ae%c0%ae/admin %u002e%u002e/admin %ef%bc%8e%ef%bc%8e/admin \
        %e2%80%a5/admin x%ef%bc%8f..%ef%bc%8f..%ef%bc%8fadmin x%0d%0aHost:%20a ..?x ..#x";
    for rest in climbing.split(' ') {
        assert_eq!(status(&format!("/v1/{rest}")).await, "400", "{rest}");
    }
    assert_eq!(agent.calls(), 0);

    for path in "/v1 /v1/ /v1?x /docs /v1/a..b /v1/.env /v1/100%25 /v1/caf%C3%A9 /v1//x".split(' ')
    {
        assert_eq!((&*status(path).await, &*agent.last().target), ("200", path));
    }
    assert_eq!(status("http://localhost/v1/x").await, "200");
    assert_eq!(agent.last().target, "/v1/x");
}

#[tokio::test]
async fn headers_cannot_name_another_path_or_frame_a_second_request() {
    let agent = Agent::echo().await;
    let sidecar = open(&agent).await;
    let hidden = "GET /admin HTTP/1.1\r\nHost: a\r\n\r\n";
    let request = format!(
        "GET /v1 HTTP/1.1\r\nHost: localhost\r\nConnection: close, x-hop, transfer-encoding\r\n\
         X-Hop: 1\r\nX-Original-URL: /admin\r\nX-Forwarded-For: 192.0.2.1\r\nUpgrade: h2c\r\n\
         Cookie: a=1\r\nCookie: b=2\r\nContent-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n\
         {:x}\r\n{hidden}\r\n0\r\n\r\n",
        hidden.len()
    );
    assert!(raw(&sidecar, &request).await.starts_with("HTTP/1.1 200"));
    let [got] = &agent.requests()[..] else { panic!("the agent got one request") };
    assert_eq!(got.text(), hidden);
    for name in ["x-hop", "x-original-url", "upgrade", "connection", "content-length"] {
        assert_eq!(got.header(name), None, "{name}");
    }
    assert_eq!(got.header("x-forwarded-for"), Some("192.0.2.1, 127.0.0.1"));
    assert_eq!(got.header("cookie"), Some("a=1; b=2"));
}

#[tokio::test]
async fn a_redirect_to_the_agents_own_address_leads_back_through_the_sidecar() {
    let agent = Agent::start(|request| {
        let host = request.header("x-to").or(request.header("host")).unwrap();
        Reply::new(307, "text/plain", "").header("location", &format!("http://{host}/v1/?a=1"))
    })
    .await;
    let sidecar = open(&agent).await;
    assert_eq!(sidecar.get("/v1").await.header("location"), Some("/v1/?a=1"));
    let elsewhere = sidecar.call("GET", "/v1").header("x-to", "login.test").send().await;
    assert_eq!(elsewhere.header("location"), Some("http://login.test/v1/?a=1"));
}

#[tokio::test]
async fn only_listed_callers_pass_and_their_credential_stays_behind() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, &config(TOKENS, "paths: [/v1], callers: [legacy]")).await;
    let call = || sidecar.call("GET", "/v1");
    assert_eq!(call().send().await.status, 401);
    assert_eq!(call().bearer("wrong").send().await.status, 401);
    assert_eq!(call().bearer("other-secret").send().await.status, 403);
    assert_eq!(agent.calls(), 0);

    assert_eq!(call().bearer("legacy-secret").send().await.status, 200);
    assert_eq!(agent.last().header("authorization"), None);
    call().header("x-api-key", "legacy-secret").bearer("the-agents-own").send().await;
    assert_eq!(agent.last().header("x-api-key"), None);
    assert_eq!(agent.last().header("authorization"), Some("Bearer the-agents-own"));
}

#[tokio::test]
async fn the_agents_headers_are_added_when_asked_for_and_replace_the_callers() {
    let agent = Agent::echo().await;
    let yaml = config(TOKENS, "paths: [/v1], callers: ['*'], add_agent_headers: true");
    let call = Sidecar::start(&agent, &yaml).await;
    let headers = [("x-agent-key", "mine"), ("connection", "x-agent-key"), ("user-agent", "old")];
    for (name, value) in headers {
        call.call("GET", "/v1").bearer("other-secret").header(name, value).send().await;
        assert_eq!(Vec::from_iter(agent.last().headers.get_all("x-agent-key")), ["agent-secret"]);
    }
    assert_eq!(agent.last().header("user-agent"), Some("old"));
}

#[tokio::test]
async fn public_paths_need_no_credentials_and_never_cover_the_sidecars_own_routes() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, &config(TOKENS, "paths: [/], public: true")).await;
    sidecar.ask("hi").await.failure(401, "unauthorized");
    assert_eq!(sidecar.get("/tasks").await.status, 401);
    assert_eq!(agent.calls(), 0);
    assert_eq!(sidecar.call("GET", "/any").bearer("the-agents-own").send().await.status, 200);
    assert_eq!(agent.last().header("authorization"), Some("Bearer the-agents-own"));
    assert_eq!(sidecar.get("/").await.status, 200);
}

#[tokio::test]
async fn without_auth_a_web_page_cannot_use_it() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, &config("", "paths: [/v1], public: true")).await;
    for (name, value) in [("origin", "https://page.test"), ("host", "page.test")] {
        assert_eq!(sidecar.call("POST", "/v1").header(name, value).send().await.status, 403);
    }
    assert_eq!(agent.calls(), 0);
}

#[tokio::test]
async fn what_cannot_be_passed_gets_a_clear_refusal() {
    let agent = Agent::start(|request| Agent::echo_reply(request).held()).await;
    let yaml = config("limits: { tasks: 1, client_timeout: 1s }", "paths: [/v1]");
    let launch = Launch::new(&yaml).agent(&agent);
    let sidecar = launch.clone().env("A2A_SIDECAR_AGENT__TIMEOUT", "300ms").start().await;
    assert_eq!(sidecar.get("/v1").await.status, 504);

    let sidecar = launch.start().await;
    let socket = sidecar.call("GET", "/v1").header("upgrade", "websocket").send().await;
    assert_eq!(socket.status, 501);
    let stalled = "PUT /v1 HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nhalf";
    assert!(raw(&sidecar, stalled).await.contains("stalled"));
    agent.take_requests();
    let _first = tokio::spawn(sidecar.call("GET", "/v1").try_send());
    agent.called(1).await;
    assert_eq!(sidecar.get("/v1").await.json["code"], "overloaded");
}

#[tokio::test]
async fn a_drain_waits_for_a_stream_that_is_passing_through() {
    let agent = talker().await;
    let sidecar = open(&agent).await;
    let mut stream = sidecar.call("GET", "/v1").open().await;
    let hook = drain(&sidecar, "0s");
    eventually("it is closed", async || !sidecar.logged("taking no new tasks").is_empty()).await;
    assert_eq!(sidecar.get("/v1").await.status, 503);
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert!(!hook.is_finished());

    agent.release(1);
    assert_eq!(stream.rest().await.len(), 2);
    assert_eq!(Admin::of(&sidecar).get("/drained").await.status, 200);
}

#[tokio::test]
async fn an_endless_stream_holds_up_the_exit_no_longer_than_a_task_could() {
    let agent = talker().await;
    let launch = launch(&agent, &config("", "paths: [/v1]"));
    let mut sidecar = launch.env("A2A_SIDECAR_AGENT__TIMEOUT", "3s").start().await;
    let stream = sidecar.call("GET", "/v1").open().await;
    assert_eq!(stream.status, 200);
    sidecar.signal(Signal::TERM);
    assert!(sidecar.exited().await.success());
}

#[tokio::test]
async fn check_names_each_mistake() {
    let by_task = config(TOKENS, "paths: [/v1], callers: [legacy], add_agent_headers: true")
        .replace("agent-secret", "'{{ caller }}'");
    for (yaml, advice) in [
        (config(TOKENS, "paths: [/v1]"), "say who may use these paths"),
        (config(TOKENS, "paths: [/v1], callers: [legcy]"), "no caller is named `legcy`"),
        (config(TOKENS, "paths: [/v1], callers: [legacy], public: true"), "keep only one"),
        (config(TOKENS, "paths: [/v1], public: true, add_agent_headers: true"), "to anybody"),
        (config("", "paths: []"), "list the paths"),
        (config("", "paths: [v1]"), "`v1` will not do"),
        (config("", "paths: [/v1/*/chat]"), "will not do"),
        (config("", "paths: [/v1/..]"), "will not do"),
        (by_task, "x-agent-key needs a task"),
    ] {
        let launch = Launch::new(&yaml).env("A2A_SIDECAR_AGENT__URL", "http://127.0.0.1:1");
        let output = launch.output(&["check"]).await;
        assert!(output.code == Some(1) && output.stderr.contains(advice), "{}", output.stderr);
    }
}
