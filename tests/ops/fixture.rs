use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::support::{Agent, Answer, Call, Launch, Reply, Sidecar, eventually};

/// A default skill that streams, for an agent from [`talker`].
pub const STREAMING: &str = r#"
skills:
  talk:
    request: { path: /talk, body: { message: "{{ text }}" } }
    reply:
      - append: "{{ body.delta }}"
      - { when: body.end, done: true }
"#;

/// Says "a", waits to be released, and says "b".
pub async fn talker() -> Agent {
    let [first, last] = [json!({ "delta": "a" }), json!({ "delta": "b", "end": true })];
    Agent::replying(Reply::sse().data(first).wait().data(last)).await
}

/// With an admin port and a drain socket, as in a pod.
pub fn launch(agent: &Agent, yaml: &str) -> Launch {
    Launch::new(yaml)
        .agent(agent)
        .env("A2A_SIDECAR_ADMIN__LISTEN", "127.0.0.1:0")
        .env("A2A_SIDECAR_ADMIN__SOCKET", "drain.sock")
}

pub fn message(text: &str) -> Value {
    json!({ "message": { "messageId": "m", "role": "ROLE_USER", "parts": [{ "text": text }] } })
}

#[derive(Clone, Copy)]
pub struct Admin(pub SocketAddr);

impl Admin {
    pub fn of(sidecar: &Sidecar) -> Self {
        let logged = sidecar.logged("serving probes and metrics");
        Self(logged[0]["address"].as_str().unwrap().parse().unwrap())
    }

    pub async fn get(self, path: &'static str) -> Answer {
        Call::new(self.0, "GET", path).send().await
    }

    pub async fn turns_unready(self) -> String {
        eventually("readiness fails", async || self.get("/readyz").await.status == 503).await;
        self.get("/readyz").await.text
    }

    /// The value of a series, named without the prefix.
    pub async fn metric(self, series: &str) -> Option<f64> {
        let prefix = format!("a2a_sidecar_{series} ");
        let text = self.get("/metrics").await.text;
        text.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
    }

    pub async fn reaches(self, series: &str, value: f64) {
        let what = format!("{series} is {value}");
        eventually(&what, async || self.metric(series).await == Some(value)).await;
    }
}
