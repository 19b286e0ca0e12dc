//! `history`, `saved`, `notes` and `conversation`.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::{Agent, Answer, Reply, Sidecar};

const REMEMBERING: &str = r#"
skills:
  chat:
    request:
      body: { message: "{{ text }}", history: "{{ history }}", saved: "{{ saved }}", id: "{{ conversation }}", note: "{{ notes.seen }}" }
    reply:
      - note: { seen: true }
        save: { a: "{{ body.a }}", b: "{{ body.b }}" }
      - message: "{{ body.reply }}"
"#;

async fn say(sidecar: &Sidecar, text: &str, context: Value) -> Answer {
    sidecar.post(json!({ "input": text, "context": context })).await
}

fn contents(request: &Value) -> Vec<&str> {
    request["history"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["content"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn history_and_saved_values_survive_a_crash_and_leave_out_failed_turns() {
    let mut rig = Rig::new(REMEMBERING).await;
    rig.will([Reply::json(json!({ "reply": "r1", "a": 1, "b": 2 }))]).say("q1").await.result();
    rig.will([Reply::json(json!({})).status(500)]).error().await;
    rig.will([Reply::json(json!({ "reply": "r2", "b": null }))]).say("q2").await.result();
    let id = rig.sent()["id"].take();
    rig.sidecar = rig.sidecar.crash_and_restart().await;
    rig.will([Reply::json(json!({ "reply": "r3" }))]).say("q3").await.result();
    let history = json!([
        { "role": "user", "content": "q1" }, { "role": "assistant", "content": "r1" },
        { "role": "user", "content": "q2" }, { "role": "assistant", "content": "r2" },
    ]);
    assert_eq!(
        rig.sent(),
        json!({ "message": "q3", "history": history, "saved": { "a": 1 }, "id": id })
    );
}

#[tokio::test]
async fn another_context_or_another_user_is_another_conversation() {
    let agent = Agent::echo().await;
    let sidecar = Sidecar::start(&agent, REMEMBERING).await;
    let mut ids = std::collections::HashSet::new();
    for (context, user) in [("c", "u1"), ("d", "u1"), ("c", "u2")] {
        say(&sidecar, "hi", json!({ "context_id": context, "user_id": user })).await.result();
        assert_eq!(agent.last().json()["history"], json!([]));
        assert!(
            ids.insert(agent.last().json()["id"].as_str().unwrap().parse::<uuid::Uuid>().unwrap())
        );
    }
}

#[tokio::test]
async fn the_oldest_exchanges_leave_a_full_history_whole() {
    let agent = Agent::echo().await;
    let sidecar =
        Sidecar::start(&agent, &format!("limits: {{ history: 1KiB }}{REMEMBERING}")).await;
    let text = |turn: usize| turn.to_string().repeat(200);
    for turn in 1..=6 {
        say(&sidecar, &text(turn), json!({ "context_id": "c" })).await.result();
    }
    let expected = [4, 5].map(|turn| [text(turn), format!("echo: {}", text(turn))]).concat();
    assert_eq!(contents(&agent.last().json()), expected);
}

#[tokio::test]
async fn turns_that_run_together_all_leave_their_exchange_and_their_values() {
    let agent = Agent::start(|request| {
        Reply::json(json!({ "reply": request.message().to_uppercase(), request.message(): true }))
            .held()
    })
    .await;
    let sidecar = Sidecar::start(&agent, REMEMBERING).await;
    let words = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let turns = join_all(words.map(|word| say(&sidecar, word, json!({ "context_id": "c" }))));
    tokio::join!(turns, async {
        agent.called(words.len()).await;
        agent.release(words.len() + 1);
    });
    say(&sidecar, "last", json!({ "context_id": "c" })).await.result();
    let last = agent.last().json();
    let mut exchanges: Vec<_> = contents(&last).chunks(2).map(<[_]>::concat).collect();
    exchanges.sort();
    assert_eq!(exchanges, ["aA", "bB", "cC", "dD", "eE", "fF", "gG", "hH"]);
    assert_eq!(last["saved"], json!({ "a": true, "b": true }));
}

#[tokio::test]
async fn one_at_a_time_holds_back_only_the_same_conversation_and_cancels_before_going_on() {
    let rig = Rig::new(
        r#"skills:
          chat:
            one_at_a_time: true
            before: { save: { running: "{{ text }}" } }
            request: { path: "/{{ text }}" }
            reply: { message: ok }
            cancel: { path: "/stop/{{ saved.running }}" }"#,
    )
    .await;
    let first = rig.will([Reply::json(json!({})).held()]).send("first", false).await;
    rig.agent.called(1).await;
    let (waiting, second) = (rig.send("waiting", false).await, rig.send("second", false).await);
    rig.sidecar.ask("elsewhere").await.result();
    rig.cancel(&waiting["id"]).await;
    // A turn learns of its cancel from the store, a moment after the caller has the reply.
    crate::support::eventually("the waiting turn has stopped", async || {
        rig.sidecar.log().contains(r#""outcome":"canceled""#)
    })
    .await;
    rig.cancel(&first["id"]).await;
    crate::support::eventually("the second turn has completed", async || {
        rig.task(&second["id"]).await["status"]["state"] == "TASK_STATE_COMPLETED"
    })
    .await;
    assert_eq!(rig.calls(), ["POST /first", "POST /elsewhere", "POST /stop/first", "POST /second"]);
}
