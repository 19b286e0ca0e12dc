//! One reply rule: when it matches, and what it does.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value as Written;

use super::compile::{Compiler, suggestion};
use super::expression::Expression;
use super::scope::{Scope, Variable};
use super::spec;
use super::template::Template;
use super::value::Value;
use crate::task::{Answer, Code, Content, Failure, Kind, Outcome, Part, Pause, Progress, Text};

/// The shortest pause between polls, so that a loop cannot spin.
const LEAST_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Rule {
    when: Option<Expression>,
    sees_closed: bool,
    /// Whether it is tried on a reply whose status is outside 2xx.
    sees_bad_status: bool,
    append: Option<Template>,
    replace: Option<Template>,
    progress: Option<Template>,
    note: Vec<(String, Template)>,
    save: Vec<(String, Template)>,
    pub(super) end: Option<End>,
}

pub(super) enum End {
    Complete(Box<Completion>),
    Pause {
        question: Template,
        details: Option<Box<Template>>,
        for_sign_in: bool,
        resume: Option<String>,
    },
    Fail(Template),
    Reject(Template),
    Next {
        step: usize,
        after: Option<Template>,
    },
}

pub(super) struct Completion {
    message: Option<Template>,
    pub(super) data: Option<Template>,
    pub(super) files: Option<Template>,
    direct: bool,
}

/// How a step ends.
pub enum Ending {
    Outcome(Outcome),
    Next { step: usize, after: Option<Duration> },
}

impl Ending {
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Outcome(Outcome::Failed(_) | Outcome::Rejected(_)))
    }
}

impl Rule {
    pub(super) fn matches(
        &self,
        scope: &Arc<Scope>,
        has_bad_status: bool,
    ) -> Result<bool, Failure> {
        if (scope.frame.closed && !self.sees_closed) || (has_bad_status && !self.sees_bad_status) {
            return Ok(false);
        }
        self.when.as_ref().map_or(Ok(true), |when| Ok(when.evaluate(scope)?.is_true()))
    }

    pub(super) fn always_completes(&self) -> bool {
        self.when.is_none() && matches!(self.end, Some(End::Complete(_)))
    }

    /// `doubt` is the failure that the frame amounts to, unless a rule knows better.
    pub(super) fn act(
        &self,
        scope: &mut Arc<Scope>,
        doubt: Option<&Failure>,
    ) -> Result<Option<Ending>, Failure> {
        // Only a rule that names `status` gets a bad one, but any rule gets an error in a 2xx.
        if let (Some(doubt), Some(End::Next { .. })) = (doubt, &self.end)
            && !scope.has_bad_status()
        {
            return Err(doubt.clone());
        }
        for (name, template) in &self.note {
            let value = template.render(scope)?;
            Arc::make_mut(scope).note(name, value);
        }
        self.save(scope)?;
        if doubt.is_none() {
            stream(scope, self.append.as_ref(), Progress::append)?;
            stream(scope, self.replace.as_ref(), Progress::replace)?;
        }
        if let (Some(template), Some(progress)) = (&self.progress, &scope.progress)
            && let Some(line) = template.text(scope)?
        {
            progress.status(&line);
        }
        let outcome = match &self.end {
            None => return Ok(None),
            Some(End::Next { step, after }) => {
                let after = after
                    .as_ref()
                    .map(|after| pause(&after.render(scope)?).ok_or_else(|| after.missing(scope)))
                    .transpose()?;
                return Ok(Some(Ending::Next { step: *step, after }));
            }
            Some(End::Complete(completion)) => match doubt {
                Some(doubt) => Outcome::Failed(doubt.clone()),
                None => Outcome::Completed(completion.answer(scope)?),
            },
            Some(End::Fail(template)) => {
                let stock = doubt.cloned().unwrap_or_else(|| {
                    Failure::new(Code::AgentError, "the agent reported an error")
                });
                Outcome::Failed(Failure {
                    message: reason(template, scope).unwrap_or(stock.message),
                    ..stock
                })
            }
            Some(End::Reject(template)) => Outcome::Rejected(
                reason(template, scope).unwrap_or_else(|| "the agent declined the task".into()),
            ),
            Some(End::Pause { question, details, for_sign_in, resume }) => {
                let stock = if *for_sign_in {
                    "The agent needs you to sign in."
                } else {
                    "The agent needs more input."
                };
                let question = part(&question.render(scope)?)?.unwrap_or_else(|| Part::text(stock));
                let mut pause = Pause { question: vec![question], resume: resume.clone() };
                if let Some(details) = details {
                    pause.question.extend(data_part(details, scope)?);
                }
                if *for_sign_in {
                    Outcome::AuthRequired(pause)
                } else {
                    Outcome::InputRequired(pause)
                }
            }
        };
        Ok(Some(Ending::Outcome(outcome)))
    }

    fn save(&self, scope: &mut Arc<Scope>) -> Result<(), Failure> {
        // The next step must not go on with the job of an earlier task.
        let goes_on =
            matches!(self.end, Some(End::Next { .. } | End::Pause { resume: Some(_), .. }));
        for (name, template) in &self.save {
            match template.render(scope)? {
                value if !value.is_missing() => {
                    Arc::make_mut(scope).saved.set(name, &value.to_json()?)?
                }
                _ if goes_on => return Err(template.missing(scope)),
                _ if scope.saved.is_inherited(name) && !scope.stale.contains(name) => {
                    Arc::make_mut(scope).stale.push(name.clone())
                }
                _ => {}
            }
        }
        match scope.stale.iter().find(|name| goes_on && scope.saved.is_inherited(name)) {
            Some(name) => Err(Failure::invalid_reply(format!(
                "the reply has no value for `saved.{name}`, and the one that is there belongs to an earlier task"
            ))),
            None => Ok(()),
        }
    }
}

impl Completion {
    fn answer(&self, scope: &Arc<Scope>) -> Result<Answer, Failure> {
        let mut answer = Answer { direct: self.direct, ..Answer::default() };
        if let Some(message) = &self.message {
            match part(&message.render(scope)?)? {
                Some(Part { content: Content::Text(text), .. }) => answer.text = Some(text),
                data => answer.attachments.extend(data),
            }
        }
        let structure = if answer.attachments.is_empty() { &self.data } else { &self.message };
        if let Some(data) = &self.data {
            answer.attachments.extend(data_part(data, scope)?);
        }
        let structure = structure.as_ref().filter(|_| answer.attachments.len() == 1);
        for file in self
            .files
            .as_ref()
            .map(|files| files.render(scope))
            .transpose()?
            .map_or_else(Vec::new, Value::into_items)
        {
            let file = Part::file(&file.to_json()?).ok_or_else(|| {
                Failure::invalid_reply(
                    "a file of the answer has neither `url` nor valid base64 in `bytes`",
                )
            })?;
            answer.attachments.push(file);
        }
        if answer.text.is_none()
            && scope.streamed == 0
            && answer.attachments.len() == 1
            && let Some(failure) = structure.and_then(|structure| structure.hollow(scope))
        {
            return Err(failure);
        }
        let mut asked_for = [&self.message, &self.data, &self.files].into_iter().flatten();
        match asked_for.next() {
            Some(first) if answer.text.is_none() && answer.attachments.is_empty() => {
                Err(first.missing(scope))
            }
            _ => Ok(answer),
        }
    }
}

fn stream(
    scope: &mut Arc<Scope>,
    template: Option<&Template>,
    send: fn(&Progress, &Text) -> usize,
) -> Result<(), Failure> {
    let (Some(template), Some(progress)) = (template, &scope.progress) else { return Ok(()) };
    let value = template.render(scope)?;
    if value.is_container() && value.is_true() {
        return Err(Failure::invalid_reply(
            "a rule streams a list or an object where text is needed",
        ));
    }
    if let Some(text) = value.to_text().filter(|text| !text.is_empty() && !value.is_container()) {
        Arc::make_mut(scope).streamed = send(progress, &text);
    }
    Ok(())
}

/// Nothing for a missing, null or empty text, or for an object that lost every key.
fn data_part(data: &Template, scope: &Arc<Scope>) -> Result<Option<Part>, Failure> {
    let value = data.render(scope)?;
    let is_empty = match (&value, data) {
        (Value::Map(found), Template::Map(wanted)) => found.is_empty() && !wanted.is_empty(),
        _ => value.is_absent() || (value.kind() == Some(Kind::Text) && !value.is_true()),
    };
    Ok(if is_empty { None } else { Some(Part::data(value.to_json()?)) })
}

/// Text as text, a list or an object as data, and nothing for what is missing or empty.
fn part(value: &Value) -> Result<Option<Part>, Failure> {
    match value.is_container() {
        true if value.is_true() => Ok(Some(Part::data(value.to_json()?))),
        true => Ok(None),
        false => Ok(value.to_text().filter(|text| !text.is_empty()).map(Part::text)),
    }
}

/// Nothing if the rule's own text is `true` or cannot be had: the task has failed either way.
fn reason(template: &Template, scope: &Arc<Scope>) -> Option<String> {
    let value = template
        .render(scope)
        .ok()
        .filter(|value| value.is_true() && value.kind() != Some(Kind::Bool))?;
    Some(value.to_text()?.to_string())
}

/// A time such as `500ms`, or a number of seconds.
fn pause(value: &Value) -> Option<Duration> {
    let text = value.to_text()?.to_string();
    let seconds =
        text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Some(seconds.or_else(|| humantime::parse_duration(&text).ok())?.max(LEAST_PAUSE))
}

impl Compiler<'_> {
    pub(super) fn rule(&mut self, written: &spec::Rule, steps: &[&str]) -> Rule {
        let when = written.when.as_ref().map(|when| self.at("when", |this| this.condition(when)));
        let names = |variable| when.as_ref().is_some_and(|when| when.names(variable));
        let end = self.end(written, steps);
        let rule = Rule {
            sees_closed: names(Variable::Closed),
            sees_bad_status: names(Variable::Status)
                || matches!(end, Some(End::Fail(_) | End::Reject(_))),
            when,
            append: self.action("append", &written.append),
            replace: self.action("replace", &written.replace),
            progress: self.action("progress", &written.progress),
            note: self.at("note", |this| this.fields(&written.note)),
            save: self.at("save", |this| this.fields(&written.save)),
            end,
        };
        if rule.end.is_none()
            && rule.save.is_empty()
            && rule.note.is_empty()
            && [&rule.append, &rule.replace, &rule.progress].iter().all(|action| action.is_none())
        {
            self.vague_mistake("this rule does nothing; give it an action such as `message`, `append`, `done: true` or `fail`");
        }
        rule
    }

    fn action(&mut self, key: &str, written: &Option<Written>) -> Option<Template> {
        written.as_ref().map(|written| self.at(key, |this| this.template(written)))
    }

    fn end(&mut self, written: &spec::Rule, steps: &[&str]) -> Option<End> {
        let next = written.next.as_ref().map(|name| {
            steps.iter().position(|step| step == name).unwrap_or_else(|| {
                self.at("next", |this| {
                    this.mistake(format!(
                        "there is no step `{name}`; {}",
                        suggestion(name, steps.iter().copied())
                    ))
                });
                0
            })
        });
        let after = self.action("after", &written.after);
        if after.as_ref().and_then(Template::constant).is_some_and(|after| pause(after).is_none()) {
            self.at("after", |this| this.mistake("write a time such as 500ms or 2s"));
        }
        let (message, mut data, files) = (
            self.action("message", &written.message),
            self.action("data", &written.data),
            self.action("files", &written.files),
        );
        let pauses = written.ask.is_some() || written.sign_in.is_some();
        let mut details = data.take_if(|_| pauses).map(Box::new);
        let completes = written.done || message.is_some() || data.is_some() || files.is_some();
        if written.direct && !completes {
            self.at("direct", |this| {
                this.mistake("`direct` belongs beside `message`, `data` or `files`")
            });
        }
        if after.is_some() && (next.is_none() || pauses) {
            self.at("after", |this| {
                this.mistake(
                    "`after` is the pause before `next`; add `next`, in a rule without a question",
                )
            });
        }
        let mut pause = |question, for_sign_in| End::Pause {
            question,
            details: details.take(),
            for_sign_in,
            resume: written.next.clone(),
        };
        let ends = [
            completes.then(|| {
                End::Complete(Box::new(Completion { message, data, files, direct: written.direct }))
            }),
            self.action("ask", &written.ask).map(|question| pause(question, false)),
            self.action("sign_in", &written.sign_in).map(|question| pause(question, true)),
            self.action("fail", &written.fail).map(End::Fail),
            self.action("reject", &written.reject).map(End::Reject),
            next.filter(|_| !pauses).map(|step| End::Next { step, after }),
        ];
        let mut ends = ends.into_iter().flatten();
        let end = ends.next();
        if ends.next().is_some() {
            self.mistake("this rule ends the step in two ways; split it into two rules, each with its own `when`");
        }
        end
    }
}
