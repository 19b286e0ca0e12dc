//! The variables that a template sees. Each is worked out only when it is asked for.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, StatusCode};
use minijinja::value::Object;

use super::jinja;
use super::value::Value;
use crate::task::{Content, Input, Json, JsonError, Part, Progress, Saved, Turn};

#[derive(Clone)]
pub struct Scope {
    input: Arc<Input>,
    history: Json,
    pub(super) saved: Saved,
    /// Kept in minijinja's form, so that reading one costs the same however large it is.
    notes: minijinja::Value,
    step: Option<Arc<str>>,
    pub(super) progress: Option<Progress>,
    /// The size of the answer that has been streamed.
    pub(super) streamed: usize,
    /// The names that this step failed to save, and that still hold the value of an earlier task.
    pub(super) stale: Vec<String>,
    pub(super) reply: Option<Arc<Reply>>,
    pub(super) frame: Frame,
    /// The variables of enclosing `$for` loops.
    pub(super) locals: Vec<(Arc<str>, Value)>,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
}

/// A plain reply, one frame of a stream, or a stream's clean end.
#[derive(Clone, Default)]
pub struct Frame {
    pub event: Option<Bytes>,
    /// As it came, after decompression.
    pub bytes: Bytes,
    /// In UTF-8, unless the agent's label is wrong.
    pub text: Bytes,
    pub body: Option<Result<Json, String>>,
    pub closed: bool,
}

macro_rules! variables {
    ($($variant:ident $name:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Variable { $($variant),* }

        impl Variable {
            pub(super) const ALL: &[(Self, &str)] = &[$((Self::$variant, $name)),*];

            pub(super) fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

variables! {
    Text "text" Prompt "prompt" Data "data" Files "files" Parts "parts" Skill "skill" TaskId "task_id" ContextId "context_id"
    MessageId "message_id" Caller "caller" Metadata "metadata" Input "input" Context "context"
    Conversation "conversation" History "history" Saved "saved" Notes "notes" Step "step"
    Status "status" Headers "headers" Body "body" Raw "raw" Bytes "bytes" Event "event" Answer "answer" Closed "closed"
}

impl Variable {
    pub(super) fn is_from_caller(self) -> bool {
        self <= Self::Context
    }

    pub(super) fn is_from_reply(self) -> bool {
        self >= Self::Status
    }
}

impl Scope {
    pub fn new(turn: &Turn, progress: &Progress) -> Arc<Self> {
        Arc::new(Self { progress: Some(progress.clone()), ..Self::of(turn, turn.saved.clone()) })
    }

    /// Sees only what this task saved, so that it cannot cancel the job of another.
    pub fn for_cancel(turn: &Turn) -> Result<Arc<Self>, JsonError> {
        Ok(Arc::new(Self::of(turn, Saved::new(&Json::empty_object(), turn.saved.own.clone())?)))
    }

    /// The size in bytes of the answer that has been streamed.
    pub fn streamed(&self) -> usize {
        self.streamed
    }

    pub fn set_reply(self: &mut Arc<Self>, reply: Arc<Reply>) {
        Arc::make_mut(self).reply = Some(reply);
    }

    /// Everything that a request can use, for a person to look at.
    pub fn variables(&self) -> Result<Json, JsonError> {
        let visible = Variable::ALL.iter().filter(|(variable, _)| !variable.is_from_reply());
        let entries = visible.map(|&(variable, name)| (name.into(), self.get(variable)));
        Value::Map(entries.filter(|(_, value)| !value.is_missing()).collect()).to_json()
    }

    /// Forgets the reply to the step before.
    pub(super) fn begin_step(&mut self, name: Arc<str>) {
        (self.step, self.reply, self.frame) = (Some(name), None, Frame::default());
        self.stale.clear();
    }

    pub(super) fn note(&mut self, name: &str, value: Value) {
        let names = self.notes.try_iter().into_iter().flatten();
        let others = names
            .filter(|other| other.as_str() != Some(name))
            .filter_map(|other| Some((other.clone(), self.notes.get_item(&other).ok()?)));
        self.notes =
            minijinja::Value::from_pairs(others.chain([(name.into(), jinja::import(value))]));
    }

    fn of(turn: &Turn, saved: Saved) -> Self {
        Self {
            input: turn.input.clone(),
            history: turn.history.clone(),
            saved,
            notes: minijinja::Value::UNDEFINED,
            step: None,
            progress: None,
            streamed: 0,
            stale: Vec::new(),
            reply: None,
            frame: Frame::default(),
            locals: Vec::new(),
        }
    }

    pub(super) fn get(&self, variable: Variable) -> Value {
        let (input, frame) = (&*self.input, &self.frame);
        let object =
            |json: Option<&Json>| Value::Json(json.cloned().unwrap_or_else(Json::empty_object));
        let text =
            |bytes: &[u8]| simdutf8::basic::from_utf8(bytes).map_or(Value::Missing, Value::string);
        match variable {
            Variable::Text => Value::Text(input.message.text()),
            Variable::Prompt => Value::Text(input.prompt()),
            Variable::Data => self.data(),
            Variable::Files => Value::List(
                input.message.parts.iter().filter(|part| part.is_file()).map(part).collect(),
            ),
            Variable::Parts => Value::List(input.message.parts.iter().map(part).collect()),
            Variable::Skill => Value::string(&input.skill),
            Variable::TaskId => Value::string(&input.task_id),
            Variable::ContextId => Value::string(&input.context_id),
            Variable::MessageId => Value::string(&input.message.id),
            Variable::Caller => Value::string(&input.caller.name),
            Variable::Metadata => self.metadata(),
            Variable::Input => {
                object(input.platform.as_ref().and_then(|platform| platform.input.as_ref()))
            }
            Variable::Context => {
                object(input.platform.as_ref().and_then(|platform| platform.context.as_ref()))
            }
            Variable::Conversation => Value::string(&input.owner.conversation(&input.context_id)),
            Variable::History => Value::Json(self.history.clone()),
            Variable::Saved => Value::Json(self.saved.all.clone()),
            Variable::Notes => Value::Computed(self.notes.clone()),
            Variable::Step => self.step.as_deref().map_or(Value::Missing, Value::string),
            Variable::Status => self
                .reply
                .as_ref()
                .map_or(Value::Missing, |reply| Value::Computed(reply.status.as_u16().into())),
            Variable::Headers => {
                let Some(reply) = &self.reply else { return Value::Map(Vec::new()) };
                let first = |name: &HeaderName| {
                    Some((name.as_str().into(), text(reply.headers.get(name)?.as_bytes())))
                };
                Value::Map(reply.headers.keys().filter_map(first).collect())
            }
            Variable::Body => self.body().cloned().into(),
            Variable::Raw if frame.closed => Value::Missing,
            Variable::Raw => text(&frame.text),
            Variable::Bytes if frame.bytes.is_empty() => Value::Missing,
            Variable::Bytes => Value::Text(BASE64_STANDARD.encode(&frame.bytes).into()),
            Variable::Event => frame.event.as_deref().map_or(Value::Missing, text),
            Variable::Answer => self
                .progress
                .as_ref()
                .map_or(Value::Missing, |progress| Value::Text(progress.answer())),
            Variable::Closed => Value::Computed(frame.closed.into()),
        }
    }

    pub(super) fn has_bad_status(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| !reply.status.is_success())
    }

    pub(super) fn body(&self) -> Option<&Json> {
        self.frame.body.as_ref()?.as_ref().ok()
    }

    fn data(&self) -> Value {
        let mut data: Vec<_> =
            self.input.message.parts.iter().filter_map(Part::as_data).cloned().collect();
        match data.len() {
            0 => {
                self.input.platform.as_ref().and_then(|platform| platform.arguments.clone()).into()
            }
            1 => data.pop().into(),
            _ => Value::List(data.into_iter().map(Value::Json).collect()),
        }
    }

    /// That of the request, with that of the message on top.
    fn metadata(&self) -> Value {
        let both = [&self.input.metadata, &self.input.message.metadata];
        let entries = both
            .into_iter()
            .flatten()
            .flat_map(Json::entries)
            .map(|(key, value)| (key.into(), Value::Json(value)));
        Value::Map(entries.collect::<indexmap::IndexMap<_, _>>().into_iter().collect())
    }
}

/// As `Part` writes itself, but without a copy of a file's bytes.
fn part(part: &Part) -> Value {
    let content = match &part.content {
        Content::Text(text) => ("text", Value::Text(text.clone())),
        Content::Data(data) => ("data", Value::Json(data.clone())),
        Content::Bytes(bytes) => ("bytes", Value::Text(bytes.clone())),
        Content::Url(url) => ("url", Value::Text(url.clone())),
    };
    let details = [
        ("name", part.name.clone().map(Value::Text)),
        ("media_type", part.media_type.clone().map(Value::Text)),
        ("metadata", part.metadata.clone().map(Value::Json)),
    ];
    let present = details.into_iter().filter_map(|(key, value)| Some((key, value?)));
    Value::Map(present.chain([content]).map(|(key, value)| (key.into(), value)).collect())
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, key: &minijinja::Value) -> Option<minijinja::Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<minijinja::Value> {
        let local = self
            .locals
            .iter()
            .rev()
            .find(|(local, _)| **local == *name)
            .map(|(_, value)| value.clone());
        local.or_else(|| Some(self.get(Variable::named(name)?))).map(jinja::import)
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scope")
    }
}
