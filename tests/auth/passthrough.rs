//! The methods that need more than a header to be compared, on `agent.passthrough`.

use crate::credentials::{Issuer, JWT, Signer, WHO, now};
use crate::support::{Agent, Launch, Reply, Sidecar};

fn yaml(method: &str, caller: &str) -> String {
    let passthrough = format!("{{ paths: [/v1], callers: ['{caller}'] }}");
    format!("{WHO}auth: {{ {method} }}\nagent: {{ passthrough: {passthrough} }}\n")
}

#[tokio::test]
async fn a_signed_request_passes_once_and_only_with_its_own_body() {
    let (agent, mut client) = (Agent::echo().await, Signer::new());
    let yaml = yaml(&Signer::setting(&[("router", &client)]), "sekuire:router");
    let sidecar = Sidecar::start(&agent, &yaml).await;
    client.connect(|path| sidecar.call("POST", path)).await;
    let call = client.signed(sidecar.call("PUT", "/v1/a"), ["PUT", "/v1/a"], now(), b"signed");

    assert_eq!(call.clone().body("swapped").send().await.status, 401);
    assert_eq!(call.clone().body("signed").send().await.status, 200);
    assert_eq!(call.body("signed").send().await.status, 401);
    let [got] = &agent.requests()[..] else { panic!("the agent got one request") };
    assert_eq!((&*got.text(), got.header("x-sekuire-session")), ("signed", None));
}

#[tokio::test]
async fn a_jwt_stays_behind_and_its_callers_limit_holds_until_the_stream_ends() {
    let (agent, issuer) = (Agent::replying(Reply::sse().data(1).wait()).await, Issuer::new("a"));
    let yaml = yaml(JWT, "jwt:alice") + "limits: { tasks_per_caller: 1 }";
    let sidecar = Launch::new(&yaml).agent(&agent).file("keys.json", issuer.keys()).start().await;
    let call = |name| sidecar.call("GET", "/v1").bearer(&issuer.token(name));

    assert_eq!(call("bob").send().await.status, 403);
    let stream = call("alice").open().await;
    assert_eq!((stream.status, agent.last().header("authorization")), (200, None));
    assert_eq!(call("alice").send().await.status, 429);
}
