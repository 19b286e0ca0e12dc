//! Every route and binding, against every method and every way to get it wrong.

use std::sync::Arc;

use futures_util::future::join_all;
use rustls::ClientConfig;
use serde_json::{Value, json};

use crate::credentials::{Issuer, JWT, Signer, TASK, TLS, now, tls_client, with_tls};
use crate::support::{Agent, Answer, Authority, Call, Launch, Sidecar};

/// Every task pauses, so that there is something to read, continue and cancel.
const SKILLS: &str = r#"
push: { allow: [127.0.0.1] }
skills:
  chat:
    request: { body: { message: "{{ text }}" } }
    reply: { ask: "{{ body.reply }}" }
    cancel: { path: /cancel }
"#;

const MINUTE: i64 = 60_000;

#[derive(Clone, Debug)]
struct Route {
    verb: &'static str,
    path: String,
    headers: &'static [(&'static str, &'static str)],
    body: Vec<u8>,
}

type Show<'a> = Box<dyn Fn(Call, &Route) -> Call + 'a>;

/// A sidecar with every method on, and an `alice` in each.
struct Door {
    sidecar: Sidecar,
    agent: Agent,
    webhooks: Agent,
    authority: Authority,
    no_certificate: Arc<ClientConfig>,
    issuer: Issuer,
    signers: [Signer; 2],
}

#[tokio::test]
async fn nothing_gets_through_without_good_credentials() {
    let door = Door::open("*").await;
    let routes = routes("some-task", &door.webhooks.url);
    let logged = || door.sidecar.log().matches("refused: ").count();
    for (name, show) in door.bad_credentials() {
        let before = logged();
        let answers =
            join_all(routes.iter().map(|route| show(door.call(route), route).send())).await;
        for (route, answer) in routes.iter().zip(answers) {
            assert!(is_refused(&answer), "{name} at {route:?}: {answer:?}");
        }
        assert_eq!(logged() - before, routes.len(), "{name}");
    }
    let strangers = Some(Authority::new().issue(&["alice"]));
    for identity in [strangers, Some(door.authority.issue_until(&["alice"], now() / 1000 - 60))] {
        let client = tls_client(&door.authority, identity);
        for route in &routes {
            assert!(door.call(route).tls(client.clone()).try_send().await.is_err(), "{route:?}");
        }
    }
    assert_eq!((door.agent.calls(), door.webhooks.calls()), (0, 0));
}

/// Shows that the table above is refused for its credentials alone.
#[tokio::test]
async fn each_method_opens_every_route_and_a_signature_only_once() {
    let door = Door::open("*").await;
    for (name, show) in door.callers() {
        for route in routes(&door.paused_task(&show).await, &door.webhooks.url) {
            let call = show(door.call(&route), &route);
            let answer = call.clone().open().await;
            let is_served = answer.headers.get("grpc-status").is_none_or(|status| status != "16");
            assert!(is_served && ![401, 403].contains(&answer.status), "{name} at {route:?}");
            if name.starts_with("sekuire:") {
                assert!(is_refused(&call.send().await), "a replay at {route:?}");
            }
        }
    }
    let files = std::fs::read_dir(door.sidecar.launch.path("state/a2a-sidecar")).unwrap();
    let stored: Vec<u8> =
        files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("echo: hi"));
    let kept = format!("{stored}{}{:?}", door.sidecar.log(), door.agent.requests());
    for credential in ["alices-token", "bobs-token", "eyJ0eXAi", &door.signers[0].session] {
        assert!(!kept.contains(credential), "{credential} was stored, logged or passed on");
    }
}

#[tokio::test]
async fn no_caller_reaches_anothers_task_even_under_the_same_name() {
    let door = Door::open("*").await;
    let callers = door.callers();
    for (owner, show_owner) in callers.iter().filter(|(name, _)| name.ends_with("alice")) {
        let id = door.paused_task(show_owner).await;
        let mut routes = routes(&id, &door.webhooks.url);
        routes.retain(|route| {
            format!("{}{}", route.path, String::from_utf8_lossy(&route.body)).contains(&id)
        });
        door.agent.take_requests();
        for (other, show) in callers.iter().filter(|(name, _)| name != owner) {
            let answers =
                join_all(routes.iter().map(|route| show(door.call(route), route).send())).await;
            for (route, answer) in routes.iter().zip(answers) {
                let said = format!("{}{:?}", answer.text, answer.header("grpc-message"));
                assert!(said.contains("task not found"), "{other} at {owner}'s {route:?}: {said}");
            }
            assert!(!door.rpc(show, "ListTasks", json!({})).await.to_string().contains(&id));
        }
        assert_eq!((door.agent.calls(), door.webhooks.calls()), (0, 0));
        let task = door.rpc(show_owner, "GetTask", json!({ "id": id })).await;
        assert_eq!(task["status"]["state"], "TASK_STATE_INPUT_REQUIRED");
    }
}

#[tokio::test]
async fn the_passthrough_list_takes_no_namesake() {
    let door = Door::open("jwt:alice").await;
    for (name, show) in door.callers() {
        for route in passed_through() {
            let status = show(door.call(&route), &route).send().await.status;
            let expected = if name == "jwt:alice" { (200, 1) } else { (403, 0) };
            assert_eq!((status, door.agent.take_requests().len()), expected, "{name}");
        }
    }
}

fn is_refused(answer: &Answer) -> bool {
    answer.status == 401 || answer.header("grpc-status") == Some("16")
}

impl Door {
    async fn open(passes_through: &str) -> Self {
        let (agent, webhooks) = (Agent::echo().await, Agent::echo().await);
        let (authority, issuer) = (Authority::new(), Issuer::new("one"));
        let mut signers = [Signer::new(), Signer::new()];
        let sekuire = Signer::setting(&[("alice", &signers[0]), ("bob", &signers[1])]);
        let tokens = "tokens: { alice: alices-token, bob: bobs-token }";
        let yaml = format!("{SKILLS}{TLS}\nauth: {{ {tokens}, {JWT}, mtls: true, {sekuire} }}");
        let passthrough = format!("{{ paths: [/v1], callers: ['{passes_through}'] }}");
        let yaml = format!("{yaml}\nagent: {{ passthrough: {passthrough} }}");
        let launch = Launch::new(&yaml).file("keys.json", issuer.keys()).agent(&agent);
        let sidecar = with_tls(launch, &authority).start().await;
        let no_certificate = tls_client(&authority, None);
        for signer in &mut signers {
            signer.connect(|path| sidecar.call("POST", path).tls(no_certificate.clone())).await;
        }
        Self { sidecar, agent, webhooks, authority, no_certificate, issuer, signers }
    }

    fn callers(&self) -> Vec<(&'static str, Show<'_>)> {
        let [alice, bob] = &self.signers;
        vec![
            ("alice", header("authorization", "Bearer alices-token")),
            ("bob", header("x-api-key", "bobs-token")),
            ("jwt:alice", bearer(self.issuer.token("alice"))),
            ("jwt:bob", bearer(self.issuer.token("bob"))),
            ("jwt:sekuire:alice!", bearer(self.issuer.token("sekuire:alice"))),
            ("mtls:alice", self.certificate("alice")),
            ("mtls:bob", self.certificate("bob")),
            ("sekuire:alice", signed(alice, |_, _| {})),
            ("sekuire:bob", signed(bob, |_, _| {})),
        ]
    }

    fn bad_credentials(&self) -> Vec<(&'static str, Show<'_>)> {
        let [alice, bob] = &self.signers;
        let then = |name: &'static str, value: String| -> Show<'_> {
            Box::new(move |call, route| signed(alice, |_, _| {})(call, route).header(name, &value))
        };
        let mut all = vec![
            ("nothing", header("x-sekuire-agent-id", "alice")),
            ("an empty token", header("authorization", "Bearer ")),
            ("a wrong token", header("authorization", "Bearer alices-toke")),
            ("a wrong API key", header("x-api-key", "alice")),
            ("another scheme", header("authorization", "Basic alices-token")),
            ("a JWT as an API key", header("x-api-key", self.issuer.token("alice"))),
            ("a session as a token", bearer(alice.session.clone())),
            ("a session alone", header("x-sekuire-session", alice.session.clone())),
            ("a nameless certificate", self.certificate("127.0.0.1")),
            ("an old signature", signed(alice, |_, time| *time -= 6 * MINUTE)),
            ("a signature from the future", signed(alice, |_, time| *time += 9 * MINUTE)),
            ("another verb's signature", signed(alice, |route, _| route.verb = "PUT")),
            ("another path's signature", signed(alice, |route, _| route.path.push('x'))),
            ("another body's signature", signed(alice, |route, _| route.body = b"[]".into())),
            ("another time's signature", then("x-sekuire-timestamp", (now() - 1).to_string())),
            ("another caller's session", then("x-sekuire-session", bob.session.clone())),
            (
                "a prolonged session",
                then("x-sekuire-session", format!("ff{}", &alice.session[2..])),
            ),
            ("a made-up session", then("x-sekuire-session", "ab".repeat(32))),
        ];
        all.extend(self.issuer.bad_tokens().into_iter().map(|(token, why)| (why, bearer(token))));
        all
    }

    fn certificate(&self, name: &str) -> Show<'_> {
        let client = tls_client(&self.authority, Some(self.authority.issue(&[name])));
        Box::new(move |call, _| call.tls(client.clone()))
    }

    fn call(&self, route: &Route) -> Call {
        let call = self.sidecar.call(route.verb, &route.path).body(route.body.clone());
        let call = if route.headers == GRPC { call.http2() } else { call };
        let call = route.headers.iter().fold(call, |call, (name, value)| call.header(name, value));
        call.tls(self.no_certificate.clone())
    }

    async fn rpc(&self, show: &Show<'_>, method: &str, params: Value) -> Value {
        let route = rpc("/", V1, method, &params);
        let answer = show(self.call(&route), &route).send().await;
        assert!(answer.json["result"].is_object(), "{}", answer.text);
        answer.json["result"].clone()
    }

    async fn paused_task(&self, show: &Show<'_>) -> String {
        let sent = self.rpc(show, "SendMessage", json!({ "message": message(None) })).await;
        sent["task"]["id"].as_str().unwrap().to_owned()
    }
}

fn header(name: &'static str, value: impl Into<String>) -> Show<'static> {
    let value = value.into();
    Box::new(move |call, _| call.header(name, &value))
}

fn bearer(token: String) -> Show<'static> {
    header("authorization", format!("Bearer {token}"))
}

/// Signs the request as `change` leaves it.
fn signed(signer: &Signer, change: fn(&mut Route, &mut i64)) -> Show<'_> {
    Box::new(move |call, route| {
        let (mut route, mut time) = (route.clone(), now());
        change(&mut route, &mut time);
        signer.signed(call, [route.verb, &route.path], time, &route.body)
    })
}

type Headers = &'static [(&'static str, &'static str)];
const JSON: Headers = &[("content-type", "application/json")];
const V1: Headers = &[("content-type", "application/json"), ("a2a-version", "1.0")];
const GRPC: Headers = &[("content-type", "application/grpc"), ("te", "trailers")];

fn message(task: Option<&str>) -> Value {
    json!({ "messageId": "m", "role": "ROLE_USER", "parts": [{ "text": "hi" }], "taskId": task.unwrap_or_default() })
}

fn rpc(path: &str, headers: Headers, method: &str, params: &Value) -> Route {
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    Route { verb: "POST", path: path.into(), headers, body: body.to_string().into() }
}

/// Each operation of each binding, aimed at the task `id` if it takes one.
fn routes(id: &str, webhook: &str) -> Vec<Route> {
    let (new, next) =
        (json!({ "message": message(None) }), json!({ "message": message(Some(id)) }));
    let (task, hook) = (json!({ "id": id }), json!({ "taskId": id, "id": "w" }));
    let (path, hooks) = (format!("/tasks/{id}"), format!("/tasks/{id}/pushNotificationConfigs"));
    let current = [
        ("SendMessage", &new, "POST", "/message:send".to_owned()),
        ("SendMessage", &next, "POST", "/message:send".to_owned()),
        ("SendStreamingMessage", &new, "POST", "/message:stream".to_owned()),
        ("SendStreamingMessage", &next, "POST", "/message:stream".to_owned()),
        ("GetTask", &task, "GET", path.clone()),
        ("ListTasks", &json!({}), "GET", "/tasks".to_owned()),
        ("SubscribeToTask", &task, "GET", format!("{path}:subscribe")),
        (
            "CreateTaskPushNotificationConfig",
            &json!({ "taskId": id, "id": "w", "url": webhook }),
            "POST",
            hooks.clone(),
        ),
        ("GetTaskPushNotificationConfig", &hook, "GET", format!("{hooks}/w")),
        ("ListTaskPushNotificationConfigs", &json!({ "taskId": id }), "GET", hooks.clone()),
        ("DeleteTaskPushNotificationConfig", &hook, "DELETE", format!("{hooks}/w")),
        ("GetExtendedAgentCard", &json!({}), "GET", "/extendedAgentCard".to_owned()),
        ("CancelTask", &task, "POST", format!("{path}:cancel")),
    ];
    let old_message = json!({ "kind": "message", "messageId": "m", "role": "user", "taskId": id, "parts": [{ "kind": "text", "text": "hi" }] });
    let old_hook = json!({ "id": id, "pushNotificationConfigId": "w" });
    let older = [
        ("message/send", &json!({ "message": old_message })),
        ("message/stream", &json!({ "message": old_message })),
        ("tasks/get", &task),
        ("tasks/resubscribe", &task),
        (
            "tasks/pushNotificationConfig/set",
            &json!({ "taskId": id, "pushNotificationConfig": { "url": webhook } }),
        ),
        ("tasks/pushNotificationConfig/get", &old_hook),
        ("tasks/pushNotificationConfig/list", &task),
        ("tasks/pushNotificationConfig/delete", &old_hook),
        ("agent/getAuthenticatedExtendedCard", &json!({})),
        ("tasks/cancel", &task),
        // Sekuire's own dialect.
        (
            "tasks/send",
            &json!({ "message": { "role": "user", "parts": [{ "type": "text", "text": "hi" }] } }),
        ),
        ("tasks/get", &json!({ "taskId": id })),
        ("tasks/cancel", &json!({ "taskId": id })),
    ];
    let mut routes = vec![
        Route { verb: "POST", path: "/a2a/tasks".into(), headers: JSON, body: TASK.into() },
        Route { verb: "POST", path: "/a2a/tasks/".into(), headers: &[], body: TASK.into() },
    ];
    routes.extend(passed_through());
    for (method, params, verb, path) in current {
        let body = if verb == "POST" { params.to_string().into() } else { Vec::new() };
        routes.extend([rpc("/", V1, method, params), Route { verb, path, headers: V1, body }]);
        #[cfg(feature = "grpc")]
        routes.push(grpc(method, params));
    }
    routes.extend(older.map(|(method, params)| rpc("/a2a", JSON, method, params)));
    routes
}

fn passed_through() -> [Route; 2] {
    [
        Route { verb: "GET", path: "/v1/models".into(), headers: &[], body: Vec::new() },
        Route { verb: "POST", path: "/v1/chat".into(), headers: JSON, body: TASK.into() },
    ]
}

#[cfg(feature = "grpc")]
fn grpc(method: &str, params: &Value) -> Route {
    use a2a_pb::protojson as pb;

    fn encode<T: prost::Message + serde::de::DeserializeOwned>(params: &Value) -> Vec<u8> {
        T::deserialize(params).unwrap().encode_to_vec()
    }

    let message = match method {
        "SendMessage" | "SendStreamingMessage" => encode::<pb::SendMessageRequest>(params),
        "GetTask" => encode::<pb::GetTaskRequest>(params),
        "SubscribeToTask" => encode::<pb::SubscribeToTaskRequest>(params),
        "CancelTask" => encode::<pb::CancelTaskRequest>(params),
        "CreateTaskPushNotificationConfig" => encode::<pb::TaskPushNotificationConfig>(params),
        "GetTaskPushNotificationConfig" => {
            encode::<pb::GetTaskPushNotificationConfigRequest>(params)
        }
        "ListTaskPushNotificationConfigs" => {
            encode::<pb::ListTaskPushNotificationConfigsRequest>(params)
        }
        "DeleteTaskPushNotificationConfig" => {
            encode::<pb::DeleteTaskPushNotificationConfigRequest>(params)
        }
        _ => Vec::new(),
    };
    let body = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    Route { verb: "POST", path: format!("/lf.a2a.v1.A2AService/{method}"), headers: GRPC, body }
}
