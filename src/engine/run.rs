//! One turn, from the call of its skill to the stored result.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::task::coop::unconstrained;
use tokio::time::timeout;

use super::admit::Slot;
use super::conversation::Conversation;
use super::place::Place;
use super::retry::Waiting;
use super::{Engine, Error, Report, Service};
use crate::task::{
    Answer, Artifact, Caller, Code, Failure, Input, Json, Outcome, Part, Pause, Progress, Resume,
    Saved, Skill, State, Status, Task, Timing, Turn, new_id,
};

const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Run {
    pub(super) place: Place,
    pub(super) turn: Turn,
    pub(super) skill: Arc<dyn Skill>,
    pub(super) conversation: Conversation,
    pub(super) timeout: Duration,
    pub(super) protocol: &'static str,
    pub(super) slot: Slot,
}

/// Who gets the result.
pub(super) enum Audience<'a> {
    Blocking,
    Subscribers,
    Retriers(&'a Waiting),
}

impl Run {
    pub(super) async fn finish(mut self: Box<Self>, audience: Audience<'_>) -> Result<Task, Error> {
        let engine = self.place.engine.clone();
        engine
            .observers
            .iter()
            .for_each(|observer| observer.turn_started(&mut self.turn, self.protocol));
        let progress = Progress(self.place.live.clone());
        let deadline = tokio::time::Instant::from_std(self.turn.timing.arrived) + self.timeout;
        let work = async {
            if self.skill.is_one_at_a_time()
                && let Err(failure) =
                    Box::pin(self.conversation.take_floor(&engine.store, &mut self.turn)).await
            {
                return Outcome::Failed(failure);
            }
            self.skill.run(&mut self.turn, &progress).await
        };
        // A busy stream uses up the task's budget at every poll, which must not silence the others.
        let ending = tokio::select! {
            biased;
            outcome = AssertUnwindSafe(work).catch_unwind() => {
                Ok(outcome.unwrap_or_else(|_| Outcome::Failed(Failure::internal("the skill stopped unexpectedly"))))
            }
            () = unconstrained(tokio::time::sleep_until(deadline)) => {
                let message = format!("the agent did not finish within {}", humantime::format_duration(self.timeout));
                Ok(Outcome::Failed(Failure::new(Code::Timeout, message)))
            }
            ended = unconstrained(self.place.ended_elsewhere()) => Err(ended),
        };

        let (mut task, was_stopped) =
            ending.map_or_else(|ended| (ended, true), |end| (self.conclude(end, &audience), false));
        let result = self.keep(&mut task, was_stopped).await;
        self.place.live.end(result.as_ref().map(|()| &task));
        self.report(&task);
        if task.status.state == State::Canceled || task.status.code == Some(Code::Timeout) {
            engine.tell_agent_to_stop(self.skill, self.turn);
        }
        if let Err(failure) = result {
            self.place.store_later(task, self.slot);
            return Err(failure.into());
        }
        Ok(task)
    }

    fn conclude(&self, outcome: Outcome, audience: &Audience<'_>) -> Task {
        let (mut task, streamed) = self.place.live.split();
        let mut pause = |state, Pause { question, resume: step }| {
            task.resume = Some(Resume { step, saved: self.turn.saved.own.clone() });
            Status::saying(state, question)
        };
        let mut artifact = streamed;
        task.status = match outcome {
            Outcome::Completed(answer) => {
                // A caller that has been told of the task must be able to find it again.
                task.listed &= !(answer.direct
                    && matches!(audience, Audience::Blocking)
                    && self.turn.resume.is_none()
                    && task.history.len() == 1);
                artifact = complete(artifact, answer);
                match artifact {
                    Some(_) => Status::new(State::Completed),
                    None => Status::failed(Failure::invalid_reply(
                        "the agent finished without an answer",
                    )),
                }
            }
            Outcome::InputRequired(question) => pause(State::InputRequired, question),
            Outcome::AuthRequired(question) => pause(State::AuthRequired, question),
            Outcome::Failed(failure) => Status::failed(failure),
            Outcome::Rejected(reason) => Status::failed(Failure::new(Code::Rejected, reason)),
        };
        task.listed |= task.status.state != State::Completed && self.turn.input.platform.is_none();
        task.artifacts.extend(artifact);
        if let (Some(alias), Audience::Retriers(waiting)) = (&mut task.alias, audience) {
            alias.undelivered = task.status.state.is_final() && waiting.is_empty();
        }
        task
    }

    /// Writes the conversation and the task. The task that is left is the one to tell of.
    async fn keep(&mut self, task: &mut Task, is_stored: bool) -> Result<(), Failure> {
        let store = &self.place.engine.store;
        if let Err(failure) = self.conversation.record(store, &self.turn, task).await
            && (task.status.state == State::Completed || task.status.state.is_paused())
        {
            (task.status, task.resume) = (Status::failed(failure), None);
        }
        if !is_stored {
            self.place.settle(task).await?;
        }
        Ok(())
    }

    fn report(&self, task: &Task) {
        let arrived = self.turn.timing.arrived;
        let first_chunk = self.place.live.first_chunk().map(|at| at - arrived);
        let report = Report {
            turn: &self.turn,
            task,
            protocol: self.protocol,
            elapsed: arrived.elapsed(),
            first_chunk,
        };
        report.log();
        self.place.engine.observers.iter().for_each(|observer| observer.turn_ended(&report));
    }
}

fn complete(streamed: Option<Artifact>, answer: Answer) -> Option<Artifact> {
    let (id, mut parts) =
        streamed.map_or((None, Vec::new()), |streamed| (Some(streamed.id), streamed.parts));
    if let Some(text) = answer.text.filter(|text| !text.is_empty()) {
        parts = vec![Part::text(text)];
    }
    parts.extend(answer.attachments);
    (!parts.is_empty()).then(|| Artifact { id: id.unwrap_or_else(|| new_id().into()), parts })
}

impl Engine {
    pub(super) fn cancel_paused(
        &self,
        service: &Service,
        caller: Arc<Caller>,
        headers: http::HeaderMap,
        task: &Task,
        resume: Resume,
    ) {
        let (Ok((_, skill)), Some(message)) =
            (service.choose(Some(&task.skill), &caller), task.history.last())
        else {
            return;
        };
        let input = Input {
            message: message.clone(),
            skill: task.skill.clone(),
            task_id: task.public_id().to_owned(),
            context_id: task.context_id.clone(),
            caller,
            owner: task.owner,
            metadata: None,
            platform: None,
        };
        let turn = Turn {
            input: Arc::new(input),
            history: Json::empty_list(),
            saved: Saved { all: resume.saved.clone(), own: resume.saved },
            resume: resume.step,
            headers,
            timing: Timing { arrived: Instant::now(), agent: Duration::ZERO },
            extensions: http::Extensions::new(),
        };
        self.tell_agent_to_stop(skill, turn);
    }

    fn tell_agent_to_stop(&self, skill: Arc<dyn Skill>, turn: Turn) {
        self.work.spawn(async move { timeout(CANCEL_TIMEOUT, skill.cancel(&turn)).await });
    }
}
