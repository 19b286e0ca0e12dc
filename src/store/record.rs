//! The stored form of a task. A change here is a change of the store's format version.

use std::sync::Arc;

use bytes::Bytes;

use super::{Body, Record, StoreError};
use crate::task::{
    Alias, Artifact, Content, Json, Message, Owner, Part, Resume, Role, Status, Task, Timestamp,
    Writer,
};

pub(super) fn encode(task: &Task, revision: u64) -> (Record, Body) {
    let mut out = Writer::with_capacity(2048);
    out.object(|stored| {
        stored.field("id", &task.id).field("context", &task.context_id).field("skill", &task.skill);
        stored
            .field("owner", &hex(task.owner.0))
            .field("listed", &task.listed)
            .field("revision", &revision);
        write_status(stored.key("status"), &task.status);
        stored.key("history").list(&task.history, |out, message| write_message(out, message));
        stored.key("artifacts").list(&task.artifacts, |out, artifact| {
            out.object(|stored| {
                stored.field("id", &artifact.id).field("parts", &artifact.parts[..]);
            });
        });
        stored.key("webhooks").serialize(&task.webhooks);
        if let Some(alias) = &task.alias {
            stored.key("alias").object(|stored| {
                stored
                    .field("name", &alias.name)
                    .field("key", &hex(alias.key))
                    .field("undelivered", &alias.undelivered);
                stored
                    .key("requests")
                    .list(&alias.requests, |out, &request| out.serialize(&hex(request)));
            });
        }
        if let Some(resume) = &task.resume {
            stored.key("resume").object(|stored| {
                stored.optional("step", resume.step.as_ref()).field("saved", &resume.saved);
            });
        }
    });
    let record = Record {
        id: task.id.clone(),
        owner: task.owner,
        context_id: task.context_id.clone(),
        state: task.status.state,
        updated: task.status.at,
        listed: task.listed,
        alias: task.alias.as_ref().map(|alias| alias.key),
        spent: task.is_spent(),
        settled: task.status.state.is_final() && task.listed && task.webhooks.is_empty(),
        revision,
    };
    (record, Body(out.into_pieces()))
}

pub(super) fn decode(body: Bytes) -> Result<Task, StoreError> {
    let stored = Json::parse_own(body).map_err(|error| StoreError::Damaged(error.to_string()))?;
    read_task(&stored).ok_or_else(|| StoreError::Damaged("a field of the task is missing".into()))
}

fn write_status(out: &mut Writer, status: &Status) {
    out.object(|stored| {
        stored.field("state", status.state.name()).field("at", &status.at.0);
        stored
            .optional("code", status.code.map(|code| code.name()))
            .optional("retry_after", status.retry_after.as_ref());
        if let Some(message) = &status.message {
            write_message(stored.key("message"), message);
        }
    });
}

fn write_message(out: &mut Writer, message: &Message) {
    out.object(|stored| {
        stored
            .field("id", &message.id)
            .field("from_agent", &(message.role == Role::Agent))
            .field("parts", &message.parts[..]);
        stored.optional("metadata", message.metadata.as_ref());
        stored
            .optional("extensions", message.extensions.as_ref())
            .optional("references", message.references.as_ref());
    });
}

fn read_task(stored: &Json) -> Option<Task> {
    let artifact = |stored: &Json| {
        Some(Artifact {
            id: string(stored, "id")?.into(),
            parts: list(stored, "parts", read_part)?,
        })
    };
    let resume =
        |stored: &Json| Some(Resume { step: string(stored, "step"), saved: stored.get("saved")? });
    Some(Task {
        id: string(stored, "id")?,
        context_id: string(stored, "context")?,
        owner: Owner(from_hex(&stored.get("owner")?)?),
        skill: string(stored, "skill")?.into(),
        status: read_status(&stored.get("status")?)?,
        history: list(stored, "history", read_message)?,
        artifacts: list(stored, "artifacts", artifact)?,
        webhooks: typed(stored, "webhooks")?,
        alias: optional(stored, "alias", read_alias)?,
        resume: optional(stored, "resume", resume)?,
        listed: typed(stored, "listed")?,
        revision: typed(stored, "revision")?,
    })
}

fn read_status(stored: &Json) -> Option<Status> {
    Some(Status {
        state: typed(stored, "state")?,
        message: optional(stored, "message", read_message)?,
        code: typed(stored, "code"),
        retry_after: typed(stored, "retry_after"),
        at: Timestamp(typed(stored, "at")?),
    })
}

fn read_alias(stored: &Json) -> Option<Alias> {
    Some(Alias {
        name: string(stored, "name")?,
        key: from_hex(&stored.get("key")?)?,
        requests: list(stored, "requests", from_hex)?,
        undelivered: typed(stored, "undelivered")?,
    })
}

fn read_message(stored: &Json) -> Option<Arc<Message>> {
    Some(Arc::new(Message {
        id: string(stored, "id")?,
        role: if typed(stored, "from_agent")? { Role::Agent } else { Role::User },
        parts: list(stored, "parts", read_part)?,
        metadata: stored.get("metadata"),
        extensions: stored.get("extensions"),
        references: stored.get("references"),
    }))
}

fn read_part(stored: &Json) -> Option<Part> {
    let text = |key| stored.get(key)?.as_text();
    let content = (text("text").map(Content::Text))
        .or_else(|| stored.get("data").map(Content::Data))
        .or_else(|| text("bytes").map(Content::Bytes))
        .or_else(|| text("url").map(Content::Url))?;
    Some(Part {
        content,
        name: text("name"),
        media_type: text("media_type"),
        metadata: stored.get("metadata"),
    })
}

fn string(stored: &Json, key: &str) -> Option<String> {
    Some(stored.get(key)?.as_str()?.into_owned())
}

fn typed<T: serde::de::DeserializeOwned>(stored: &Json, key: &str) -> Option<T> {
    stored.get(key)?.to().ok()
}

fn list<T>(stored: &Json, key: &str, read: impl Fn(&Json) -> Option<T>) -> Option<Vec<T>> {
    stored.get(key)?.items().map(|item| read(&item)).collect()
}

/// The outer option is empty when the member is there but cannot be read.
fn optional<T>(stored: &Json, key: &str, read: impl Fn(&Json) -> Option<T>) -> Option<Option<T>> {
    stored.get(key).map_or(Some(None), |member| read(&member).map(Some))
}

fn hex(number: u128) -> String {
    format!("{number:x}")
}

fn from_hex(stored: &Json) -> Option<u128> {
    u128::from_str_radix(&stored.as_str()?, 16).ok()
}
