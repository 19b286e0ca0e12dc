//! `run -- COMMAND`. A shell script stands for the agent's process, and a mock for its port.

use std::fs;
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::json;

use crate::support::{Agent, CHAT, Launch, Reply, eventually, free_port};

/// Ends with `sleep`, so that nothing outlives a failed test for long.
const FAMILY: &str = r#"
sleep 120 & echo $! > child
(setsid sh -c 'echo $$ > daemon; exec sleep 120' &)
echo $PPID > keeper; echo $$ > agent
exec sleep 120"#;

fn wrapping(yaml: &str, agent: &Agent, script: &str) -> Launch {
    Launch::new(yaml).agent(agent).args(&["run", "--", "sh", "-c", script])
}

async fn written(launch: &Launch, name: &str) -> String {
    let read = || fs::read_to_string(launch.path(name)).unwrap_or_default();
    eventually(&format!("{name} is written"), async || read().ends_with('\n')).await;
    read()
}

async fn pid(launch: &Launch, name: &str) -> Pid {
    Pid::from_raw(written(launch, name).await.trim().parse().unwrap()).unwrap()
}

async fn family(launch: &Launch) -> [Pid; 3] {
    [pid(launch, "agent").await, pid(launch, "child").await, pid(launch, "daemon").await]
}

/// A zombie has ended; whether it is reaped is up to the machine's PID 1.
fn is_running(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

#[tokio::test]
async fn the_agents_output_passes_through() {
    let agent = Agent::echo().await;
    let script = "echo to stdout; echo to stderr >&2; echo > ready; exec sleep 120";
    let sidecar = wrapping(CHAT, &agent, script).start().await;
    written(&sidecar.launch, "ready").await;
    assert_eq!(sidecar.ask("hi").await.message(), "echo: hi");
    assert_eq!(sidecar.stdout(), "to stdout\n");
    assert!(sidecar.log().lines().any(|line| line == "to stderr"));
}

#[tokio::test]
async fn the_port_opens_only_once_the_agent_is_healthy() {
    let is_ready = Arc::new(AtomicBool::new(false));
    let agent = Agent::start({
        let is_ready = is_ready.clone();
        move |_| {
            Reply::json(json!({})).status(if is_ready.load(Ordering::SeqCst) { 200 } else { 503 })
        }
    })
    .await;
    let listen = format!("127.0.0.1:{}", free_port());
    let launch = wrapping(CHAT, &agent, "exec sleep 120")
        .env("A2A_SIDECAR_AGENT__HEALTH", "/health")
        .env("A2A_SIDECAR_LISTEN", &listen);
    let (sidecar, ()) = tokio::join!(launch.start(), async {
        agent.called(3).await;
        assert!(std::net::TcpStream::connect(&listen).is_err());
        is_ready.store(true, Ordering::SeqCst);
    });
    assert_eq!(sidecar.get("/health").await.status, 200);
    assert!(sidecar.logged("waiting for the agent")[0]["reason"].as_str().unwrap().contains("503"));
}

#[tokio::test]
async fn running_tasks_end_before_the_agent_is_signalled() {
    let agent = Agent::start(|request| Agent::echo_reply(request).held()).await;
    let script = "trap 'echo > signalled; exit 1' TERM; echo > ready; sleep 120 & wait";
    let mut sidecar = wrapping(CHAT, &agent, script).start().await;
    written(&sidecar.launch, "ready").await;
    let (answer, ()) = tokio::join!(sidecar.ask("hi"), async {
        agent.called(1).await;
        sidecar.signal(Signal::TERM);
        eventually("it drains", async || sidecar.log().contains("once the running tasks")).await;
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        assert!(!sidecar.launch.path("signalled").exists());
        agent.release(1);
    });
    assert_eq!(answer.message(), "echo: hi");
    assert_eq!(sidecar.exited().await.code(), Some(0));
    assert!(sidecar.launch.path("signalled").exists());
}

#[tokio::test]
async fn ctrl_c_while_waiting_reaches_the_agent_only_as_sigterm() {
    let script = "trap 'echo INT >> got' INT; trap 'echo TERM >> got; exit' TERM; echo > ready; sleep 120 & wait; wait";
    let launch = Launch::new(CHAT)
        .env("A2A_SIDECAR_AGENT__URL", &format!("http://127.0.0.1:{}", free_port()))
        .args(&["run", "--", "sh", "-c", script]);
    let mut command = launch.command();
    command.process_group(0).stderr(std::process::Stdio::null());
    let mut sidecar = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
    written(&launch, "ready").await;
    kill_process_group(Pid::from_raw(sidecar.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
    assert_eq!(sidecar.wait().await.unwrap().code(), Some(0));
    assert_eq!(written(&launch, "got").await, "TERM\n");
}

#[tokio::test]
async fn the_sidecar_exits_with_the_status_of_an_agent_that_dies() {
    let agent = Agent::echo().await;
    let mut sidecar = wrapping(CHAT, &agent, FAMILY).start().await;
    let family = family(&sidecar.launch).await;
    kill_process(family[0], Signal::KILL).unwrap();
    assert_eq!(sidecar.exited().await.code(), Some(137));
    assert_eq!(family.map(is_running), [false; 3]);
}

#[tokio::test]
async fn an_agent_that_never_starts_gives_its_status() {
    let url = format!("http://127.0.0.1:{}", free_port());
    let launch = Launch::new(CHAT).env("A2A_SIDECAR_AGENT__URL", &url);
    assert_eq!(launch.output(&["run", "--", "sh", "-c", "exit 3"]).await.code, Some(3));
    let missing = launch.output(&["run", "--", "no-such-program"]).await;
    assert_eq!(missing.code, Some(127));
    assert!(missing.stderr.contains("cannot start `no-such-program`"), "{}", missing.stderr);
}

#[tokio::test]
async fn wrong_settings_never_start_the_agent() {
    let launch = Launch::new("skils: {}");
    assert_eq!(launch.output(&["run", "--", "touch", "started"]).await.code, Some(1));
    assert!(!launch.path("started").exists());
}

#[tokio::test]
async fn killing_the_sidecar_or_its_keeper_leaves_no_orphan() {
    let agent = Agent::echo().await;
    for kills_keeper in [false, true] {
        let sidecar = wrapping(CHAT, &agent, FAMILY).start().await;
        let (family, keeper) =
            (family(&sidecar.launch).await, pid(&sidecar.launch, "keeper").await);
        assert_eq!(family.map(is_running), [true; 3]);
        match kills_keeper {
            true => kill_process(keeper, Signal::KILL).unwrap(),
            false => sidecar.signal(Signal::KILL),
        }
        eventually("all have ended", async || !family.into_iter().chain([keeper]).any(is_running))
            .await;
    }
}

#[tokio::test]
async fn killing_both_at_once_still_ends_the_agent() {
    let agent = Agent::echo().await;
    let script = "echo $PPID > keeper; echo $$ > agent; exec sleep 120";
    let sidecar = wrapping(CHAT, &agent, script).start().await;
    let (process, keeper) =
        (pid(&sidecar.launch, "agent").await, pid(&sidecar.launch, "keeper").await);
    kill_process(keeper, Signal::STOP).unwrap();
    sidecar.signal(Signal::KILL);
    kill_process(keeper, Signal::KILL).unwrap();
    eventually("the agent has ended", async || !is_running(process)).await;
}

#[tokio::test]
async fn an_agent_that_ignores_sigterm_is_killed() {
    let agent = Agent::echo().await;
    let mut sidecar = wrapping(CHAT, &agent, &format!("trap '' TERM{FAMILY}")).start().await;
    let family = family(&sidecar.launch).await;
    sidecar.signal(Signal::TERM);
    assert_eq!(sidecar.exited().await.code(), Some(0));
    assert_eq!(family.map(is_running), [false; 3]);
}

#[tokio::test]
async fn the_agent_gets_its_own_variables_and_none_of_the_sidecars() {
    let yaml = format!(
        r#"
auth: {{ tokens: {{ one: "{{{{ env.CALLER_TOKEN }}}}", two: "{{{{ env.SHARED_KEY }}}}" }} }}
store: "{{{{ env.HOME }}}}/{{{{ env.STORE_NAME }}}}"
agent: {{ headers: {{ x-key: "{{{{ env.AGENT_KEY }}}}", x-shared: "{{{{ env.SHARED_KEY }}}}" }} }}
{CHAT}"#
    );
    let agent = Agent::echo().await;
    let mut launch = wrapping(&yaml, &agent, "env > partial; mv partial env; exec sleep 120");
    let (passed, withheld) = (
        ["AGENT_KEY", "SHARED_KEY", "MODEL_API_KEY"],
        ["CALLER_TOKEN", "STORE_NAME", "A2A_SIDECAR_AUTH__TOKENS__THREE"],
    );
    for name in passed.iter().chain(&withheld) {
        launch = launch.env(name, &format!("the-long-and-secret-value-of-{name}"));
    }
    let home = launch.path("");
    let sidecar = launch.env("HOME", home.to_str().unwrap()).start().await;
    let seen = written(&sidecar.launch, "env").await;
    let has = |name: &str| seen.lines().any(|line| line.starts_with(name));
    assert_eq!(passed.map(has), [true; 3]);
    assert_eq!(withheld.map(has), [false; 3]);
    assert!(has("HOME=") && !has("A2A_SIDECAR_"));
}
