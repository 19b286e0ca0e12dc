use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Extensions, HeaderMap};

use super::{Caller, Json, JsonError, Kind, Message, Owner, Part, Text};

/// One message to a skill, with what is remembered of its conversation.
pub struct Turn {
    pub input: Arc<Input>,
    /// Earlier turns, as a list of `{role, content}`.
    pub history: Json,
    pub saved: Saved,
    /// Where the last turn of this task paused.
    pub resume: Option<String>,
    /// The caller's headers that go on to the agent. They are never stored.
    pub headers: HeaderMap,
    pub timing: Timing,
    /// Whatever observers attach to the turn.
    pub extensions: Extensions,
}

/// What the caller sent.
#[derive(Debug)]
pub struct Input {
    pub message: Arc<Message>,
    pub skill: Arc<str>,
    /// The id by which the caller knows the task.
    pub task_id: String,
    pub context_id: String,
    pub caller: Arc<Caller>,
    pub owner: Owner,
    /// Of the request; the message has its own.
    pub metadata: Option<Json>,
    pub platform: Option<Platform>,
}

impl Input {
    /// The text, and any data as JSON text, for an agent that takes only text.
    pub fn prompt(&self) -> Text {
        let parts = &self.message.parts;
        let has_data = parts.iter().any(|part| part.as_data().is_some());
        match self.platform.as_ref().and_then(|platform| platform.arguments.clone()) {
            Some(data) if !has_data => Part::prose_of(&[parts, &[Part::data(data)][..]].concat()),
            _ => Part::prose_of(parts),
        }
    }
}

/// What only a task from the platform has.
#[derive(Clone, Debug, Default)]
pub struct Platform {
    pub input: Option<Json>,
    pub context: Option<Json>,
    /// The keys of `input` beside the skill and the message.
    pub arguments: Option<Json>,
    pub source: MessageSource,
}

/// Where in a task from the platform the message was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MessageSource {
    Input,
    #[default]
    Message,
    /// A label that came with the task, which a skill is free to ignore.
    Description,
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub arrived: Instant,
    /// Spent waiting for the agent, pauses between polls included.
    pub agent: Duration,
}

/// Values that a skill keeps from one step or turn to the next.
#[derive(Clone, Debug)]
pub struct Saved {
    /// What the conversation had when the turn began, with this task's changes on top.
    pub all: Json,
    /// Only what this task saved; null marks a value that it cleared.
    pub own: Json,
}

impl Saved {
    pub fn new(inherited: &Json, own: Json) -> Result<Self, JsonError> {
        Ok(Self { all: Self::overlay(inherited, &own, false)?, own })
    }

    /// Whether the value comes from an earlier task.
    pub fn is_inherited(&self, name: &str) -> bool {
        self.all.get(name).is_some() && self.own.get(name).is_none()
    }

    /// Keeps a value; null clears it.
    pub fn set(&mut self, name: &str, value: &Json) -> Result<(), JsonError> {
        if self.own.get(name).is_some_and(|known| known.source() == value.source()) {
            return Ok(());
        }
        let change = Json::build(|out| out.object(|members| members.entry(name, value)))?;
        self.all = Self::overlay(&self.all, &change, false)?;
        self.own = Self::overlay(&self.own, &change, true)?;
        Ok(())
    }

    fn overlay(base: &Json, changes: &Json, keep_nulls: bool) -> Result<Json, JsonError> {
        if changes.is_empty_container() {
            return Ok(base.clone());
        }
        let kept = base.entries().filter(|(name, _)| changes.get(name).is_none());
        let changed =
            changes.entries().filter(|(_, value)| keep_nulls || value.kind() != Kind::Null);
        Json::build(|out| {
            out.object(|members| {
                kept.chain(changed).for_each(|(name, value)| members.entry(&name, &value))
            })
        })
    }
}

impl Default for Saved {
    fn default() -> Self {
        Self { all: Json::empty_object(), own: Json::empty_object() }
    }
}
