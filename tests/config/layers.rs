use std::path::Path;

use crate::support::{Agent, CHAT, Launch};

#[tokio::test]
async fn flags_override_the_environment_which_overrides_the_file() {
    let [in_file, in_environment, in_flag] =
        [Agent::echo().await, Agent::echo().await, Agent::echo().await];
    let file = Launch::new(&format!("{CHAT}store: memory\nagent: {{ url: '{}' }}", in_file.url));
    let environment = file.clone().agent(&in_environment);
    let flag = environment.clone().args(&["run", "--agent", &in_flag.address.to_string()]);
    for (launch, agent) in [(file, &in_file), (environment, &in_environment), (flag, &in_flag)] {
        launch.start().await.ask("hi").await.result();
        assert_eq!(agent.calls(), 1);
    }
}

#[tokio::test]
async fn a_header_from_a_flag_replaces_that_of_the_file_and_may_have_a_dot() {
    let agent = Agent::echo().await;
    let launch = Launch::new(&format!("{CHAT}agent: {{ headers: {{ x-Key: old }} }}"));
    let launch = launch.agent(&agent).args(&["run", "-H", "X-Key: new", "-H", "x.team: a"]);
    launch.start().await.ask("hi").await.result();
    let sent = agent.last();
    assert_eq!(sent.headers.get_all("x-key").iter().collect::<Vec<_>>(), ["new"]);
    assert_eq!(sent.header("x.team"), Some("a"));
}

#[tokio::test]
async fn a_short_token_works_and_draws_a_warning() {
    let agent = Agent::echo().await;
    let tokens = "auth: { tokens: { weak: s3cret, strong: 0123456789abcdef } }";
    let launch = Launch::new(&format!("{CHAT}{tokens}")).agent(&agent);
    let (checked, sidecar) = (launch.output(&["check"]).await, launch.start().await);
    assert_eq!(checked.code, Some(0));
    for said in [checked.stderr, sidecar.log()] {
        assert!(said.contains("auth.tokens.weak: ") && !said.contains("strong"), "{said}");
        assert!(!said.contains("s3cret"));
    }
    sidecar.posting(serde_json::json!({ "input": "hi" })).bearer("s3cret").send().await.result();
}

#[tokio::test]
async fn a_token_in_the_environment_wins_over_auth_none_in_either_order() {
    let launch = Launch::new(&format!("{CHAT}agent: {{ url: 'http://127.0.0.1:1' }}"));
    let (none, token) = ("A2A_SIDECAR_AUTH=none", "A2A_SIDECAR_AUTH__TOKENS__CI=a-token");
    for variables in [[none, token], [token, none]] {
        // `Command` would sort them.
        let mut check = std::process::Command::new("env");
        check.args(variables).arg(launch.command().get_program()).args(["check", "--card"]);
        let card = check.current_dir(launch.path("")).output().unwrap().stdout;
        assert!(String::from_utf8(card).unwrap().contains("securitySchemes"), "{variables:?}");
    }
}

#[tokio::test]
async fn a_token_in_the_environment_replaces_that_of_the_file_however_its_caller_is_spelled() {
    let launch = Launch::new(&format!("{CHAT}auth: {{ tokens: {{ My-App: old }} }}"));
    let launch = launch.env("A2A_SIDECAR_AUTH__TOKENS__MY_APP", "new");
    let agent = Agent::echo().await;
    let sidecar = launch.agent(&agent).start().await;
    for (token, status) in [("old", 401), ("new", 200)] {
        let call = sidecar.posting(serde_json::json!({ "input": "hi" })).bearer(token);
        assert_eq!(call.send().await.status, status, "{token}");
    }
}

#[tokio::test]
async fn a_variable_is_a_list_or_a_switch_only_where_the_setting_is_one() {
    let launch = Launch::new(&format!("{CHAT}agent: {{ url: 'http://127.0.0.1:1' }}"))
        .env("A2A_SIDECAR_NAME", "[beta]")
        .env("A2A_SIDECAR_DESCRIPTION", "true")
        .env("A2A_SIDECAR_TRUST_FORWARDED_HEADERS", "true")
        .env("A2A_SIDECAR_PUSH__ALLOW", r#"[*.svc.cluster.local, "10.0.0.0/8"]"#);
    let output = launch.output(&["check", "--card"]).await;
    assert_eq!(output.stderr, "");
    let card: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    assert!(card["name"] == "[beta]" && card["description"] == "true", "{card}");
}

#[tokio::test]
async fn variables_that_name_no_setting_are_ignored() {
    let agent = Agent::echo().await;
    let launch = Launch::new(CHAT)
        .agent(&agent)
        .env("A2A_SIDECAR_PORT", "tcp://10.0.0.1:8011")
        .env("A2A_SIDECAR_SERVICE_HOST", "10.0.0.1");
    let launch = launch
        .env("A2A_SIDECAR_AGENT__NOTHING", "1")
        .env("A2A_SIDECAR_AUTH__TOKENS__CI", "007")
        .env("A2A_SIDECAR_AGENT__FORWARD_HEADERS", "[x-a, x-b]");
    let sidecar = launch.start().await;
    sidecar
        .posting(serde_json::json!({ "input": "hi" }))
        .bearer("007")
        .header("x-b", "1")
        .send()
        .await
        .result();
    assert_eq!(agent.last().header("x-b"), Some("1"));
}

#[tokio::test]
async fn a_file_that_was_saved_on_windows_works() {
    let agent = Agent::echo().await;
    let yaml = "\u{feff}skills:\n  a:\n    request:\n      body:\n        message: |\n          é\n          {{ text }}\n    reply: { message: '{{ body.reply }}' }\nversion: 1.10\n".replace('\n', "\r\n");
    for bytes in
        [yaml.clone().into_bytes(), yaml.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        let launch = Launch::empty().file("a2a-sidecar.yaml", bytes).agent(&agent);
        assert_eq!(launch.start().await.ask("hi").await.message(), "echo: é\nhi\n");
        let flags =
            a2a_sidecar::config::Flags { agent: Some(agent.url.clone()), ..Default::default() };
        let config = a2a_sidecar::config::Source::file(launch.path("a2a-sidecar.yaml"), flags)
            .load()
            .unwrap();
        assert_eq!(config.settings.version.as_deref(), Some("1.10"));
    }
}

#[tokio::test]
async fn every_example_passes_the_check() {
    let examples: Vec<_> =
        std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("config/examples"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
    assert!(examples.len() >= 4);
    for example in
        examples.iter().filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
    {
        let launch = Launch::empty()
            .env("AGENT_KEY", "an-agent-key")
            .env("SIDECAR_TOKEN", "a-long-sidecar-token");
        let output = launch.output(&["check", "--config", example.to_str().unwrap()]).await;
        assert_eq!((output.code, output.stderr.as_str()), (Some(0), ""), "{}", example.display());
    }
}
