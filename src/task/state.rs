use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Artifact, Code, Failure, Json, Message, Owner, Part};

/// Everything that is known of a task, as plain data.
#[derive(Clone, Debug)]
pub struct Task {
    pub id: String,
    pub context_id: String,
    pub owner: Owner,
    pub skill: Arc<str>,
    pub status: Status,
    /// The caller's messages and the agent's questions.
    pub history: Vec<Arc<Message>>,
    /// One for each turn that produced anything.
    pub artifacts: Vec<Artifact>,
    pub webhooks: Vec<Webhook>,
    pub alias: Option<Alias>,
    /// Present while the task is paused.
    pub resume: Option<Resume>,
    /// Whether A2A callers can get and list it. False for a task from the platform, and for a
    /// direct answer, which the caller gets as a message.
    pub listed: bool,
    /// How many times it has been written to the store.
    pub revision: u64,
}

impl Task {
    /// The id by which the caller knows the task.
    pub fn public_id(&self) -> &str {
        self.alias.as_ref().map_or(&self.id, |alias| &alias.name)
    }

    /// The parts that the task completed with.
    pub fn answer(&self) -> Option<&[Part]> {
        let last = self.artifacts.last().filter(|_| self.status.state == State::Completed)?;
        Some(&last.parts)
    }

    /// Whether it has ended and nobody can ask for it again.
    pub fn is_spent(&self) -> bool {
        !self.listed
            && self.status.state.is_final()
            && !self.alias.as_ref().is_some_and(|alias| alias.undelivered)
    }

    /// The events that bring somebody who has seen `earlier` up to date.
    pub fn changes_since(&self, earlier: &Self) -> Vec<Event> {
        let mut events = Vec::new();
        let completes =
            self.status.state == State::Completed && earlier.status.state != State::Completed;
        // Only the artifact of the turn that was running can have changed.
        for (position, artifact) in
            self.artifacts.iter().enumerate().skip(earlier.artifacts.len().saturating_sub(1))
        {
            let seen = earlier.artifacts.get(position).filter(|seen| seen.id == artifact.id);
            let last = completes && position + 1 == self.artifacts.len();
            events.extend(Event::for_artifact(artifact, seen, last));
        }
        if (self.status.state, self.status.at) != (earlier.status.state, earlier.status.at) {
            events.push(Event::Status(self.status.clone()));
        }
        events
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Working,
    InputRequired,
    AuthRequired,
    Completed,
    Failed,
    Rejected,
    Canceled,
}

impl State {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Rejected | Self::Canceled)
    }

    pub fn is_paused(self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::InputRequired => "input-required",
            Self::AuthRequired => "auth-required",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Rejected => "rejected",
            Self::Canceled => "canceled",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Status {
    pub state: State,
    /// A status line, a question, or the reason for a failure.
    pub message: Option<Arc<Message>>,
    /// Of a task that failed or was rejected.
    pub code: Option<Code>,
    pub retry_after: Option<u64>,
    pub at: Timestamp,
}

impl Status {
    pub fn new(state: State) -> Self {
        Self { state, message: None, code: None, retry_after: None, at: Timestamp::now() }
    }

    pub fn saying(state: State, parts: Vec<Part>) -> Self {
        Self { message: Some(Arc::new(Message::from_agent(parts))), ..Self::new(state) }
    }

    pub fn failed(failure: Failure) -> Self {
        let state = if failure.code == Code::Rejected { State::Rejected } else { State::Failed };
        let status = Self::saying(state, vec![Part::text(failure.message)]);
        Self { code: Some(failure.code), retry_after: failure.retry_after, ..status }
    }
}

/// Microseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub fn now() -> Self {
        Self(0).plus(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    pub fn plus(self, time: Duration) -> Self {
        Self(self.0.saturating_add(time.as_micros().try_into().unwrap_or(i64::MAX)))
    }

    pub fn minus(self, time: Duration) -> Self {
        Self(self.0.saturating_sub(Self(0).plus(time).0))
    }
}

/// A task id that the caller made up, and what is needed to recognise a retry.
#[derive(Clone, Debug)]
pub struct Alias {
    pub name: String,
    /// [`Owner::alias`] of the name.
    pub key: u128,
    /// A fingerprint of each request that the task has taken.
    pub requests: Vec<u128>,
    /// The task ended while nobody was waiting for it.
    pub undelivered: bool,
}

/// What a paused task needs to go on.
#[derive(Clone, Debug)]
pub struct Resume {
    pub step: Option<String>,
    /// The values that this task saved.
    pub saved: Json,
}

/// Where to send a task's changes of state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Webhook {
    pub id: String,
    pub url: String,
    pub token: Option<String>,
    pub schemes: Vec<String>,
    pub credentials: Option<String>,
    /// The protocol version in which it was registered, and in which it is called.
    pub version: String,
}

#[derive(Clone, Debug)]
pub enum Event {
    Status(Status),
    /// Parts to add to an artifact, or to put in place of those it has.
    Artifact {
        artifact: Artifact,
        append: bool,
        last: bool,
    },
}

impl Event {
    /// What somebody who has `seen` an earlier form of `artifact` still needs.
    pub(crate) fn for_artifact(
        artifact: &Artifact,
        seen: Option<&Artifact>,
        last: bool,
    ) -> Option<Self> {
        let rest = seen.and_then(|seen| {
            artifact.parts.first()?.as_text()?.after(seen.parts.first()?.as_text()?)
        });
        let Some(rest) = rest else {
            return Some(Self::Artifact { artifact: artifact.clone(), append: false, last });
        };
        let mut parts = artifact.parts[1..].to_vec();
        // The last chunk is sent even when it has nothing to add, and a chunk needs a part.
        if !rest.is_empty() || (last && parts.is_empty()) {
            parts.insert(0, Part::text(rest));
        }
        let artifact = Artifact { id: artifact.id.clone(), parts };
        (!artifact.parts.is_empty()).then_some(Self::Artifact { artifact, append: true, last })
    }
}
