use std::process::Stdio;

use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::fixture::{Bench, SKILLS, scripted};
use crate::support::{Agent, CHAT, Launch, Output, PATIENCE, Reply, Sidecar, free_port};

/// The signs of the nine checks, in order.
fn signs(output: &Output) -> String {
    output
        .stdout
        .lines()
        .filter_map(|line| line.chars().next())
        .filter(|sign| "✓✗-".contains(*sign))
        .collect()
}

#[track_caller]
fn assert_finds(output: &Output, expected: &str, words: &str) {
    assert_eq!(signs(output), expected, "{}{}", output.stdout, output.stderr);
    assert_eq!(output.code, Some(i32::from(expected.contains('✗'))));
    assert_eq!(output.stdout.matches("Fix:").count(), expected.matches('✗').count());
    assert!(output.stdout.contains(words), "{}", output.stdout);
}

/// Runs doctor with a manifest that the running sidecar has not read.
async fn with_manifest(bench: &Bench, provides: &str, upstream: &str, skills: &str) -> Output {
    let manifest = format!(
        "capabilities: {{ provides: {provides} }}\na2a: {{ upstream_url: '{upstream}/a2a/tasks' }}"
    );
    let settings = format!("manifest: sekuire.yml{SKILLS}{skills}");
    let terminal = bench.terminal().file("sekuire.yml", manifest).file("platform.yaml", settings);
    terminal.output(&["doctor", "--config", "platform.yaml"]).await
}

#[tokio::test]
async fn a_good_set_up_gets_nine_ticks_and_one_announced_run() {
    let bench = Bench::start("").await;
    let output =
        with_manifest(&bench, "[chat, parts]", &format!("http://{}", bench.sidecar.address), "")
            .await;
    assert_finds(&output, "✓✓✓✓✓✓✓✓✓", "No problems");
    assert!(
        output.stdout.find("really runs the agent").unwrap()
            < output.stdout.find("A success").unwrap()
    );
    assert_eq!(bench.agent.calls(), 1);
}

#[tokio::test]
async fn no_run_leaves_the_agent_alone() {
    let bench = Bench::start("auth: { tokens: { me: open-sesame } }").await;
    assert_finds(&bench.run(&["doctor", "--no-run"]).await, "✓✓✓✓✓--✓-", "manifest: sekuire.yml");
    assert_eq!(bench.agent.calls(), 0);
    assert_finds(&bench.run(&["doctor", "--token", "wrong"]).await, "✓✓✓✓✓--✓✗", "--token");
}

#[tokio::test]
async fn an_upstream_url_that_leads_elsewhere_gets_a_cross_and_no_token() {
    let bench = Bench::start("").await;
    let output = with_manifest(&bench, "[chat]", &bench.agent.url, "").await;
    assert_finds(&output, "✓✓✓✓✓✓✗✓✓", "not an a2a-sidecar");

    let twin = Sidecar::start(&bench.agent, SKILLS).await;
    let output = with_manifest(&bench, "[chat]", &format!("http://{}", twin.address), "").await;
    assert_finds(&output, "✓✓✓✓✓✓✗✓✓", "another a2a-sidecar");

    let output =
        with_manifest(&bench, "[chat]", &format!("http://{}/v1", bench.sidecar.address), "").await;
    assert_finds(&output, "✓✓✓✓✓✓✗✓✓", "a path that it does not serve");

    let stranger = Agent::echo().await;
    with_manifest(&bench, "[chat]", &stranger.url, "").await;
    bench.run(&["doctor", "--config", "platform.yaml", "--token", "open-sesame"]).await;
    assert!(stranger.calls() == 2 && stranger.last().header("authorization").is_none());
}

#[tokio::test]
async fn a_name_that_the_running_sidecar_lacks_gets_a_cross() {
    let bench = Bench::start("").await;
    let own = format!("http://{}", bench.sidecar.address);
    let newer = "  paint: { request: { path: /paint }, reply: { message: '{{ raw }}' } }";
    assert_finds(
        &with_manifest(&bench, "[chat, paint]", &own, newer).await,
        "✓✓✓✓✓✗✓✓✓",
        "does not serve paint",
    );
    assert_finds(
        &with_manifest(&bench, "[chta]", &own, "").await,
        "✗--------",
        "`chta` is not a skill",
    );
}

#[tokio::test]
async fn a_public_url_that_leads_nowhere_gets_a_cross() {
    let bench = Bench::start(&format!("public_url: http://127.0.0.1:{}", free_port())).await;
    assert_finds(&bench.run(&["doctor"]).await, "✓✓✓✗✓--✓✓", "set `public_url`");
}

#[tokio::test]
async fn a_wrong_mapping_is_explained() {
    let launch = Launch::new(&CHAT.replace("body.reply", "body.answer"));
    let bench = Bench::launch(launch, Agent::echo().await).await;
    assert_finds(
        &bench.run(&["doctor", "Good morning"]).await,
        "✓✓✓✓✓--✓✗",
        "the keys there are: reply",
    );
    assert_eq!(bench.agent.last().message(), "Good morning");
}

#[tokio::test]
async fn what_is_not_running_is_named() {
    let agent = Agent::start(scripted).await;
    let launch = Launch::new(SKILLS).env("A2A_SIDECAR_LISTEN", &free_port().to_string());
    let down = format!("http://127.0.0.1:{}", free_port());
    assert_finds(
        &launch.output(&["doctor", "--agent", &down]).await,
        "✓✗✗------",
        "start the agent",
    );
    let taken = ["doctor", "--agent", &agent.url, "--listen", &agent.address.to_string()];
    assert_finds(&launch.output(&taken).await, "✓✓✗------", "another program listens");
}

#[tokio::test]
async fn a_sidecar_that_found_its_own_mapping_is_checked_with_the_same_flags() {
    let agent = Agent::start(|request| match &*request.target {
        "/v1/models" => Reply::json(json!({ "object": "list", "data": [{ "id": "m" }] })),
        "/v1/chat/completions" => {
            Reply::json(json!({ "choices": [{ "message": { "content": "fine" } }] }))
        }
        _ => Reply::json(json!({})).status(404),
    });
    let bench = Bench::launch(Launch::empty(), agent.await).await;
    assert_finds(&bench.run(&["doctor"]).await, "✓✓✓✓✓--✓✓", "fine");
}

#[tokio::test]
async fn on_a_terminal_the_agent_runs_only_if_the_person_agrees() {
    let bench = Bench::start("").await;
    for (flag, typed, calls) in
        [("", "n\n", 0), ("", "\x04", 0), ("", "\n", 1), ("", "Y\n", 1), ("--yes", "n\n", 1)]
    {
        let doctor = bench.terminal().command();
        // `script` lends a command a terminal.
        let mut child = tokio::process::Command::new("script")
            .args(["-qec", &format!("\"$SIDECAR\" doctor {flag}"), "/dev/null"])
            .envs(doctor.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .env("SIDECAR", doctor.get_program())
            .current_dir(bench.terminal().path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut keyboard = child.stdin.take().unwrap();
        keyboard.write_all(typed.as_bytes()).await.unwrap();
        let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await;
        let screen = String::from_utf8(output.unwrap().unwrap().stdout).unwrap();
        assert_eq!(screen.contains("Run it?"), flag.is_empty(), "{screen}");
        assert!(screen.contains("No problems"), "{screen}");
        assert_eq!(bench.agent.take_requests().len(), calls, "{typed:?}");
    }
}

#[tokio::test]
async fn a_reader_that_has_gone_causes_no_panic() {
    let bench = Bench::start("").await;
    for args in [&["doctor"][..], &["check", "--card"], &["schema"]] {
        let mut command = tokio::process::Command::from(bench.terminal().args(args).command());
        let command = command.stdout(std::io::pipe().unwrap().1).stderr(Stdio::piped());
        let output = command.spawn().unwrap().wait_with_output().await.unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]), "{args:?}");
    }
}
