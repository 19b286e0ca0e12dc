//! Folds replies and events, in 1.0 or 0.3, into what is known of a task.

use indexmap::IndexMap;

use super::{Dialect, string};
use crate::protocol::a2a::read;
use crate::task::{Json, Kind, Part, State};

#[derive(Default)]
pub struct Transcript {
    pub task_id: Option<String>,
    pub context_id: Option<String>,
    pub state: Option<State>,
    /// A status line, a question, or the reason for a failure.
    pub remark: String,
    /// The sidecar's code for a failure.
    pub code: Option<String>,
    /// The text of this turn's answer so far.
    pub text: String,
    /// How often `text` has changed other than by growing.
    pub rewrites: usize,
    artifacts: IndexMap<String, Artifact>,
    /// Those of earlier turns, which every snapshot of the task repeats.
    earlier: IndexMap<String, Artifact>,
}

/// An error in place of a task.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

#[derive(Default)]
struct Artifact {
    text: String,
    others: Vec<Part>,
}

impl Transcript {
    /// Takes a reply or an event. True if no more will follow it in a stream.
    pub fn apply(&mut self, json: &Json) -> Result<bool, Refusal> {
        if let Some(refusal) = Refusal::of(json) {
            return Err(refusal);
        }
        let result = json.field("result").unwrap_or_else(|| json.clone());
        let tags = ["task", "message", "statusUpdate", "artifactUpdate"];
        let item = tags.into_iter().find_map(|tag| result.field(tag)).unwrap_or(result);
        let is_task = item.field("id").is_some();
        self.task_id = string(&item, if is_task { "id" } else { "taskId" }).or(self.task_id.take());
        self.context_id = string(&item, "contextId").or(self.context_id.take());

        if let Some(artifact) = item.field("artifact") {
            let appends = item.get("append").and_then(|flag| flag.as_bool()) == Some(true);
            self.put(&artifact, appends)?;
        } else if let Some(status) = item.field("status").filter(|it| it.kind() == Kind::Object) {
            for artifact in item.get("artifacts").iter().flat_map(Json::items) {
                self.put_unless_earlier(&artifact)?;
            }
            self.set_status(&status, item.get("history"))?;
            // The snapshot that opens a stream may still show the question that was just answered.
            let is_over = |state: State| state.is_final() || (state.is_paused() && !is_task);
            return Ok(self.state.is_some_and(is_over));
        } else if item.field("parts").is_some() {
            self.put(&item, false)?;
            // Within a task, older servers send messages on the way.
            return Ok(*self.state.get_or_insert(State::Completed) == State::Completed);
        } else {
            return Err(Refusal("the reply is not an A2A task, message or event".into()));
        }
        Ok(false)
    }

    /// Forgets the answer so far, before the caller sends the next message of the task.
    pub fn next_turn(&mut self) {
        self.earlier.append(&mut self.artifacts);
        (self.state, self.text, self.remark) = Default::default();
    }

    /// The data and the files of this turn's answer.
    pub fn attachments(&self) -> impl Iterator<Item = &Part> {
        self.artifacts.values().flat_map(|artifact| &artifact.others)
    }

    fn set_status(&mut self, status: &Json, history: Option<Json>) -> Result<(), Refusal> {
        let name = string(status, "state").unwrap_or_default().to_ascii_lowercase();
        let name = name.trim_start_matches("task_state_").replace('_', "-").replace("lled", "led");
        // Submitted and unknown are as good as working.
        self.state = Some(serde_json::from_value(name.into()).unwrap_or(State::Working));
        let message = status.field("message");
        let parts = message.as_ref().map(parts).transpose()?.unwrap_or_default();
        self.remark = Part::prose_of(&parts).to_string();
        self.code = message.as_ref().and_then(|message| string(&message.get("metadata")?, "code"));
        if self.state == Some(State::Completed) && self.artifacts.is_empty() {
            // Many servers answer in a message and make no artifact.
            let last = history.and_then(|history| history.item(-1)).filter(|last| {
                string(last, "role").is_some_and(|role| role.to_lowercase().ends_with("agent"))
            });
            if let Some(answer) = message.or(last) {
                self.remark.clear();
                self.put(&answer, false)?;
            }
        }
        Ok(())
    }

    fn put_unless_earlier(&mut self, json: &Json) -> Result<(), Refusal> {
        let new = Artifact::read(json)?;
        match self.earlier.get(&id(json)) {
            Some(old) if old.text == new.text && old.others.len() == new.others.len() => Ok(()),
            _ => self.put(json, false),
        }
    }

    fn put(&mut self, json: &Json, appends: bool) -> Result<(), Refusal> {
        let (new, count) = (Artifact::read(json)?, self.artifacts.len());
        let entry = self.artifacts.entry(id(json));
        let (position, known) = (entry.index(), entry.or_default());
        if !appends {
            *known = Artifact::default();
        }
        let starts = known.text.is_empty() && !new.text.is_empty();
        known.text += &new.text;
        known.others.extend(new.others);
        if position == count || (appends && position + 1 == count) {
            self.text.extend((starts && !self.text.is_empty()).then_some('\n'));
            self.text += &new.text;
            return Ok(());
        }
        let texts = self.artifacts.values().map(|artifact| &*artifact.text);
        let whole = texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n");
        self.rewrites += usize::from(!whole.starts_with(&self.text));
        self.text = whole;
        Ok(())
    }
}

impl Refusal {
    /// The error in a body, in the shape of JSON-RPC, of HTTP+JSON or of a web framework.
    pub fn of(body: &Json) -> Option<Self> {
        let error = body.field("error").or_else(|| body.field("detail"))?;
        let message = string(&error, "message").or_else(|| Some(error.as_str()?.into_owned()));
        Some(Self(message.unwrap_or_else(|| error.to_string())))
    }
}

impl Artifact {
    fn read(json: &Json) -> Result<Self, Refusal> {
        let mut artifact = Self::default();
        for part in parts(json)? {
            match part.as_text() {
                Some(text) => artifact.text += &text.as_str(),
                None => artifact.others.push(part),
            }
        }
        Ok(artifact)
    }
}

fn id(holder: &Json) -> String {
    string(holder, "artifactId").or_else(|| string(holder, "messageId")).unwrap_or_default()
}

fn parts(holder: &Json) -> Result<Vec<Part>, Refusal> {
    let listed = holder.get("parts");
    let read = listed.iter().flat_map(Json::items).map(|part| read::part(part, Dialect::V1));
    read.collect::<Result<_, _>>()
        .map_err(|failure| Refusal(format!("the reply cannot be read: {failure}")))
}
