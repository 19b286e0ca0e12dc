//! One request and the rules for its reply, with the checks that hold whatever the rules say.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::SystemTime;

use http::StatusCode;
use http::header::RETRY_AFTER;

use super::request::{Outgoing, Request};
use super::rule::{Ending, Rule};
use super::scope::{Frame, Reply, Scope, Variable};
use super::spec::{self, Format};
use super::value::Value;
use super::xml;
use crate::task::{Accepts, Code, Failure, Json, Kind, Saved};

pub struct Step {
    pub name: Arc<str>,
    pub(super) before: Vec<Rule>,
    pub(super) request: Request,
    pub(super) rules: Vec<Rule>,
    /// The same rules, for a person to read.
    pub written: Arc<[spec::Rule]>,
    pub format: Option<Format>,
    /// What a turn that begins here can see.
    pub(super) accepts: Accepts,
    pub(super) handles: Handles,
}

/// The signs of an error that the rules look at themselves, and so are left to judge.
pub(super) struct Handles {
    keys: [bool; 4],
    error_event: bool,
    broken_json: bool,
    reads_body: bool,
    streams_raw: bool,
}

const ERROR_KEYS: [&str; 4] = ["error", "success", "ok", "status"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Xml,
}

impl Step {
    /// Runs the rules that come before the request, which is sent unless one ends the step.
    pub fn enter(
        &self,
        scope: &mut Arc<Scope>,
        saved: &mut Saved,
    ) -> Result<Option<Ending>, Failure> {
        Arc::make_mut(scope).begin_step(self.name.clone());
        act(&self.before, scope, saved, None, &mut |_| {})
    }

    pub fn request(&self, scope: &Arc<Scope>) -> Result<Outgoing, Failure> {
        self.request.render(scope)
    }

    /// Runs the rules on a frame. `saved` is kept up to date even if the turn ends here, and
    /// `matched` is told the position of each rule that acts.
    pub fn apply(
        &self,
        scope: &mut Arc<Scope>,
        mut frame: Frame,
        syntax: Syntax,
        saved: &mut Saved,
        matched: &mut dyn FnMut(usize),
    ) -> Result<Option<Ending>, Failure> {
        frame.body = (!frame.closed).then(|| match syntax {
            Syntax::Json => Json::parse(frame.text.clone())
                .map_err(|error| format!("it is not JSON: {error}{}", stream_advice(&frame.text))),
            Syntax::Xml => {
                xml::read(&frame.text).map_err(|error| format!("it is not usable XML: {error}"))
            }
        });
        Arc::make_mut(scope).frame = frame;
        let bad_status = scope.reply.as_deref().and_then(bad_status);
        let doubt = bad_status.or_else(|| self.handles.unhandled_error(scope));
        act(&self.rules, scope, saved, doubt, matched)
    }

    /// Whether the rules were written for a plain reply, and so would take the first piece of a
    /// stream for the whole answer.
    pub fn expects_one_frame(&self) -> bool {
        self.format.is_none() && self.rules.iter().any(Rule::always_completes)
    }

    /// The failure for a reply that no rule ended.
    pub fn unended(&self, scope: &Scope) -> Failure {
        Failure::invalid_reply(match scope.frame.closed {
            true => {
                "the agent's stream closed before any rule ended it, so the answer may be cut short"
                    .to_owned()
            }
            false => format!(
                "no rule ended the agent's reply; {}",
                describe(scope, &scope.get(Variable::Body))
            ),
        })
    }
}

impl Handles {
    /// `used` has the dotted names that the rules use.
    pub(super) fn new(used: &BTreeSet<String>, rules: &[spec::Rule]) -> Self {
        let written = format!("{rules:?}").replace("\\\"", "'");
        let has_raw = |action: &dyn Debug| format!("{action:?}").replace(' ', "").contains("{{raw");
        let streams_raw = rules.iter().any(|rule| has_raw(&[&rule.append, &rule.replace]));
        let keeps_raw =
            |rule: &spec::Rule| has_raw(&(&rule.message, &rule.data, &rule.note, &rule.save));
        let names = |key: &str| {
            used.iter().any(|name| name.split('.').take(2).eq(["body", key]))
                || written.contains(&format!("'{key}' in body"))
        };
        Self {
            keys: ERROR_KEYS.map(names),
            error_event: used.contains("event") && written.contains("'error'"),
            broken_json: streams_raw || rules.iter().any(keeps_raw),
            streams_raw,
            reads_body: used.contains("body"),
        }
    }

    fn unhandled_error(&self, scope: &Scope) -> Option<Failure> {
        let frame = &scope.frame;
        let reported = |how: &str| {
            Some(Failure::new(Code::AgentError, format!("the agent reported an error ({how})")))
        };
        if !self.error_event && frame.event.as_deref() == Some(b"error") {
            return reported("an `error` event");
        }
        let body = match frame.body.as_ref()? {
            Ok(body) => body,
            // Skipping a damaged frame would leave a hole in the answer.
            Err(why) if self.reads_body && !self.broken_json && looks_like_json(&frame.text) => {
                return Some(Failure::invalid_reply(format!(
                    "the agent's reply cannot be read; {why}"
                )));
            }
            Err(_) if self.streams_raw && simdutf8::basic::from_utf8(&frame.text).is_err() => {
                return Some(Failure::invalid_reply(
                    "the agent's reply is not UTF-8, and its Content-Type names no other charset",
                ));
            }
            Err(_) => return None,
        };
        ERROR_KEYS.into_iter().zip(self.keys).filter(|(_, is_handled)| !is_handled).find_map(
            |(key, _)| {
                let value = body.get(key)?;
                let is_error = match key {
                    "error" => value.kind() != Kind::Number && Value::Json(value).is_true(),
                    "status" => value.as_str().is_some_and(|status| {
                        ["error", "failed", "failure"]
                            .iter()
                            .any(|word| status.eq_ignore_ascii_case(word))
                    }),
                    _ => value.as_bool() == Some(false),
                };
                is_error.then(|| reported(&format!("in its `{key}` field")))?
            },
        )
    }
}

/// A marker such as `[DONE]` does not.
fn looks_like_json(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [b'{', ..] | [b'[', b'{' | b'"', ..])
}

/// Every rule that matches acts, in order, until one ends the step. Failing that, `doubt` does.
fn act(
    rules: &[Rule],
    scope: &mut Arc<Scope>,
    saved: &mut Saved,
    doubt: Option<Failure>,
    matched: &mut dyn FnMut(usize),
) -> Result<Option<Ending>, Failure> {
    let has_bad_status = scope.has_bad_status();
    for (position, rule) in rules.iter().enumerate() {
        // The status says more than a condition that cannot be worked out on an error page.
        if !rule
            .matches(scope, has_bad_status)
            .or_else(|error| if has_bad_status { Ok(false) } else { Err(error) })?
        {
            continue;
        }
        matched(position);
        let ending = rule.act(scope, doubt.as_ref());
        saved.clone_from(&scope.saved);
        if !matches!(ending, Ok(None)) {
            return ending;
        }
    }
    doubt.map_or(Ok(None), Err)
}

/// For a stream that came without its content type, and so was read as one reply.
fn stream_advice(text: &[u8]) -> &'static str {
    match text {
        _ if text.starts_with(b"data:") || text.starts_with(b"event:") => {
            "; if it is a stream, write `format: sse` beside `reply`"
        }
        [b'{', ..] if text.windows(2).any(|pair| pair == b"\n{") => {
            "; if it is a stream, write `format: ndjson` beside `reply`"
        }
        _ => "",
    }
}

fn bad_status(reply: &Reply) -> Option<Failure> {
    match reply.status {
        status if status.is_success() => None,
        StatusCode::TOO_MANY_REQUESTS => {
            let given =
                reply.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()).map(str::trim);
            let until = |date| {
                Some(
                    httpdate::parse_http_date(date)
                        .ok()?
                        .duration_since(SystemTime::now())
                        .ok()?
                        .as_secs()
                        + 1,
                )
            };
            let seconds = given.and_then(|given| given.parse().ok().or_else(|| until(given)));
            Some(
                Failure::new(Code::RateLimitExceeded, "the agent is limiting its rate")
                    .retry_after(seconds.unwrap_or(1)),
            )
        }
        status => Some(Failure::new(
            Code::AgentError,
            format!("the agent answered with HTTP {}", status.as_u16()),
        )),
    }
}

/// The shape of a place in the reply, without any of its values.
pub(super) fn describe(scope: &Scope, place: &Value) -> String {
    match (&scope.frame.body, place) {
        (None, _) => "the stream had closed".to_owned(),
        _ if scope.frame.text.trim_ascii().is_empty() => "the reply was empty".to_owned(),
        (Some(Err(why)), _) => why.replacen("it", "the reply", 1),
        (_, Value::Json(json)) if json.kind() == Kind::Object && !json.is_empty_container() => {
            let keys: Vec<String> =
                json.entries().take(20).map(|(key, _)| key.chars().take(60).collect()).collect();
            format!("the keys there are: {}", keys.join(", "))
        }
        (_, Value::Json(json)) if json.kind() == Kind::List => {
            format!("there is a list of {} there", json.items().count())
        }
        _ => "there are no keys there".to_owned(),
    }
}
