//! JWT keys at a URL.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures_util::future::join_all;
use serde_json::json;

use crate::credentials::{Issuer, JWT, WHO, reload, task};
use crate::support::{Agent, Answer, Authority, Launch, Reply, Sidecar, eventually};

struct Setup {
    sidecar: Sidecar,
    server: Agent,
    reply: Arc<Mutex<Reply>>,
    yaml: String,
    _agent: Agent,
}

impl Setup {
    /// The key server has its own authority, and wants a token.
    async fn new(first: Reply, refresh: &str) -> Self {
        let (authority, reply) = (Authority::new(), Arc::new(Mutex::new(first)));
        let current = reply.clone();
        let server =
            Agent::start_at("127.0.0.1:0", Some(authority.server(false)), move |request| {
                match (&*request.target, request.header("authorization")) {
                    ("/keys?v=1", Some("Bearer for-the-keys")) => current.lock().unwrap().clone(),
                    _ => Reply::json(json!({})).status(403),
                }
            })
            .await;
        let source = format!(
            "'{}/keys?v=1', ca: ca.pem, token: for-the-keys, refresh: {refresh}",
            server.url
        );
        let yaml = format!(
            "{WHO}auth: {{ tokens: {{ ops: a-fixed-token }}, {} }}",
            JWT.replace("keys.json", &source)
        );
        let agent = Agent::echo().await;
        let sidecar =
            Launch::new(&yaml).file("ca.pem", authority.pem()).agent(&agent).start().await;
        Self { sidecar, server, reply, yaml, _agent: agent }
    }

    fn serve(&self, reply: Reply) {
        *self.reply.lock().unwrap() = reply;
    }

    async fn show(&self, token: &str) -> Answer {
        task(&self.sidecar).bearer(token).send().await
    }
}

fn keys(issuers: &[&Issuer]) -> Reply {
    Reply::json(json!({ "keys": issuers.iter().map(|issuer| issuer.jwk()).collect::<Vec<_>>() }))
}

#[tokio::test]
async fn a_new_key_works_at_once_and_known_keys_are_not_fetched_again() {
    let (old, new) = (Issuer::new("old"), Issuer::new("new"));
    let setup = Setup::new(keys(&[&old]), "1h").await;
    for subject in ["a", "b", "c"] {
        setup.show(&old.token(subject)).await.result();
    }
    assert_eq!(setup.server.calls(), 1);
    setup.serve(keys(&[&old, &new]));
    setup.show(&new.token("a")).await.result();
    assert_eq!(setup.server.calls(), 2);
}

#[tokio::test]
async fn a_remembered_token_falls_with_its_key() {
    let issuer = Issuer::new("one");
    let (setup, token) = (Setup::new(keys(&[&issuer]), "500ms").await, issuer.token("alice"));
    setup.show(&token).await.result();
    setup.serve(keys(&[]));
    eventually("the token is refused", async || setup.show(&token).await.status == 401).await;
}

#[tokio::test]
async fn unknown_key_ids_cause_at_most_one_fetch_a_second() {
    let (setup, started) = (Setup::new(keys(&[&Issuer::new("one")]), "1h").await, Instant::now());
    for _round in 0..2 {
        let tokens: Vec<_> = (0..30).map(|id| Issuer::new(&id.to_string()).token("eve")).collect();
        let answers = join_all(tokens.iter().map(|token| setup.show(token))).await;
        assert!(answers.iter().all(|answer| answer.status == 401));
    }
    assert!(setup.server.calls() as u64 <= started.elapsed().as_secs() + 1);
}

#[tokio::test]
async fn known_keys_outlast_an_outage_and_a_reload_during_it() {
    let (old, new) = (Issuer::new("old"), Issuer::new("new"));
    let setup = Setup::new(keys(&[&old]), "100ms").await;
    setup.show(&old.token("a")).await.result();
    for broken in [keys(&[]).status(500), Reply::new(200, "text/html", "<html>"), Reply::raw("")] {
        setup.serve(broken);
        let answer = setup.show(&new.token("a")).await;
        answer.failure(503, "overloaded");
        assert_eq!(answer.header("retry-after"), Some("1"));
        setup.show(&old.token("b")).await.result();
    }
    assert!(setup.sidecar.log().contains("the server answered 500"));
    reload(&setup.sidecar, &format!("{}\nname: changed", setup.yaml)).await;
    setup.show(&old.token("c")).await.result();
    setup.serve(keys(&[&new]));
    eventually("the new key works", async || setup.show(&new.token("a")).await.status == 200).await;
}

#[tokio::test]
async fn a_slow_server_holds_up_only_the_tokens_that_need_it() {
    let (old, new) = (Issuer::new("old"), Issuer::new("new"));
    let setup = Setup::new(keys(&[&old]), "1h").await;
    setup.show(&old.token("a")).await.result();
    setup.serve(keys(&[&old, &new]).held());
    let waiting = tokio::spawn(task(&setup.sidecar).bearer(&new.token("a")).send());
    setup.server.called(2).await;
    setup.show(&old.token("b")).await.result();
    setup.show("a-fixed-token").await.result();
    waiting.await.unwrap().failure(503, "overloaded");
    assert_eq!(setup.server.calls(), 2);
    assert!(setup.sidecar.log().contains("no answer in 5 s"));
}

#[tokio::test]
async fn the_sidecar_starts_while_the_server_is_down() {
    let issuer = Issuer::new("one");
    let (setup, token) = (Setup::new(Reply::raw(""), "1h").await, issuer.token("alice"));
    setup.show(&token).await.failure(503, "overloaded");
    setup.serve(keys(&[&issuer]));
    setup.show(&token).await.result();
}
