//! What the Sekuire platform sends, and what it requires of a reply.

use bytes::Bytes;
use http::StatusCode;

use super::{Dialect, Draft, string};
use crate::task::{Json, Kind, Text, ToJson, Writer, new_id};

pub const PATH: &str = "/a2a/tasks";

/// A reply that keeps to the contract.
#[derive(Debug)]
pub enum Reply {
    Completed { result: Json },
    Failed { code: String, message: String },
}

impl Reply {
    /// The error names the requirement that is not met.
    pub fn read(status: StatusCode, body: Bytes) -> Result<Self, &'static str> {
        let body = Json::parse(body).map_err(|_| "is not JSON")?;
        match string(&body, "status").as_deref() {
            Some("completed") if status.is_success() => {
                let both = body.field("result").zip(body.field("output"));
                let (result, _) = both.ok_or("lacks `result` or `output`")?;
                Ok(Self::Completed { result })
            }
            Some("failed") if !status.is_success() => {
                let text = |key| string(&body.get("error")?, key);
                let both = text("code").zip(text("message"));
                let (code, message) = both.ok_or("lacks an `error` with `code` and `message`")?;
                Ok(Self::Failed { code, message })
            }
            _ => Err("has no `status` of completed or failed to match"),
        }
    }
}

/// The same request under a new task id, if its sender chose one. Otherwise it would count as a
/// retry, and get the earlier question or join the running task.
pub fn renamed(body: &Bytes, task_id: &str) -> Option<Bytes> {
    struct Renamed<'a>(Json, &'a str);

    impl ToJson for Renamed<'_> {
        fn write(&self, out: &mut Writer) {
            out.object(|members| {
                for (key, value) in self.0.entries() {
                    match &*key {
                        "task_id" | "taskId" | "id" if value.as_id().as_deref() == Some(self.1) => {
                            members.entry(&key, &Text::from(new_id()))
                        }
                        "params" if value.kind() == Kind::Object => {
                            members.entry(&key, &Renamed(value, self.1))
                        }
                        _ => members.entry(&key, &value),
                    }
                }
            });
        }
    }

    let body = Json::parse(body.clone()).ok().filter(|body| body.kind() == Kind::Object)?;
    Some(Renamed(body, task_id).to_bytes())
}

pub(super) fn write(out: &mut Writer, draft: &Draft) {
    out.object(|task| {
        task.field("task_id", &draft.task_id.clone().unwrap_or_else(new_id));
        task.optional("type", draft.skill.as_ref()).key("input").object(|input| {
            let message = input.optional("skill", draft.skill.as_ref()).key("message");
            message.object(|message| draft.write_content(message, Dialect::Sekuire));
        });
        task.key("context").object(|context| {
            context.optional("skill", draft.skill.as_ref());
            context.optional("context_id", draft.context_id.as_ref());
        });
    });
}
