//! Everything that can refuse a request before the agent is called.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::conversation::Conversation;
use super::place::Place;
use super::run::Run;
use super::{Engine, Error, Request, Service, Target, add_webhook};
use crate::task::{
    Accepts, Alias, Caller, Code, Content, Failure, Input, Json, MessageSource, Part, Saved, State,
    Status, Task, Timing, Turn, ordered_id,
};

/// Ids are kept in indexes and written to logs.
const MAX_ID: usize = 1024;

/// A task keeps its newest messages.
const MAX_MESSAGES: usize = 200;

/// A place among the running turns, of the process and of the caller.
pub(super) struct Slot {
    _process: TaskTrackerToken,
    _caller: Option<OwnedSemaphorePermit>,
}

/// What a request turned out to be for.
pub(super) enum Start {
    New { id: String, alias: Option<Alias> },
    Continue(Box<Task>),
}

impl Engine {
    pub(super) async fn admit(
        self: &Arc<Self>,
        service: Arc<Service>,
        request: Box<Request>,
    ) -> Result<Box<Run>, Error> {
        let start = match &request.target {
            Target::New => Start::New { id: ordered_id(), alias: None },
            Target::Task(id) => Start::Continue(Box::new(self.owned(request.owner, id).await?)),
            Target::Alias { name, content } => {
                let key = request.owner.alias(name);
                let known = self.store.aliased(key).await?;
                self.start_under_alias(known, &request, key, *content).await?.0
            }
        };
        self.admit_as(service, request, start).await
    }

    pub(super) async fn admit_as(
        self: &Arc<Self>,
        service: Arc<Service>,
        request: Box<Request>,
        start: Start,
    ) -> Result<Box<Run>, Error> {
        let (wanted, resume) = match &start {
            Start::New { .. } => (request.skill.as_deref(), None),
            Start::Continue(task) => {
                (Some(&*task.skill), Some(check_continuation(task, &request)?))
            }
        };
        let (skill_id, skill) = service.choose(wanted, &request.caller)?;
        let (step, own) = resume.map_or((None, Json::empty_object()), |resume| {
            (resume.step.clone(), resume.saved.clone())
        });
        check_ids(&request)?;
        check_parts(&request, skill.accepts(step.as_deref()), &skill_id)?;
        let slot = self.slot(&service, &request.caller)?;

        let is_known = request.context_id.is_some() || matches!(start, Start::Continue(_));
        let mut task = match start {
            Start::Continue(task) => *task,
            Start::New { id, alias } => Task {
                id,
                context_id: request.context_id.unwrap_or_else(ordered_id),
                owner: request.owner,
                skill: skill_id,
                status: Status::new(State::Working),
                history: Vec::new(),
                artifacts: Vec::new(),
                webhooks: Vec::new(),
                alias,
                resume: None,
                listed: request.platform.is_none(),
                revision: 0,
            },
        };
        if task.resume.take().is_some() {
            let question = std::mem::replace(&mut task.status, Status::new(State::Working)).message;
            task.history.extend(question);
            task.history.drain(..task.history.len().saturating_sub(MAX_MESSAGES - 1));
        }
        let message = Arc::new(request.message);
        task.history.push(message.clone());
        if let Some(webhook) = request.webhook {
            add_webhook(&mut task, webhook)?;
        }

        // Better to refuse now than after the agent has done the work.
        self.store.reach().await?;
        let conversation = Conversation::open(&self.store, &service, &task, is_known).await?;
        let turn = Turn {
            input: Arc::new(Input {
                message,
                skill: task.skill.clone(),
                task_id: task.public_id().to_owned(),
                context_id: task.context_id.clone(),
                caller: request.caller,
                owner: task.owner,
                metadata: request.metadata,
                platform: request.platform,
            }),
            history: conversation.history(),
            saved: Saved::new(&conversation.saved(), own).map_err(Failure::from)?,
            resume: step,
            headers: request.arrival.headers,
            timing: Timing { arrived: request.arrival.at, agent: Duration::ZERO },
            extensions: request.arrival.extensions,
        };
        // Of two answers to one question, or two replicas with one retry, only one may go on.
        let must_claim = task.revision > 0 || (task.alias.is_some() && self.store.is_shared());
        if must_claim && !self.store.put(&mut task).await? {
            return Err(Error::Busy);
        }
        let timeout =
            request.timeout.map_or(service.timeout, |timeout| timeout.min(service.timeout));
        let (place, protocol) = (Place::new(self.clone(), task), request.arrival.protocol);
        Ok(Box::new(Run { place, turn, skill, conversation, timeout, protocol, slot }))
    }

    fn slot(&self, service: &Service, caller: &Caller) -> Result<Slot, Failure> {
        let process = self.work.token();
        self.check_open()?;
        if self.work.len() > service.max_tasks {
            return Err(Failure::overloaded(format!(
                "{} tasks are already running (limits.tasks)",
                service.max_tasks
            )));
        }
        Ok(Slot { _process: process, _caller: caller.take_slot()? })
    }
}

fn check_continuation<'a>(
    task: &'a Task,
    request: &Request,
) -> Result<&'a crate::task::Resume, Error> {
    if request.context_id.as_ref().is_some_and(|context| *context != task.context_id) {
        return Err(Failure::invalid_request("the context id is not that of the task").into());
    }
    match task.status.state {
        state if state.is_final() => Err(Error::Ended(state)),
        _ => task.resume.as_ref().ok_or(Error::Busy),
    }
}

fn check_ids(request: &Request) -> Result<(), Failure> {
    let alias = match &request.target {
        Target::Alias { name, .. } => Some(name),
        _ => None,
    };
    match [alias, request.context_id.as_ref(), Some(&request.message.id)]
        .into_iter()
        .flatten()
        .any(|id| id.len() > MAX_ID)
    {
        true => Err(Failure::invalid_request(format!(
            "a task, context or message id is longer than {MAX_ID} bytes"
        ))),
        false => Ok(()),
    }
}

/// A part that the skill cannot see is refused, never dropped.
fn check_parts(request: &Request, accepts: &Accepts, skill: &str) -> Result<(), Failure> {
    let platform = request.platform.as_ref();
    let is_blank = |part: &&Part| part.as_text().is_some_and(|text| text.is_empty());
    let mut parts = request.message.parts.iter().filter(|part| !is_blank(part));
    let may_pass = |part: &Part| match platform.map(|platform| platform.source) {
        Some(MessageSource::Input) if part.as_text().is_some() => accepts.platform_input,
        Some(MessageSource::Input) => accepts.platform_message,
        Some(MessageSource::Description) => true,
        Some(MessageSource::Message) | None => false,
    };
    if let Some(part) = parts.clone().find(|part| !accepts.allows(part) && !may_pass(part)) {
        let what = match part.content {
            Content::Text(_) => "text",
            Content::Data(_) => "data",
            _ if accepts.files => "a file of this type",
            _ => "files",
        };
        let modes = accepts.modes().join(", ");
        let takes = if modes.is_empty() { "only the `input` of POST /a2a/tasks" } else { &modes };
        return Err(Failure::new(
            Code::UnsupportedContent,
            format!("the skill {skill} cannot take {what}; it takes {takes}"),
        ));
    }
    let has_arguments = platform.is_some_and(|platform| {
        let has_input = platform.source == MessageSource::Input && parts.clone().next().is_some();
        (platform.arguments.is_some() && (accepts.data || accepts.platform_input))
            || (has_input && accepts.platform_input)
    });
    if accepts.takes_input() && !has_arguments && !parts.any(|part| accepts.allows(part)) {
        let advice = if platform.is_some() { "; put it in `input.message`" } else { "" };
        return Err(Failure::invalid_request(format!(
            "the task has no message that the skill {skill} can use{advice}"
        )));
    }
    Ok(())
}
