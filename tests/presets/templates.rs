//! The parts of the template language that presets lean on.

use serde_json::json;

use crate::rig::Rig;
use crate::support::{Agent, Launch, Reply, Sidecar};

#[tokio::test]
async fn merged_objects_give_way_to_later_ones_and_to_written_keys() {
    let rig = Rig::new(
        r#"skills:
          chat:
            request: { body: { $merge: [{ a: 1, b: 1 }, "{{ metadata.none }}", "{{ data }}"], c: 3 } }
            reply: { message: ok }"#,
    )
    .await;
    rig.say(json!([{ "data": { "b": 2, "c": 2, "$merge": "{{ env.HOME }}" } }])).await.result();
    assert_eq!(rig.sent(), json!({ "a": 1, "b": 2, "c": 3, "$merge": "{{ env.HOME }}" }));
    let refusal = rig.say(json!([{ "data": "text" }])).await;
    assert_eq!(refusal.failure(400, "invalid_request"), "`data` must be a JSON object");
}

#[tokio::test]
async fn the_prompt_has_the_other_keys_of_a_platform_tasks_input() {
    let rig = Rig::new(
        r#"skills: { chat: { request: { body: "{{ prompt }}" }, reply: { message: ok } } }"#,
    )
    .await;
    rig.sidecar.post(json!({ "input": { "message": "sum up", "words": 5 } })).await.result();
    assert_eq!(rig.sent(), "sum up\n{\"words\":5}");
}

#[tokio::test]
async fn a_variable_counts_when_it_is_only_sliced_or_set_from_itself() {
    let rig = Rig::new(
        r#"skills:
          chat:
            request:
              body: ["{{ text[:3] }}", "{{ history[-1:] }}", "{% set text = text | upper %}{{ text }}"]
            reply: { message: "{{ body.reply[1:] }}" }"#,
    )
    .await;
    let reply = Reply::json(json!({ "reply": ">ok" }));
    assert_eq!(rig.will([reply.clone()]).say("hello").await.message(), "ok");
    rig.will([reply]).say("again").await.result();
    assert_eq!(rig.sent(), json!(["aga", [{ "role": "assistant", "content": "ok" }], "AGAIN"]));
}

#[tokio::test]
async fn a_condition_holds_just_when_minijinja_says_so() {
    let conditions = [
        "data.a or data.b and data.c",
        "not data.a and not data.b or data.c",
        "not data.a == 'x'",
        "not data.a in ['x', 'y']",
        "data.a == 'x' or(data.b)",
        "data.a == 'x' ~ 'y'",
        "data.a == '1'",
        "data.a == 'x or y'",
        "data.a in ['x, y', 'xy']",
        "data.a in ['x'] + ['y']",
        "data.a or data.b if data.c else false",
        "data.a or(data.b)if(data.c)else false",
        "(data.a or data.b) and data.order and data.c",
        "env.NOT_SET is defined and env.NOT_SET == data.a or data.b",
    ];
    // In brackets, a condition is left to minijinja as a whole.
    let list = |form: fn(&str) -> String| {
        conditions.map(|condition| json!({ "$if": form(condition), "$value": condition }))
    };
    let body = json!([list(str::to_owned), list(|condition| format!("({condition})"))]);
    let skill = json!({ "request": { "body": body }, "reply": { "message": "ok" } });
    let rig = Rig::new(&json!({ "skills": { "chat": skill } }).to_string()).await;
    let mut held = std::collections::HashSet::new();
    for a in
        json!([null, "", "x", "y", "xy", "1", 1, "x or y", "x, y", [], ["x"]]).as_array().unwrap()
    {
        for (b, c) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            rig.say(json!([{ "data": { "a": a, "b": b, "c": c, "order": true } }])).await.result();
            assert_eq!(rig.sent()[0], rig.sent()[1], "{a} {b} {c}");
            held.extend(rig.sent()[0].as_array().unwrap().clone());
        }
    }
    assert_eq!(held.len(), conditions.len());
}

#[tokio::test]
async fn a_wrong_name_is_a_mistake_at_load() {
    let yaml = r#"
agent: { url: "http://127.0.0.1:1" }
skills:
  chat:
    before: { when: body.x, note: { seen: true } }
    request: { path: "/{{ agent.host }}", body: "{{ notes.sen }}" }
    reply: { message: ok }
"#;
    let mistakes = Launch::new(yaml).output(&["check"]).await.stderr;
    for expected in
        ["`body` exists only in `reply`", "`agent` has only", "no rule notes `sen`", "write `seen`"]
    {
        assert!(mistakes.contains(expected), "{mistakes}");
    }
}

#[tokio::test]
async fn a_path_gives_what_minijinja_would() {
    const PATHS: [&str; 8] = [
        "body.a",
        "body.a.b",
        "body.a[0]",
        "body.a[-1]",
        "body.a[5]",
        "body.a[0].b",
        "body.a[-1][0]",
        "body.a[body.zero.0]",
    ];
    // Put into a list and taken out again, it is no longer only a path.
    let both = |path: &str| json!([{ "found": format!("{{{{ {path} }}}}") }, { "found": format!("{{{{ [{path}][0] }}}}") }]);
    let skill =
        json!({ "request": { "body": "{{ data }}" }, "reply": { "data": PATHS.map(both) } });
    let agent =
        Agent::start(|request| Reply::new(200, "application/json", request.body.clone())).await;
    let sidecar = Sidecar::start(&agent, &json!({ "skills": { "a": skill } }).to_string()).await;
    let values = json!([null, false, 0, -1.5, "", "xy", [], ["x"], [[1], { "b": 0 }], [{ "b": "x" }, [2]], {}, { "b": "x" }, { "0": 1 }]);
    for value in values.as_array().unwrap() {
        let answer = sidecar.post(json!({ "input": { "a": value, "zero": [0] } })).await;
        for (position, path) in PATHS.iter().enumerate() {
            let pair = &answer.result()["data"][position];
            assert!(pair[0].is_object() && pair[0] == pair[1], "{path} of {value}: {pair}");
        }
    }
}
