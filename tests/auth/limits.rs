//! One caller cannot starve the rest.

use serde_json::json;

use crate::credentials::{Issuer, JWT, Signer, WHO, reload, task};
use crate::support::{Agent, Answer, Launch, Sidecar};

fn yaml(limits: &str) -> String {
    format!("{WHO}auth: {{ tokens: {{ alice: a-token, bob: b-token }}, {JWT} }}\nlimits: {limits}")
}

async fn start(agent: &Agent, limits: &str) -> (Sidecar, Issuer) {
    let issuer = Issuer::new("one");
    (Launch::new(&yaml(limits)).file("keys.json", issuer.keys()).agent(agent).start().await, issuer)
}

#[track_caller]
fn retry_after(answer: &Answer) -> u64 {
    answer.failure(429, "rate_limit_exceeded");
    answer.header("retry-after").unwrap().parse().unwrap()
}

/// How many tasks are served before the first 429.
async fn served(sidecar: &Sidecar, token: impl Fn() -> String) -> usize {
    for count in 0..10 {
        let answer = task(sidecar).bearer(&token()).send().await;
        if answer.status != 200 {
            assert!((1..=3600).contains(&retry_after(&answer)));
            return count;
        }
    }
    panic!("there is no limit");
}

#[tokio::test]
async fn each_caller_has_its_own_rate_and_the_most_specific_applies() {
    let agent = Agent::echo().await;
    let limits = "{ rate: 2/h, callers: { alice: { rate: 3/h }, 'jwt:*': { rate: 1/h }, 'jwt:big.*': { rate: 4/h } } }";
    let (sidecar, issuer) = start(&agent, limits).await;
    assert_eq!(served(&sidecar, || "a-token".into()).await, 3);
    assert_eq!(served(&sidecar, || "b-token".into()).await, 2);
    for (subject, expected) in [("alice", 1), ("bob", 1), ("big.one", 4)] {
        assert_eq!(served(&sidecar, || issuer.token(subject)).await, expected, "{subject}");
    }
    assert_eq!(agent.calls(), 11);
    let over_a2a = sidecar.rpc("ListTasks", json!({})).bearer("a-token").send().await;
    assert!(over_a2a.status == 429 && over_a2a.header("retry-after").is_some());
}

#[tokio::test]
async fn waiting_as_long_as_retry_after_says_is_enough() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, &format!("{WHO}limits: {{ rate: 1/2s }}")).await;
    for _attempt in 0..100 {
        let answer = task(&sidecar).send().await;
        if answer.status != 200 {
            tokio::time::sleep(std::time::Duration::from_secs(retry_after(&answer))).await;
            task(&sidecar).send().await.result();
            return;
        }
    }
    panic!("there is no limit");
}

#[tokio::test]
async fn a_caller_runs_only_so_many_tasks_at_once_even_across_a_reload() {
    let agent = Agent::start(|request| match &*request.message() {
        "alice" => Agent::echo_reply(request).held(),
        _ => Agent::echo_reply(request),
    })
    .await;
    let (sidecar, issuer) = start(&agent, "{ tasks_per_caller: 2 }").await;
    let alice = task(&sidecar).bearer("a-token");
    let running = [(); 2].map(|()| tokio::spawn(alice.clone().send()));
    agent.called(2).await;
    assert_eq!(retry_after(&alice.clone().send().await), 1);
    task(&sidecar).bearer("b-token").send().await.result();
    task(&sidecar).bearer(&issuer.token("alice")).send().await.result();

    reload(&sidecar, &yaml("{ tasks_per_caller: 1 }")).await;
    assert_eq!(retry_after(&alice.clone().send().await), 1);
    agent.release(3);
    for answer in running {
        answer.await.unwrap().result();
    }
    crate::support::eventually("a slot is free", async || alice.clone().send().await.status == 200)
        .await;
}

#[tokio::test]
async fn a_reload_refunds_no_requests() {
    let agent = Agent::echo().await;
    let (sidecar, issuer) = start(&agent, "{ rate: 2/h }").await;
    for expected in [2, 0] {
        assert_eq!(served(&sidecar, || "a-token".into()).await, expected);
        assert_eq!(served(&sidecar, || issuer.token("alice")).await, expected);
        reload(&sidecar, &yaml(&format!("{{ rate: 2/h, tasks: 10{expected} }}"))).await;
    }
}

#[tokio::test]
async fn replays_and_forgeries_do_not_use_up_a_clients_rate() {
    let (agent, mut client) = (Agent::echo().await, Signer::new());
    let yaml = format!(
        "{WHO}auth: {{ {} }}\nlimits: {{ rate: 2/h }}",
        Signer::setting(&[("router", &client)])
    );
    let sidecar = Sidecar::start(&agent, &yaml).await;
    client.connect(|path| sidecar.call("POST", path)).await;
    let first = client.task(&sidecar);
    first.clone().send().await.result();
    for refused in [first.clone(), first.body("{}")] {
        refused.send().await.failure(401, "unauthorized");
    }
    client.task(&sidecar).send().await.result();
    assert!(retry_after(&client.task(&sidecar).send().await) > 1000);
}
