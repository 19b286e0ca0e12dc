//! Lists of who may use a skill.

use serde_json::{Value, json};

use crate::credentials::{Issuer, JWT};
use crate::support::{Agent, Launch};

const SKILLS: &str = r#"
skills:
  open: { request: &ask { body: { message: "{{ text }}" } }, reply: &tell { message: "{{ body.reply }}" } }
  admin: { request: *ask, reply: *tell, callers: [ops] }
  team: { request: *ask, reply: *tell, callers: ["jwt:team:*", ops] }
  members: { request: *ask, reply: *tell, callers: ["*"] }
  closed:
    request: *ask
    reply: *tell
    callers:
      # - ops
"#;

fn ids(card: &Value) -> Vec<&str> {
    card["skills"].as_array().unwrap().iter().map(|skill| skill["id"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn the_extended_card_shows_exactly_what_its_caller_can_run() {
    let (agent, issuer) = (Agent::echo().await, Issuer::new("one"));
    let yaml =
        format!("{SKILLS}auth: {{ tokens: {{ ops: ops-token, 'team:ann': ann-token }}, {JWT} }}");
    let sidecar = Launch::new(&yaml).file("keys.json", issuer.keys()).agent(&agent).start().await;
    assert_eq!(ids(&sidecar.get("/.well-known/agent-card.json").await.json), ["open"]);
    for (token, usable) in [
        ("ops-token".to_owned(), &["open", "admin", "team", "members"][..]),
        (issuer.token("team:ann"), &["open", "team", "members"]),
        (issuer.token("ops"), &["open", "members"]),
        ("ann-token".to_owned(), &["open", "members"]),
    ] {
        let card = sidecar.rpc("GetExtendedAgentCard", json!({})).bearer(&token).send().await;
        assert_eq!(ids(&card.json["result"]), usable);
        for skill in ["open", "admin", "team", "members", "closed"] {
            let message = json!({ "messageId": "m", "role": "ROLE_USER", "parts": [{ "text": "hi" }], "metadata": { "skill": skill } });
            for call in [
                sidecar.posting(json!({ "type": skill, "input": "hi" })),
                sidecar.rpc("SendMessage", json!({ "message": message })),
            ] {
                let expected = if usable.contains(&skill) { (200, 1) } else { (403, 0) };
                let status = call.bearer(&token).send().await.status;
                assert_eq!((status, agent.take_requests().len()), expected, "{skill} {usable:?}");
            }
        }
        let unknown =
            sidecar.posting(json!({ "type": "?", "input": "hi" })).bearer(&token).send().await;
        assert!(unknown.failure(400, "unknown_skill").ends_with(&usable.join(", ")));
    }
}
