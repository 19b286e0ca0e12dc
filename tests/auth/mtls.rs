use std::sync::Arc;

use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::credentials::{TLS, WHO, assert_refused, now, reload, task, tls_client, with_tls};
use crate::support::{Agent, Authority, Call, Launch, Sidecar, eventually};

async fn start(agent: &Agent, methods: &str) -> (Sidecar, Authority) {
    let (authority, yaml) = (Authority::new(), format!("{WHO}{TLS}\nauth: {{ {methods} }}"));
    (with_tls(Launch::new(&yaml), &authority).agent(agent).start().await, authority)
}

fn task_as(sidecar: &Sidecar, authority: &Authority, names: &[&str]) -> Call {
    task(sidecar).tls(tls_client(authority, Some(authority.issue(names))))
}

#[tokio::test]
async fn the_caller_is_the_spiffe_id_or_else_the_first_dns_name() {
    let agent = Agent::echo().await;
    let (sidecar, authority) = start(&agent, "mtls: true").await;
    for (names, caller) in [
        (&["cart.shop.test", "spiffe://shop.test/cart"][..], "spiffe://shop.test/cart"),
        (&["Cart.Shop.test", "other.test", "https://shop.test/"], "cart.shop.test"),
    ] {
        let call = task_as(&sidecar, &authority, names);
        assert_eq!(call.clone().send().await.message(), format!("echo: mtls:{caller}"));
        assert_eq!(call.http2().send().await.message(), format!("echo: mtls:{caller}"));
    }
}

#[tokio::test]
async fn a_certificate_must_name_one_caller() {
    let agent = Agent::echo().await;
    let (sidecar, authority) = start(&agent, "mtls: {}").await;
    for (names, reason) in [
        (&["127.0.0.1"][..], "no SPIFFE id or DNS name"),
        (&["*.shop.test"], "no SPIFFE id or DNS name"),
        (&["spiffe://shop.test/a", "spiffe://shop.test/b"], "more than one SPIFFE id"),
    ] {
        assert_refused(&sidecar, &task_as(&sidecar, &authority, names).send().await, reason);
    }
    let nobody = tls_client(&authority, None);
    assert_refused(&sidecar, &task(&sidecar).tls(nobody.clone()).send().await, "no credentials");
    assert_eq!(agent.calls(), 0);
    let card = sidecar.call("GET", "/.well-known/agent-card.json").tls(nobody).send().await;
    assert_eq!(card.status, 200);
}

#[tokio::test]
async fn a_list_narrows_who_may_call() {
    let agent = Agent::echo().await;
    let (sidecar, authority) =
        start(&agent, "mtls: { allow: ['spiffe://shop.test/ns/a/*'] }").await;
    let from = |name| task_as(&sidecar, &authority, &[name]).send();
    from("spiffe://shop.test/ns/ab/cart").await.failure(403, "forbidden");
    from("spiffe://shop.test/ns/a/cart").await.result();
}

#[tokio::test]
async fn a_certificate_does_not_stand_in_for_a_wrong_token_or_serve_a_web_page() {
    let agent = Agent::echo().await;
    let (sidecar, authority) = start(&agent, "mtls: true, tokens: { ops: the-token }").await;
    let call = task_as(&sidecar, &authority, &["proxy.test"]);
    assert_refused(&sidecar, &call.clone().bearer("wrong").send().await, "not one of auth.tokens");
    call.clone().header("origin", "https://evil.example").send().await.failure(403, "forbidden");
    assert_eq!(call.bearer("the-token").send().await.message(), "echo: ops");
}

#[tokio::test]
async fn a_certificate_proves_nothing_while_mtls_is_off() {
    let agent = Agent::echo().await;
    let (sidecar, authority) = start(&agent, "mtls: false, tokens: { ops: the-token }").await;
    assert_refused(
        &sidecar,
        &task_as(&sidecar, &authority, &["a.test"]).send().await,
        "no credentials",
    );
}

/// Gives the status of one more request over the same connection.
async fn connect(sidecar: &Sidecar, client: Arc<ClientConfig>) -> impl AsyncFnMut() -> u16 {
    let stream = TcpStream::connect(sidecar.address).await.unwrap();
    let stream = TlsConnector::from(client).connect(sidecar.address.ip().into(), stream).await;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream.unwrap())).await.unwrap();
    tokio::spawn(connection);
    async move || {
        let request = http::Request::get("/tasks?A2A-Version=1.0").header("host", "a");
        sender.ready().await.unwrap();
        sender.send_request(request.body(String::new()).unwrap()).await.unwrap().status().as_u16()
    }
}

#[tokio::test]
async fn an_open_connection_does_not_outlast_its_certificate() {
    let agent = Agent::echo().await;
    let (sidecar, authority) = start(&agent, "mtls: true").await;
    let identity = authority.issue_until(&["a.test"], now() / 1000 + 6);
    let mut ask = connect(&sidecar, tls_client(&authority, Some(identity))).await;
    eventually("the certificate is refused", async || ask().await == 401).await;
    assert!(sidecar.log().contains("expired"));
}

#[tokio::test]
async fn an_open_connection_lasts_as_long_as_its_authority_is_trusted() {
    let (agent, next) = (Agent::echo().await, Authority::new());
    let (sidecar, old) = start(&agent, "mtls: true").await;
    sidecar.launch.clone().file("both.pem", old.pem() + &next.pem()).file("next.pem", next.pem());
    let mut ask = connect(&sidecar, tls_client(&old, Some(old.issue(&["a.test"])))).await;
    assert_eq!(ask().await, 200);
    for (trusted, status) in [("both.pem", 200), ("next.pem", 401)] {
        reload(
            &sidecar,
            &format!("{WHO}{}\nauth: {{ mtls: true }}", TLS.replace("ca.pem", trusted)),
        )
        .await;
        assert_eq!(ask().await, status, "{trusted}");
    }
}
