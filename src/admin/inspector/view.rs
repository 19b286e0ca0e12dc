//! A call as the page gets it. `page/types.js` describes the same shapes.

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::excerpt::{Censor, Excerpt};
use super::record::{Record, Recording, StepRecord, Traffic};
use crate::mapping::{Secrets, spec};
use crate::protocol::client::{Refusal, method_of};
use crate::task::State;

impl Recording {
    /// For the list.
    pub(super) fn summary(&self) -> Value {
        let record = self.lock();
        scrubbed(self.outline(&record), &record.secrets)
    }

    pub(super) fn detail(&self) -> Value {
        let record = self.lock();
        let censor = Censor { secrets: &record.secrets, hides_token: false };
        let of_caller = Censor { hides_token: record.has_webhook, ..censor };
        let turn = record.turn.as_ref();
        let ending = turn.and_then(|turn| turn.ending.as_ref());
        let variable = |(name, value): &(String, Excerpt)| json!([name, value.view(&censor)]);
        let step = |StepRecord { name, rules, hits }: &StepRecord| {
            let rules: Vec<_> = rules.iter().map(rule).collect();
            json!({ "name": name, "rules": rules, "hits": hits })
        };
        let refusal = record.refusal().map(|reason| Excerpt::of(reason.as_bytes()));
        let said = ending.map(|ending| &ending.said).or(refusal.as_ref());
        let output = record.output.items().map(|item| match item {
            Ok((at, body)) => json!({ "kind": "output", "at": at, "body": body.view(&of_caller) }),
            Err(count) => gap(count),
        });
        let traffic = record.traffic.items().map(|item| match item {
            Ok((at, traffic)) => traffic.view(*at, &censor),
            Err(count) => gap(count),
        });
        let detail = json!({
            "summary": self.outline(&record),
            "settings": self.settings.as_microsecond(),
            "caller": record.caller.as_ref().map(|caller| &caller.name),
            "taskId": turn.map(|turn| &turn.task_id),
            "contextId": turn.map(|turn| &turn.context_id),
            "whyNotAgain": record.why_not_again(),
            "request": {
                "method": self.method.as_str(),
                "url": record.shown_target,
                "headers": record.shown_headers,
                "body": record.body.as_ref().map(|body| body.view(&of_caller)),
            },
            "variables": record.variables.iter().map(variable).collect::<Vec<_>>(),
            "steps": record.steps.iter().map(step).collect::<Vec<_>>(),
            "traffic": traffic.collect::<Vec<_>>(),
            "reply": record.reply.as_ref().map(|(at, status, headers)| {
                json!({ "at": at, "status": status.as_u16(), "headers": headers })
            }),
            "output": output.collect::<Vec<_>>(),
            "said": said.unwrap_or(&record.streamed).view(&censor),
            "turnEnded": ending.map(|ending| ending.at),
            "replyEnded": record.ended.map(|(at, _)| at),
            "hungUp": record.ended.is_some_and(|(_, is_whole)| !is_whole),
            "age": self.now(),
        });
        scrubbed(detail, &record.secrets)
    }

    fn outline(&self, record: &Record) -> Value {
        let censor = Censor { secrets: &record.secrets, hides_token: false };
        let turn = record.turn.as_ref();
        let ending = turn.and_then(|turn| turn.ending.as_ref());
        let title = match turn {
            Some(turn) => turn.message.glimpse(&censor),
            None => {
                (record.body.as_ref().and_then(Excerpt::small_json).as_ref().and_then(method_of))
                    .unwrap_or_else(|| format!("{} {}", self.method, record.shown_target))
            }
        };
        let state = match (turn, record.ended) {
            (Some(_), _) => ending.map_or(State::Working, |ending| ending.state).name(),
            (None, None) => State::Working.name(),
            (None, Some(_)) if record.refusal().is_some() => "refused",
            (None, Some(_)) => "answered",
        };
        json!({
            "id": self.id,
            "revision": record.revision,
            "at": self.at.as_millisecond(),
            "title": title,
            "state": state,
            "code": ending.and_then(|ending| ending.code),
            "skill": turn.map(|turn| &turn.skill),
            "protocol": turn.map(|turn| turn.protocol),
            "duration": if turn.is_some() { ending.map(|it| it.at) } else { record.ended.map(|(at, _)| at) },
            "againOf": self.again_of,
        })
    }
}

impl Record {
    pub(super) fn why_not_again(&self) -> Option<&'static str> {
        match (&self.body, &self.whole_body, &self.turn) {
            (None, ..) => Some("Its body was never read."),
            (_, None, _) => Some("It is too large to have been kept."),
            (_, _, Some(turn)) if turn.is_answer => {
                Some("It answered a question. Send the task's first message again.")
            }
            _ => None,
        }
    }

    /// The reason, which may be empty. JSON-RPC and gRPC refuse with HTTP 200.
    fn refusal(&self) -> Option<String> {
        let (_, status, headers) = self.reply.as_ref().filter(|_| self.turn.is_none())?;
        let first = self.output.items().next().and_then(|item| item.ok()?.1.small_json());
        let of_grpc = headers.iter().find(|(name, _)| name == "grpc-message");
        (first.and_then(|body| Some(Refusal::of(&body)?.0)))
            .or_else(|| Some(percent_decode_str(&of_grpc?.1).decode_utf8_lossy().into_owned()))
            .or_else(|| (status.as_u16() >= 400).then(String::new))
    }
}

impl Traffic {
    fn view(&self, at: f64, censor: &Censor<'_>) -> Value {
        match self {
            Self::Sent { step, line: (method, url), headers, body, saved } => json!({
                "kind": "sent", "at": at, "step": step, "method": method.as_str(), "url": url,
                "headers": headers, "body": body.view(censor),
                "saved": saved.as_ref().map(|saved| saved.view(censor)),
            }),
            Self::Replied { step, status, headers } => json!({
                "kind": "replied", "at": at, "step": step, "status": status.as_u16(), "headers": headers,
            }),
            Self::Frame { step, event, closed, body, rules } => json!({
                "kind": "frame", "at": at, "step": step, "event": event, "closed": closed,
                "body": body.view(censor), "rules": rules,
            }),
        }
    }
}

fn gap(count: usize) -> Value {
    json!({ "kind": "gap", "count": count })
}

/// The keys that were written, each with its value.
fn rule(rule: &spec::Rule) -> Vec<(String, String)> {
    let Ok(Value::Object(keys)) = serde_json::to_value(rule) else { return Vec::new() };
    let is_unset = |value: &Value| value.is_null() || *value == false || *value == json!({});
    let written = keys.into_iter().filter(|(_, value)| !is_unset(value));
    written
        .map(|(key, value)| (key, value.as_str().map_or_else(|| value.to_string(), Into::into)))
        .collect()
}

/// Every string, so that none can be forgotten.
pub(super) fn scrubbed(mut value: Value, secrets: &Secrets) -> Value {
    fn scrub(value: &mut Value, secrets: &Secrets) {
        match value {
            Value::String(text) => *text = secrets.scrub(text).into_owned(),
            Value::Array(items) => items.iter_mut().for_each(|item| scrub(item, secrets)),
            Value::Object(map) => map.values_mut().for_each(|item| scrub(item, secrets)),
            _ => {}
        }
    }
    scrub(&mut value, secrets);
    value
}
