//! Tasks, messages and webhooks, in every dialect.

use super::Dialect;
use crate::task::{
    Artifact, Content, Kind, Members, Message, Part, Role, State, Status, Task, Timestamp, Webhook,
    Writer,
};

/// Data in 0.3 must be an object. The official SDKs put any other value under `value`, and mark
/// the part with this key.
pub(super) const WRAPPED: &str = "data_part_compat";

/// How much of a task to show.
#[derive(Clone, Copy)]
pub(in crate::protocol) struct Extent {
    /// Only this many of the newest messages.
    pub(super) history: Option<usize>,
    pub(super) artifacts: bool,
}

impl Extent {
    pub(in crate::protocol) const WHOLE: Self = Self { history: None, artifacts: true };

    pub(super) fn history(history: Option<usize>) -> Self {
        Self { history, ..Self::WHOLE }
    }
}

/// What each message and event of a task says of where it belongs.
#[derive(Clone, Copy)]
pub(super) struct Ids<'a> {
    pub(super) task: Option<&'a str>,
    pub(super) context: &'a str,
}

impl Dialect {
    /// A task where a message or an event could stand too.
    pub(in crate::protocol) fn tagged_task(self, out: &mut Writer, task: &Task, extent: Extent) {
        self.tagged(out, "task", |out| self.task(out, task, extent));
    }

    /// The answer of a task that the caller never hears of.
    pub(super) fn direct_answer(self, out: &mut Writer, context: &str, parts: &[Part]) {
        let (message, ids) = (Message::from_agent(parts.to_vec()), Ids { task: None, context });
        self.tagged(out, "message", |out| self.message(out, &message, ids, None));
    }

    pub(super) fn task(self, out: &mut Writer, task: &Task, extent: Extent) {
        let id = if self == Self::Sekuire { task.public_id() } else { &task.id };
        let ids = Ids { task: Some(id), context: &task.context_id };
        out.object(|members| {
            self.kind(members, "task");
            members.optional("taskId", Some(id).filter(|_| self == Self::Sekuire));
            members.field("id", id).field("contextId", ids.context);
            self.status(members.key("status"), &task.status, ids);
            if extent.artifacts {
                let artifacts = members.key("artifacts");
                artifacts.list(&task.artifacts, |out, artifact| self.artifact(out, artifact));
            }
            if extent.history != Some(0) {
                self.history(members.key("history"), task, extent.history, ids);
            }
        });
    }

    pub(super) fn status(self, out: &mut Writer, status: &Status, ids: Ids<'_>) {
        let state = match (self, status.state) {
            (Self::V1, state) => state_name(state),
            // Sekuire's clients would wait for ever on `rejected`.
            (Self::Sekuire, State::Rejected) => State::Failed.name(),
            (_, state) => state.name(),
        };
        out.object(|members| {
            members.field("state", state);
            if let Some(message) = &status.message {
                self.message(members.key("message"), message, ids, Some(status));
            }
            timestamp(members.key("timestamp"), status.at);
        });
    }

    pub(super) fn artifact(self, out: &mut Writer, artifact: &Artifact) {
        out.object(|members| {
            members.field("artifactId", &artifact.id);
            members.key("parts").list(&artifact.parts, |out, part| self.part(out, part));
        });
    }

    /// Credentials are for the webhook alone, so they are not shown again.
    pub(super) fn webhook(self, out: &mut Writer, task_id: &str, webhook: &Webhook) {
        let config = |members: &mut Members<'_>| {
            members.field("id", &webhook.id).field("url", &webhook.url);
            members.optional("token", webhook.token.as_ref());
            if let Some(scheme) = webhook.schemes.first() {
                members.key("authentication").object(|authentication| {
                    match self {
                        Self::V1 => authentication.field("scheme", scheme),
                        _ => authentication.field("schemes", &webhook.schemes[..]),
                    };
                });
            }
        };
        out.object(|members| match self {
            Self::V1 => config(members.field("taskId", task_id)),
            _ => members.field("taskId", task_id).key("pushNotificationConfig").object(config),
        });
    }

    fn history(self, out: &mut Writer, task: &Task, limit: Option<usize>, ids: Ids<'_>) {
        // A Sekuire delegator takes the last entry as the answer.
        let last_word = match (self, task.answer()) {
            (Self::Sekuire, Some(parts)) => task
                .artifacts
                .last()
                .map(|artifact| Message::new(artifact.id.to_string(), Role::Agent, parts.to_vec())),
            (Self::Sekuire, None) => task.status.message.as_deref().cloned(),
            _ => None,
        };
        let length = task.history.len() + usize::from(last_word.is_some());
        let messages = task.history.iter().map(|message| &**message).chain(&last_word);
        let newest = messages.skip(limit.map_or(0, |limit| length.saturating_sub(limit)));
        out.list(newest, |out, message| self.message(out, message, ids, None));
    }

    fn message(self, out: &mut Writer, message: &Message, ids: Ids<'_>, of: Option<&Status>) {
        let role = match (self, message.role) {
            (Self::V1, Role::User) => "ROLE_USER",
            (Self::V1, Role::Agent) => "ROLE_AGENT",
            (_, Role::User) => "user",
            (_, Role::Agent) => "agent",
        };
        out.object(|members| {
            self.kind(members, "message");
            members.field("messageId", &message.id).field("contextId", ids.context);
            members.optional("taskId", ids.task).field("role", role);
            members.key("parts").list(&message.parts, |out, part| self.part(out, part));
            if let Some(Status { code: Some(code), retry_after, .. }) = of {
                members.key("metadata").object(|metadata| {
                    metadata
                        .field("code", code.name())
                        .optional("retryAfter", retry_after.as_ref());
                });
            } else {
                members.optional("metadata", message.metadata.as_ref());
            }
            members.optional("extensions", message.extensions.as_ref());
            members.optional("referenceTaskIds", message.references.as_ref());
        });
    }

    pub(in crate::protocol) fn part(self, out: &mut Writer, part: &Part) {
        out.object(|members| {
            self.kind(members, part_kind(part));
            members.optional("type", Some(part_kind(part)).filter(|_| self == Self::Sekuire));
            match (self, &part.content) {
                (Self::V1, _) => content(members, part, ["raw", "url", "filename", "mediaType"]),
                (Self::V03, Content::Data(data)) if data.kind() != Kind::Object => {
                    return wrapped_data(members, part);
                }
                (_, Content::Text(text)) => _ = members.field("text", text),
                (_, Content::Data(data)) => _ = members.field("data", data),
                (Self::V03, _) => members.key("file").object(|file| content(file, part, FILE_KEYS)),
                (Self::Sekuire, _) => content(members, part, FILE_KEYS),
            }
            members.optional("metadata", part.metadata.as_ref());
        });
    }

    /// 1.0 says what a value is by wrapping it.
    fn tagged(self, out: &mut Writer, tag: &'static str, value: impl FnOnce(&mut Writer)) {
        match self {
            Self::V1 => out.object(|members| value(members.key(tag))),
            Self::V03 | Self::Sekuire => value(out),
        }
    }

    /// 0.3 says so inside the value.
    fn kind(self, members: &mut Members<'_>, kind: &str) {
        members.optional("kind", Some(kind).filter(|_| self == Self::V03));
    }
}

const FILE_KEYS: [&str; 4] = ["bytes", "uri", "name", "mimeType"];

fn content(members: &mut Members<'_>, part: &Part, keys: [&'static str; 4]) {
    let [bytes, url, name, media_type] = keys;
    match &part.content {
        Content::Text(text) => members.field("text", text),
        Content::Data(data) => members.field("data", data),
        Content::Bytes(content) => members.field(bytes, content),
        Content::Url(address) => members.field(url, address),
    };
    members.optional(name, part.name.as_ref()).optional(media_type, part.media_type.as_ref());
}

fn wrapped_data(members: &mut Members<'_>, part: &Part) {
    members.key("data").object(|wrapper| {
        wrapper.optional("value", part.as_data());
    });
    members.key("metadata").object(|metadata| {
        for (key, value) in part.metadata.iter().flat_map(|given| given.entries()) {
            if key != WRAPPED {
                metadata.entry(&key, &value);
            }
        }
        metadata.field(WRAPPED, &true);
    });
}

pub(super) fn part_kind(part: &Part) -> &'static str {
    match part.content {
        Content::Text(_) => "text",
        Content::Data(_) => "data",
        Content::Bytes(_) | Content::Url(_) => "file",
    }
}

/// The name in 1.0.
pub(super) fn state_name(state: State) -> &'static str {
    match state {
        State::Working => "TASK_STATE_WORKING",
        State::InputRequired => "TASK_STATE_INPUT_REQUIRED",
        State::AuthRequired => "TASK_STATE_AUTH_REQUIRED",
        State::Completed => "TASK_STATE_COMPLETED",
        State::Failed => "TASK_STATE_FAILED",
        State::Rejected => "TASK_STATE_REJECTED",
        State::Canceled => "TASK_STATE_CANCELED",
    }
}

fn timestamp(out: &mut Writer, at: Timestamp) {
    let at = jiff::Timestamp::from_microsecond(at.0).unwrap_or_default();
    out.serialize(&format_args!("{at:.3}"));
}
