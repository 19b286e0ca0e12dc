//! An agent that streams back the frames that each message lists, and a sidecar in front of it.

use serde_json::{Value, json};

use crate::support::{Agent, Call, Received, Reply, Sidecar, eventually};

pub const SKILLS: &str = r#"
skills:
  chat:
    request: { body: { message: "{{ text }}", data: "{{ data }}", conversation: "{{ conversation }}" } }
    reply:
      - { append: "{{ body.chunk }}", replace: "{{ body.whole }}", progress: "{{ body.note }}" }
      - { when: body.ask, ask: "{{ body.ask }}" }
      - { when: body.sign_in, sign_in: "{{ body.sign_in }}" }
      - { when: body.fail, fail: "{{ body.fail }}" }
      - { when: body.reject, reject: "{{ body.reject }}" }
      - { when: body.direct, message: "{{ body.direct }}", direct: true }
      - { when: body.answer, message: "{{ body.answer }}" }
      - { when: body.data or body.files, data: "{{ body.data }}", files: "{{ body.files }}" }
      - { when: body == 'done', done: true }
  files:
    description: Looks at pictures
    accepts: [image/*]
    request: { path: /files, body: { message: '[{"answer": "seen"}]', files: "{{ files }}" } }
    format: sse
    reply: { message: "{{ body.answer }}" }
"#;

pub const ALICE: &str = "alice-0123456789-0123456789-0123456789";
pub const BOB: &str = "bob-0123456789-0123456789-0123456789";

pub fn tokens() -> String {
    format!("auth: {{ tokens: {{ alice: {ALICE}, bob: {BOB} }} }}")
}

/// The frame `"wait"` waits for [`Agent::release`], and a number sleeps that many milliseconds.
pub fn play(request: &Received) -> Reply {
    let frames: Vec<Value> = serde_json::from_str(&request.message()).unwrap_or_default();
    frames.into_iter().fold(Reply::sse(), |reply, frame| match frame.as_u64() {
        Some(milliseconds) => reply.sleep(milliseconds),
        None if frame == "wait" => reply.wait(),
        None => reply.data(frame),
    })
}

pub async fn start(settings: &str) -> (Agent, Sidecar) {
    let agent = Agent::start(play).await;
    let sidecar = Sidecar::start(&agent, &format!("{settings}\n{SKILLS}")).await;
    (agent, sidecar)
}

/// The parameters of a send.
pub fn say(frames: Value) -> Value {
    json!({"message": {"messageId": "m-1", "role": "ROLE_USER", "parts": [{"text": frames.to_string()}]}})
}

pub fn say_in(key: &str, id: &Value, frames: Value) -> Value {
    let mut params = say(frames);
    params["message"][key] = id.clone();
    params
}

pub fn at_once(mut params: Value) -> Value {
    params["configuration"]["returnImmediately"] = json!(true);
    params
}

/// A call that names no version.
pub fn older(sidecar: &Sidecar, method: &str, params: Value) -> Call {
    let request = json!({"jsonrpc": "2.0", "id": "r-1", "method": method, "params": params});
    sidecar.call("POST", "/").json(request)
}

pub async fn result(call: Call) -> Value {
    let mut answer = call.send().await;
    assert!(answer.status == 200 && answer.json.get("result").is_some(), "{}", answer.text);
    answer.json["result"].take()
}

/// The message of the error, which must have this code.
pub async fn error(call: Call, code: i64) -> String {
    let answer = call.send().await;
    assert_eq!(answer.json["error"]["code"], code, "{}", answer.text);
    answer.json["error"]["message"].as_str().unwrap().to_owned()
}

pub async fn send(sidecar: &Sidecar, params: Value) -> Value {
    result(sidecar.rpc("SendMessage", params)).await["task"].take()
}

pub async fn get(sidecar: &Sidecar, task: &Value) -> Value {
    result(sidecar.rpc("GetTask", json!({"id": task["id"]}))).await
}

pub async fn ended(sidecar: &Sidecar, task: &Value) -> Value {
    eventually("the task has ended", async || state(&get(sidecar, task).await) != "WORKING").await;
    get(sidecar, task).await
}

pub fn state(task: &Value) -> &str {
    task["status"]["state"].as_str().unwrap_or_default().trim_start_matches("TASK_STATE_")
}

pub fn text(holder: &Value) -> String {
    let parts = holder["parts"].as_array().into_iter().flatten();
    parts.filter_map(|part| part["text"].as_str()).collect()
}

pub fn answer(task: &Value) -> String {
    text(task["artifacts"].as_array().unwrap().last().unwrap())
}

pub fn status_text(task: &Value) -> String {
    text(&task["status"]["message"])
}

/// What a client makes of the chunks among JSON-RPC events, which must be of one artifact.
pub fn assemble(events: &[Value]) -> String {
    let updates = events.iter().filter_map(|event| event["result"].get("artifactUpdate"));
    let mut id = None;
    updates.fold(String::new(), |so_far, update| {
        let this = &update["artifact"]["artifactId"];
        assert!(id.is_some() || update["append"] == false);
        assert_eq!(*id.get_or_insert(this), this);
        (if update["append"] == true { so_far } else { String::new() }) + &text(&update["artifact"])
    })
}

pub fn last_status(events: &[Value]) -> &Value {
    &events.last().unwrap()["result"]["statusUpdate"]
}
