use std::fs;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::fixture::{Bench, SKILLS, scripted};
use crate::support::{Agent, Authority, Launch, PATIENCE, eventually, free_port};

fn parsed(stdout: &str) -> Value {
    assert_eq!(stdout.lines().count(), 1, "{stdout}");
    serde_json::from_str(stdout).unwrap()
}

#[tokio::test]
async fn the_answer_alone_goes_to_standard_output() {
    let bench = Bench::start("").await;
    let output = bench.run(&["send", "héllo", "there"]).await;
    assert_eq!(
        (output.code, &*output.stdout, &*output.stderr),
        (Some(0), "echo: héllo there\n", "")
    );
}

#[tokio::test]
async fn every_protocol_and_every_spelling_of_the_address_works() {
    let bench = Bench::start("").await;
    let address = bench.sidecar.address.to_string();
    let card = format!("http://{address}/.well-known/agent-card.json");
    for (flags, protocol) in [
        (&["--url", &*address][..], "jsonrpc"),
        (&["--url", &card], "jsonrpc"),
        (&["--protocol", "jsonrpc-0.3"], "jsonrpc-0.3"),
        (&["--protocol", "rest"], "rest"),
    ] {
        let output = bench.run(&[&["send", "hi"], flags].concat()).await;
        assert_eq!(output.stdout, "echo: hi\n", "{flags:?}: {}", output.stderr);
        assert_eq!(bench.calls().await[0]["protocol"], protocol);
    }
}

#[tokio::test]
async fn standard_input_is_the_message_or_a_piece_of_it() {
    let bench = Bench::start("").await;
    let terminal = bench.terminal().file("input", "from a file\n");
    for (args, expected) in
        [(&["send"][..], "from a file"), (&["send", "sum up:", "-"], "sum up:\n\nfrom a file")]
    {
        let mut command = tokio::process::Command::from(terminal.clone().args(args).command());
        command.stdin(fs::File::open(terminal.path("input")).unwrap()).output().await.unwrap();
        assert_eq!(bench.agent.last().message(), expected);
    }
    let empty = bench.run(&["send"]).await;
    assert!(empty.code == Some(4) && empty.stderr.contains("nothing to send"), "{}", empty.stderr);
}

#[tokio::test]
async fn data_and_files_travel_both_ways_unchanged() {
    let bench = Bench::start("").await;
    let terminal =
        bench.terminal().file("dot.png", [0x89, 0, 0xff]).file("list.json", "[9007199254740993]");
    for (protocol, saved) in [("jsonrpc", "out/dot.png"), ("jsonrpc-0.3", "out/2-dot.png")] {
        let flags =
            ["--data", "@list.json", "--file", "dot.png", "--save", "out", "--protocol", protocol];
        let output = terminal.output(&[&["send", "--skill", "parts"], &flags[..]].concat()).await;
        assert_eq!(output.stdout, "[9007199254740993]\n", "{}", output.stderr);
        assert_eq!(bench.agent.last().json()["files"][0]["media_type"], "image/png");
        assert_eq!(fs::read(terminal.path(saved)).unwrap(), [0x89, 0, 0xff]);
    }
    for (flag, value, complaint) in
        [("--data", "{city: Oslo}", "not JSON"), ("--file", "absent", "cannot read absent")]
    {
        assert!(terminal.output(&["send", flag, value]).await.stderr.contains(complaint));
    }
}

#[tokio::test]
async fn a_failure_has_its_reason_and_its_own_exit_status() {
    let bench = Bench::start("").await;
    let script = r#"[{"more": "half an"}, {"error": "out of ink"}]"#;
    let output = bench.run(&["send", script]).await;
    assert_eq!((output.code, &*output.stdout), (Some(1), ""));
    assert_eq!(output.stderr, "✗ failed (agent_error): out of ink\n");
    let report = parsed(&bench.run(&["send", "--json", script]).await.stdout);
    assert_eq!(
        [&report["state"], &report["code"], &report["message"]],
        ["failed", "agent_error", "out of ink"]
    );

    let unknown = bench.run(&["send", "--json", "--skill", "paint", "x"]).await;
    assert_eq!((unknown.code, &parsed(&unknown.stdout)["state"]), (Some(4), &json!("error")));
    assert!(unknown.stdout.contains("chat, parts"));
}

#[tokio::test]
async fn a_script_answers_a_question_by_the_id_of_its_task() {
    let bench = Bench::start("").await;
    let script = r#"[{"more": "Let me see."}, {"ask": "Which city?"}]"#;
    let asked = bench.run(&["send", "--json", "--context", "trip", script]).await;
    let report = parsed(&asked.stdout);
    assert_eq!(asked.code, Some(3));
    assert_eq!(
        [&report["state"], &report["message"], &report["context_id"]],
        ["input-required", "Which city?", "trip"]
    );
    let answered =
        bench.run(&["send", "--task", report["task_id"].as_str().unwrap(), "Oslo"]).await;
    assert_eq!((answered.code, &*answered.stdout), (Some(0), "echo: Oslo\n"));
}

#[tokio::test]
async fn a_pipe_gets_no_text_that_the_agent_took_back() {
    let bench = Bench::start("").await;
    let script =
        r#"[{"progress": "thinking"}, {"more": "a draft"}, "wait", {"whole": "the answer"}]"#;
    let release = async {
        eventually("the draft is out", async || {
            bench.api("GET", "calls/1").send().await.json["said"]["text"] == "a draft"
        })
        .await;
        bench.agent.release(1);
    };
    let args = ["send", script];
    let (output, ()) = tokio::join!(bench.run(&args), release);
    assert_eq!((&*output.stdout, &*output.stderr), ("the answer\n", "thinking\n"));
}

#[tokio::test]
async fn a_stream_is_printed_as_it_comes_and_ctrl_c_cancels_its_task() {
    let bench = Bench::start("").await;
    let launch = bench.terminal().args(&["send", "--stream", r#"[{"more": "so far"}, "wait"]"#]);
    let mut command = tokio::process::Command::from(launch.command());
    let mut child =
        command.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let mut start = [0; 6];
    let read = child.stdout.as_mut().unwrap().read_exact(&mut start);
    tokio::time::timeout(PATIENCE, read).await.unwrap().unwrap();
    assert_eq!(&start, b"so far");
    kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
    assert_eq!(child.wait().await.unwrap().code(), Some(130));
    assert_eq!(bench.ended(&json!(1)).await.json["summary"]["state"], "canceled");
}

#[tokio::test]
async fn no_control_character_of_a_server_is_printed() {
    let bench = Bench::start("").await;
    let text = "a\x1b[2Jb\u{9b}c\x07d\re\x7f";
    for key in ["whole", "ask", "error"] {
        let script = json!([{ "progress": text }, { key: text }]).to_string();
        for flags in [&[][..], &["--stream"], &["--json"]] {
            let output = bench.run(&[&["send", &*script], flags].concat()).await;
            let all = output.stdout.clone() + &output.stderr;
            assert!(
                all.contains("[2Jb") && !all.replace('\n', "").contains(char::is_control),
                "{all:?}"
            );
            if flags == ["--json"] && key == "whole" {
                assert_eq!(parsed(&output.stdout)["text"], text);
            }
        }
    }
}

#[tokio::test]
async fn the_token_comes_from_a_flag_the_environment_or_the_settings() {
    let launch =
        Launch::new(&format!("auth: {{ tokens: {{ me: '{{{{ env.MINE }}}}' }} }}{SKILLS}"));
    let bench =
        Bench::launch(launch.env("MINE", "open-sesame"), Agent::start(scripted).await).await;
    assert_eq!(bench.run(&["send", "x"]).await.code, Some(0));

    let stranger = bench.terminal().without_env("MINE");
    let refused = stranger.output(&["send", "x"]).await;
    assert!(refused.code == Some(4) && refused.stderr.contains("--token"), "{}", refused.stderr);
    for flags in [["--token", "open-sesame"], ["-H", "X-API-Key: open-sesame"]] {
        assert_eq!(stranger.output(&[&["send", "x"], &flags[..]].concat()).await.code, Some(0));
    }
    let by_variable = stranger.env("A2A_SIDECAR_TOKEN", "open-sesame");
    assert_eq!(by_variable.output(&["send", "x"]).await.code, Some(0));

    let elsewhere = Agent::echo().await;
    bench.run(&["send", "--url", &elsewhere.url, "x"]).await;
    assert_eq!(elsewhere.last().header("authorization"), None);
}

#[tokio::test]
async fn a_sidecar_with_tls_is_known_by_its_own_certificate() {
    let (authority, agent) = (Authority::new(), Agent::start(scripted).await);
    let [(cert, key), (other, _)] = [(); 2].map(|()| authority.issue(&["agent.example"]));
    let launch = Launch::new(&format!("tls: {{ cert: cert.pem, key: key.pem }}{SKILLS}"));
    let bench = Bench::launch(launch.file("cert.pem", cert).file("key.pem", key), agent).await;
    assert_eq!(bench.run(&["send", "x"]).await.stdout, "echo: x\n");

    let settings = "tls: { cert: other.pem, key: key.pem }";
    let terminal = bench.terminal().file("other.pem", other).file("other.yaml", settings);
    let refused = terminal.output(&["send", "--config", "other.yaml", "x"]).await;
    assert!(refused.stderr.contains("not the one in tls.cert"), "{}", refused.stderr);
}

#[tokio::test]
async fn the_first_token_is_the_first_in_the_file() {
    let tokens = "auth: { tokens: { platform: open-sesame, metrics: other-words } }";
    let bench = Bench::start(tokens).await;
    assert_eq!(bench.run(&["send", "x"]).await.code, Some(0));
    eventually("the task is logged", async || !bench.sidecar.logged("task").is_empty()).await;
    assert_eq!(bench.sidecar.logged("task")[0]["caller"], "platform");
}

#[tokio::test]
async fn certificates_let_a_caller_in_and_each_slip_with_them_is_named() {
    let (authority, agent) = (Authority::new(), Agent::start(scripted).await);
    let settings = "tls: { cert: own.pem, key: own.key, client_ca: ca.pem }\nauth: { mtls: true }";
    let mut launch = Launch::new(&format!("{settings}{SKILLS}")).file("ca.pem", authority.pem());
    for (name, (cert, key)) in [
        ("own", authority.issue(&["127.0.0.1"])),
        ("cart", authority.issue(&["cart.example"])),
        ("stranger", Authority::new().issue(&["cart.example"])),
    ] {
        launch = launch.file(&format!("{name}.pem"), cert).file(&format!("{name}.key"), key);
    }
    let bench = Bench::launch(launch, agent).await;
    let (port, cart) = (bench.sidecar.address.port(), "--cert cart.pem --key cart.key");
    let url = format!("--url https://127.0.0.1:{port}");
    let send = async |flags: &str| {
        let flags: Vec<_> = flags.split_whitespace().collect();
        bench.run(&[&["send", "x"], &flags[..]].concat()).await
    };
    for flags in [cart, &format!("{url} --ca ca.pem {cart}")] {
        let output = send(flags).await;
        assert_eq!(output.stdout, "echo: x\n", "{flags}: {}", output.stderr);
    }
    for (flags, ending) in [
        (format!("{url} {cart}"), "name its authority with --ca"),
        (format!("{url} --ca ca.pem"), "or --cert"),
        ("--cert stranger.pem --key stranger.key".into(), "it may have refused --cert"),
        (format!("--url https://localhost:{port} --ca ca.pem"), "IpAddress(127.0.0.1)"),
        (format!("--url 127.0.0.1:{port} {cart}"), &format!("not for http://127.0.0.1:{port}/")),
        ("--cert cart.pem --key cart.pem".into(), "BEGIN PRIVATE KEY block"),
    ] {
        let output = send(&flags).await;
        assert_eq!(output.code, Some(4), "{flags}");
        assert!(output.stderr.trim_end().ends_with(ending), "{flags}: {}", output.stderr);
    }
    assert_eq!(bench.agent.calls(), 2);
}

#[tokio::test]
async fn with_nothing_running_it_says_how_to_start() {
    let launch = Launch::empty().env("A2A_SIDECAR_LISTEN", &free_port().to_string());
    let output = launch.output(&["send", "x"]).await;
    assert!(
        output.code == Some(4) && output.stderr.contains("`a2a-sidecar run`"),
        "{}",
        output.stderr
    );
}
