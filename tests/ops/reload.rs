use std::fs;
use std::os::unix::fs::symlink;

use a2a_sidecar::http::tls;
use serde_json::json;

use crate::fixture::{Admin, launch};
use crate::support::{Agent, Authority, CHAT, Launch, Reply, Sidecar, eventually};

const CONFIG: &str = "a2a-sidecar.yaml";

fn signing(signature: &str) -> String {
    CHAT.replace("{{ body.reply }}", &format!("{{{{ body.reply }}}} {signature}"))
}

/// By a rename, so that a slow test cannot leave the file half written.
fn replace(sidecar: &Sidecar, name: &str, content: &str) {
    fs::write(sidecar.launch.path("next"), content).unwrap();
    fs::rename(sidecar.launch.path("next"), sidecar.launch.path(name)).unwrap();
}

/// As the kubelet updates a volume: each file is a link through `..data`, which is swapped.
fn publish(launch: &Launch, version: &str, files: &[(&str, &str)]) {
    fs::create_dir(launch.path(version)).unwrap();
    for (name, content) in files {
        fs::write(launch.path(version).join(name), content).unwrap();
    }
    let old = fs::read_link(launch.path("..data"));
    symlink(version, launch.path("..data_tmp")).unwrap();
    fs::rename(launch.path("..data_tmp"), launch.path("..data")).unwrap();
    if let Ok(old) = old {
        return fs::remove_dir_all(launch.path("").join(old)).unwrap();
    }
    for (name, _) in files {
        let _ = fs::remove_file(launch.path(name));
        symlink(format!("..data/{name}"), launch.path(name)).unwrap();
    }
}

#[tokio::test]
async fn an_edit_applies_to_new_tasks_while_a_running_one_keeps_its_config() {
    let agent = Agent::start(|request| Agent::echo_reply(request).held()).await;
    let sidecar = launch(&agent, &signing("old")).start().await;
    let running = tokio::spawn(sidecar.posting(json!({ "input": "a" })).send());
    agent.called(1).await;

    fs::write(sidecar.launch.path(CONFIG), format!("name: Renamed\n{}", signing("new"))).unwrap();
    Admin::of(&sidecar).reaches("reloads_total", 1.0).await;

    agent.release(2);
    assert_eq!(running.await.unwrap().message(), "echo: a old");
    assert_eq!(sidecar.ask("b").await.message(), "echo: b new");
    assert_eq!(sidecar.get("/.well-known/agent-card.json").await.json["name"], "Renamed");
}

#[tokio::test]
async fn a_swapped_volume_changes_the_config_and_a_token_together_and_drops_no_task() {
    let agent = Agent::echo().await;
    let launch = launch(&agent, "");
    let config = |signature| {
        let tokens = r#"{ steady: steady-secret, rotated: "{{ file('token') }}" }"#;
        format!("auth: {{ tokens: {tokens} }}\n{}", signing(signature))
    };
    publish(&launch, "..1", &[(CONFIG, &config("old")), ("token", "first-secret\n")]);
    let sidecar = launch.start().await;
    let ask = async |token| sidecar.posting(json!({ "input": "a" })).bearer(token).send().await;
    assert_eq!(ask("first-secret").await.message(), "echo: a old");

    publish(&launch, "..2", &[(CONFIG, &config("new")), ("token", "second-secret\n")]);
    eventually("it is reloaded", async || ask("steady-secret").await.message() == "echo: a new")
        .await;

    assert_eq!(ask("second-secret").await.message(), "echo: a new");
    ask("first-secret").await.failure(401, "unauthorized");
}

#[tokio::test]
async fn a_rotated_key_is_used_and_the_old_one_stays_out_of_the_log() {
    let agent =
        Agent::start(|request| Reply::json(json!({ "reply": request.header("x-key") })).held())
            .await;
    let yaml = format!("agent: {{ headers: {{ x-key: \"{{{{ file('key') }}}}\" }} }}\n{CHAT}");
    let launch = launch(&agent, &yaml).file("key", "first-secret").env("RUST_LOG", "debug");
    let sidecar = launch.start().await;
    let running = tokio::spawn(sidecar.posting(json!({ "input": "a" })).send());
    agent.called(1).await;

    replace(&sidecar, "key", "second-secret");
    Admin::of(&sidecar).reaches("reloads_total", 1.0).await;

    agent.release(2);
    assert_eq!(running.await.unwrap().message(), "first-secret");
    assert_eq!(sidecar.ask("b").await.message(), "second-secret");
    let log = sidecar.log();
    assert!(log.contains("[hidden]") && !log.contains("-secret"), "{log}");
}

#[tokio::test]
async fn a_new_certificate_is_served_only_once_its_key_has_come_too() {
    let (old, new) = (Authority::new(), Authority::new());
    let [(cert, key), (new_cert, new_key)] = [&old, &new].map(|ca| ca.issue(&["127.0.0.1"]));
    let agent = Agent::echo().await;
    let yaml = format!("tls: {{ cert: tls.crt, key: tls.key }}\n{CHAT}");
    let sidecar = launch(&agent, &yaml).file("tls.crt", cert).file("tls.key", key).start().await;
    let admin = Admin::of(&sidecar);
    let is_from = async |authority: &Authority| {
        let trust = tls::client(Some(&authority.pem()), None).unwrap();
        sidecar.call("GET", "/health").tls(trust).try_send().await.is_ok()
    };

    replace(&sidecar, "tls.crt", &new_cert);
    admin.reaches("reload_failures_total", 1.0).await;
    assert!(is_from(&old).await);

    replace(&sidecar, "tls.key", &new_key);
    admin.reaches("reloads_total", 1.0).await;
    assert!(is_from(&new).await && !is_from(&old).await);
}

#[tokio::test]
async fn a_bad_config_is_logged_and_counted_once_and_the_old_one_stays() {
    let agent = Agent::echo().await;
    let sidecar = launch(&agent, &signing("old")).start().await;
    let admin = Admin::of(&sidecar);

    replace(&sidecar, CONFIG, &signing("{{ file('signature') }}"));
    admin.reaches("config_current", 0.0).await;
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    assert_eq!(sidecar.ask("a").await.message(), "echo: a old");
    assert_eq!(admin.get("/readyz").await.status, 200);

    // The config itself does not change again.
    replace(&sidecar, "signature", "new");
    admin.reaches("config_current", 1.0).await;
    assert_eq!(sidecar.ask("a").await.message(), "echo: a new");
    assert_eq!(admin.metric("reload_failures_total").await, Some(1.0));
    let [refusal] = &sidecar.logged("the changed config is refused, and the old one stays")[..]
    else {
        panic!("one line is logged");
    };
    assert!(refusal["mistakes"].as_str().unwrap().starts_with("a2a-sidecar.yaml:5"), "{refusal}");
}

#[tokio::test]
async fn a_config_that_is_deleted_stays_in_use() {
    let agent = Agent::echo().await;
    let sidecar = launch(&agent, CHAT).start().await;
    fs::remove_file(sidecar.launch.path(CONFIG)).unwrap();
    Admin::of(&sidecar).reaches("reload_failures_total", 1.0).await;
    assert_eq!(sidecar.ask("a").await.message(), "echo: a");
}

#[tokio::test]
async fn auth_cannot_be_dropped_along_with_a_change_of_the_address() {
    let agent = Agent::echo().await;
    let yaml = format!("listen: 127.0.0.1:0\nauth: {{ tokens: {{ me: my-secret }} }}\n{CHAT}");
    let sidecar = launch(&agent, &yaml).without_env("A2A_SIDECAR_LISTEN").start().await;
    replace(&sidecar, CONFIG, CHAT);
    eventually("it is refused", async || {
        sidecar.log().contains("listen: a change takes a restart")
    })
    .await;
    sidecar.ask("a").await.failure(401, "unauthorized");
}

#[tokio::test]
async fn a_change_of_the_store_is_pointed_out_and_the_rest_applies() {
    let agent = Agent::echo().await;
    let sidecar = launch(&agent, CHAT).start().await;
    replace(&sidecar, CONFIG, &format!("store: memory\n{}", signing("new")));
    Admin::of(&sidecar).reaches("reloads_total", 1.0).await;
    assert_eq!(sidecar.logged("this change takes a restart")[0]["setting"], "store");
    assert_eq!(sidecar.ask("a").await.message(), "echo: a new");
}
