use serde_json::json;

use crate::fixture::{Admin, STREAMING, launch, message, talker};
use crate::support::{Agent, CHAT, Call, Reply, Sidecar, eventually, free_port};

#[tokio::test]
async fn the_sidecar_is_alive_before_its_agent_and_ready_after_it() {
    let address = format!("127.0.0.1:{}", free_port());
    let launch = launch(&Agent::echo().await, CHAT);
    let sidecar = launch.env("A2A_SIDECAR_AGENT__URL", &format!("http://{address}")).start().await;
    let admin = Admin::of(&sidecar);
    assert_eq!(admin.get("/livez").await.status, 200);
    assert!(admin.turns_unready().await.contains("waiting for the agent: no connection"));

    let _agent = Agent::start_at(&address, None, Agent::echo_reply).await;
    eventually("it is ready", async || admin.get("/readyz").await.status == 200).await;
}

#[tokio::test]
async fn readiness_names_a_failing_health_check_without_its_body() {
    let agent = Agent::replying(Reply::new(500, "text/plain", "private detail")).await;
    let sidecar = launch(&agent, CHAT).env("A2A_SIDECAR_AGENT__HEALTH", "/up").start().await;
    let reason = Admin::of(&sidecar).turns_unready().await;
    assert!(reason.contains("answered 500") && !reason.contains("private"), "{reason}");
}

#[tokio::test]
async fn when_the_agent_exits_first_readiness_fails_liveness_holds_and_streams_end_as_failed() {
    let agent = talker().await;
    let sidecar = launch(&agent, STREAMING).start().await;
    let admin = Admin::of(&sidecar);
    let mut stream = sidecar.rpc("SendStreamingMessage", message("hi")).open().await;
    agent.called(1).await;

    drop(agent);

    let events = stream.rest().await;
    let last = &events.last().unwrap()["result"]["statusUpdate"]["status"];
    assert_eq!(last["state"], "TASK_STATE_FAILED", "{events:?}");
    assert!(admin.turns_unready().await.contains("the agent"));
    assert_eq!(admin.get("/livez").await.status, 200);
}

#[tokio::test]
async fn the_admin_port_changes_nothing_and_serves_no_tasks() {
    let agent = Agent::echo().await;
    let sidecar = launch(&agent, CHAT).start().await;
    let admin = Admin::of(&sidecar);
    for path in ["/drained", "/drain", "/a2a/tasks", "/metrics"] {
        let posted = Call::new(admin.0, "POST", path).json(json!({ "input": "hi" })).send().await;
        assert_eq!(posted.status, 405);
    }
    assert_eq!(admin.get("/tasks").await.status, 404);
    assert_eq!(admin.get("/readyz").await.status, 200);
    assert_eq!(sidecar.get("/metrics").await.status, 404);
    assert_eq!(agent.calls(), 0);
}

#[tokio::test]
async fn there_is_no_admin_port_unless_it_is_set() {
    let sidecar = Sidecar::start(&Agent::echo().await, CHAT).await;
    assert!(sidecar.logged("serving probes and metrics").is_empty());
}

#[tokio::test]
async fn an_admin_port_that_is_taken_is_named() {
    let agent = Agent::echo().await;
    let launch = launch(&agent, CHAT).env("A2A_SIDECAR_ADMIN__LISTEN", &agent.address.to_string());
    let output = launch.output(&["run"]).await;
    assert_eq!(output.code, Some(1));
    assert!(output.stderr.contains("choose another admin.listen"), "{}", output.stderr);
}
