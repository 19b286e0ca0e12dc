//! A sidecar in front of an agent that gives the replies it is handed, in order.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Agent, Answer, Launch, Received, Reply, Sidecar, eventually};

pub struct Rig {
    pub agent: Agent,
    pub sidecar: Sidecar,
    replies: Arc<Mutex<VecDeque<Reply>>>,
}

impl Rig {
    pub async fn new(yaml: &str) -> Self {
        Self::at("", yaml).await
    }

    pub async fn preset(name: &str, with: &str) -> Self {
        Self::new(&preset(name, with)).await
    }

    /// With a path in `agent.url`.
    pub async fn at(path: &str, yaml: &str) -> Self {
        let replies = Arc::new(Mutex::new(VecDeque::new()));
        let queue = replies.clone();
        let agent = Agent::start(move |_| {
            queue.lock().unwrap().pop_front().unwrap_or_else(|| Reply::json(json!({})))
        })
        .await;
        let url = format!("{}{path}", agent.url);
        let sidecar = Launch::new(yaml).env("A2A_SIDECAR_AGENT__URL", &url).start().await;
        Self { agent, sidecar, replies }
    }

    pub fn will(&self, replies: impl IntoIterator<Item = Reply>) -> &Self {
        self.agent.take_requests();
        *self.replies.lock().unwrap() = replies.into_iter().collect();
        self
    }

    /// The agent will give these recorded replies.
    pub fn replays(&self, cases: &[&str]) -> &Self {
        self.will(cases.iter().copied().map(recorded))
    }

    /// Always in one context and under one task id, so that it also answers a question.
    pub async fn say(&self, message: impl Into<Value>) -> Answer {
        let input = json!({ "message": message.into() });
        self.sidecar
            .post(json!({ "task_id": "t", "input": input, "context": { "context_id": "c" } }))
            .await
    }

    /// The reason why a task fails with `agent_error`.
    pub async fn error(&self) -> String {
        self.say("hi").await.failure(502, "agent_error").to_owned()
    }

    /// The task that an A2A caller gets, in the same context as `say`.
    pub async fn send(&self, text: &str, waits: bool) -> Value {
        let params =
            json!({ "message": message(text), "configuration": { "returnImmediately": !waits } });
        self.sidecar.rpc("SendMessage", params).send().await.json["result"]["task"].take()
    }

    pub async fn task(&self, id: &Value) -> Value {
        self.sidecar.rpc("GetTask", json!({ "id": id })).send().await.json["result"].take()
    }

    /// Starts a task, cancels it once `sign` shows in it, and gives the request that follows.
    pub async fn cancel_at(&self, sign: &str) -> Received {
        let id = self.send("hi", false).await["id"].take();
        eventually(sign, async || self.task(&id).await.to_string().contains(sign)).await;
        let calls = self.agent.calls();
        self.cancel(&id).await;
        self.agent.called(calls + 1).await;
        self.agent.last()
    }

    pub async fn cancel(&self, id: &Value) {
        let answer = self.sidecar.rpc("CancelTask", json!({ "id": id })).send().await;
        assert_eq!(answer.json["result"]["status"]["state"], "TASK_STATE_CANCELED");
    }

    /// The texts of the artifact updates that a streaming caller gets.
    pub async fn streamed(&self) -> Vec<String> {
        let call = self.sidecar.rpc("SendStreamingMessage", json!({ "message": message("hi") }));
        let events = call.open().await.rest().await;
        let text = |event: &Value| {
            Some(
                event["result"]["artifactUpdate"]["artifact"]["parts"][0]["text"]
                    .as_str()?
                    .to_owned(),
            )
        };
        events.iter().filter_map(text).collect()
    }

    /// The method and target of each request since the last `will`.
    pub fn calls(&self) -> Vec<String> {
        let line = |request: &Received| format!("{} {}", request.method, request.target);
        self.agent.requests().iter().map(line).collect()
    }

    pub fn sent(&self) -> Value {
        self.agent.last().json()
    }
}

pub fn preset(name: &str, with: &str) -> String {
    format!("skills: {{ chat: {{ preset: {name}, with: {{ {with} }} }} }}")
}

fn message(text: &str) -> Value {
    let id = rand::random::<u64>().to_string();
    json!({ "messageId": id, "contextId": "c", "role": "ROLE_USER", "parts": [{ "text": text }] })
}

pub fn recording(case: &str) -> Value {
    let path = format!("{}/tests/recordings/{case}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

pub fn recorded(case: &str) -> Reply {
    edited(case, str::to_owned)
}

/// A recorded reply that stops, cleanly, just before the line that first has `mark`.
pub fn cut(case: &str, mark: &str) -> Reply {
    edited(case, |body| {
        let before = &body[..body.find(mark).expect("the mark is in the recording")];
        before[..before.rfind('\n').map_or(0, |end| end + 1)].to_owned()
    })
}

pub fn edited(case: &str, edit: impl Fn(&str) -> String) -> Reply {
    let reply = &recording(case)["reply"];
    let mut replay =
        Reply::stream(reply["headers"]["content-type"].as_str().unwrap_or("text/plain"))
            .status(reply["status"].as_u64().unwrap() as u16)
            .chunk(edit(reply["body"].as_str().unwrap_or_default()));
    if let Some(session) = reply["headers"]["mcp-session-id"].as_str() {
        replay = replay.header("mcp-session-id", session);
    }
    if reply["aborted"] == true { replay.abort() } else { replay }
}

/// Unnamed server-sent events.
pub fn frames(frames: impl IntoIterator<Item = Value>) -> Reply {
    frames.into_iter().fold(Reply::sse(), Reply::data)
}

/// Named server-sent events.
pub fn events<'a>(events: impl IntoIterator<Item = (&'a str, Value)>) -> Reply {
    let add = |reply: Reply, (name, data)| reply.chunk(format!("event: {name}\ndata: {data}\n\n"));
    events.into_iter().fold(Reply::sse(), add)
}

pub fn image() -> Value {
    json!({ "raw": "aGk=", "mediaType": "image/png" })
}

pub fn image_at(url: &str) -> Value {
    json!({ "url": url, "mediaType": "image/png" })
}
