use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::support::{Agent, Answer, Call, Launch, Output, Received, Reply, Sidecar, eventually};

/// `chat` streams whatever frames the message lists, as JSON; `parts` gives back its data and files.
pub const SKILLS: &str = r#"
store: memory
skills:
  chat:
    request: { path: /chat, body: { message: "{{ text }}" } }
    reply:
      - when: body.error
        fail: "{{ body.error }}"
      - when: body.ask
        ask: "{{ body.ask }}"
      - progress: "{{ body.progress }}"
        append: "{{ body.more }}"
      - when: body.whole
        message: "{{ body.whole }}"
      - when: body.end
        done: true
  parts:
    request: { path: /parts, body: { data: "{{ data }}", files: "{{ files }}" } }
    reply: { data: "{{ body.data }}", files: "{{ body.files }}" }
"#;

/// Plain text is echoed. The frame `"wait"` holds the stream until the agent is released.
pub fn scripted(request: &Received) -> Reply {
    if request.target == "/parts" {
        return Reply::new(200, "application/json", request.body.clone());
    }
    let echo = || vec![json!({"more": "echo: "}), json!({"more": request.message(), "end": true})];
    let frames = serde_json::from_str(&request.message()).unwrap_or_else(|_| echo());
    frames.iter().fold(Reply::sse(), |reply, frame| match frame.as_str() {
        Some("wait") => reply.wait(),
        _ => reply.data(frame),
    })
}

pub struct Bench {
    pub agent: Agent,
    pub sidecar: Sidecar,
}

impl Bench {
    /// With the inspector, and these settings beside the skills.
    pub async fn start(settings: &str) -> Self {
        Self::launch(Launch::new(&format!("{settings}\n{SKILLS}")), Agent::start(scripted).await)
            .await
    }

    pub async fn launch(launch: Launch, agent: Agent) -> Self {
        let sidecar = launch.agent(&agent).args(&["run", "--dev", "--dev-port", "0"]).start().await;
        eventually("the inspector is announced", async || sidecar.stdout().ends_with('\n')).await;
        Self { agent, sidecar }
    }

    /// Another terminal in the same folder.
    pub fn terminal(&self) -> Launch {
        self.sidecar.launch.clone().env("A2A_SIDECAR_LISTEN", &self.sidecar.address.to_string())
    }

    pub async fn run(&self, args: &[&str]) -> Output {
        self.terminal().output(args).await
    }

    /// The inspector's address and key, as printed.
    pub fn inspector(&self) -> (SocketAddr, String) {
        let printed = self.sidecar.stdout();
        let (address, rest) =
            printed.trim().split_once("http://").unwrap().1.split_once('/').unwrap();
        (address.parse().unwrap(), rest.trim_start_matches("#key=").to_owned())
    }

    pub fn api(&self, method: &str, route: &str) -> Call {
        let (address, key) = self.inspector();
        Call::new(address, method, &format!("/api/{route}")).header("x-inspector-key", &key)
    }

    /// The newest first.
    pub async fn calls(&self) -> Vec<Value> {
        self.api("GET", "calls").send().await.json["calls"].as_array().unwrap().clone()
    }

    /// The call with this id, once both its task and its reply have ended.
    pub async fn ended(&self, id: &Value) -> Answer {
        let get = || self.api("GET", &format!("calls/{id}")).send();
        eventually("the call has ended", async || {
            let call = get().await.json;
            call["replyEnded"].is_number() && call["summary"]["state"] != "working"
        })
        .await;
        get().await
    }

    pub async fn latest(&self) -> Answer {
        self.ended(&self.calls().await[0]["id"]).await
    }
}
