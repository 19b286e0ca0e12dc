//! One turn, from the call of its skill to the stored result.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::task::coop::unconstrained;
use tokio::time::{sleep, timeout};

use super::admit::Slot;
use super::conversation::Conversation;
use super::live::Live;
use super::retry::Waiting;
use super::{Engine, Error, Report, Service};
use crate::store::StoreError;
use crate::task::{
    Answer, Artifact, Caller, Code, Failure, Input, Json, Outcome, Part, Pause, Progress, Resume,
    Saved, Skill, State, Status, Task, Timing, Turn, new_id,
};

/// A task whose caller is still waiting for its first word is stored once it has run this long,
/// so that a quick one costs a single write.
const STORE_AFTER: Duration = Duration::from_millis(50);

/// How often streamed text goes to a shared store, for each MiB of it.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(200);

/// How long a caller waits for the store to take a result.
const STORE_PATIENCE: Duration = Duration::from_secs(3);

const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Run {
    place: Place,
    turn: Turn,
    skill: Arc<dyn Skill>,
    conversation: Conversation,
    timeout: Duration,
    protocol: &'static str,
    slot: Slot,
}

/// Where the running task can be found.
struct Place {
    engine: Arc<Engine>,
    live: Arc<Live>,
    /// Present from the first attempt to store the task, which may have worked unseen.
    stored_as: Option<String>,
    /// Whether anybody else may ask for the task while it runs.
    is_public: bool,
}

/// Who gets the result.
pub(super) enum Audience<'a> {
    Blocking,
    Subscribers,
    Retriers(&'a Waiting),
}

impl Run {
    pub(super) fn new(
        engine: Arc<Engine>,
        task: Task,
        turn: Turn,
        skill: Arc<dyn Skill>,
        conversation: Conversation,
        slot: Slot,
    ) -> Self {
        let stored = (task.revision > 0).then(|| task.clone());
        let mut place = Place {
            engine,
            is_public: task.listed || stored.is_some(),
            live: Arc::new(Live::new(task)),
            stored_as: None,
        };
        if let Some(task) = stored {
            place.register(&task);
            place.engine.announce(&task);
        }
        Self { place, turn, skill, conversation, timeout: Service::TIMEOUT, protocol: "", slot }
    }

    pub(super) fn within(self, timeout: Duration, protocol: &'static str) -> Box<Self> {
        Box::new(Self { timeout, protocol, ..self })
    }

    pub(super) fn live(&self) -> &Arc<Live> {
        &self.place.live
    }

    /// Stores the task, before a caller is told of it.
    pub(super) async fn publish(&mut self) -> Result<(), StoreError> {
        self.place.publish().await
    }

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

        let was_stopped = ending.is_err();
        let mut task =
            ending.map_or_else(|ended| ended, |outcome| self.conclude(outcome, &audience));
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
        if is_stored || (task.is_spent() && self.place.stored_as.is_none()) {
            return Ok(());
        }
        let started = Instant::now();
        loop {
            match self.place.commit(task).await {
                Err(StoreError::Unavailable(_)) if started.elapsed() < STORE_PATIENCE => {
                    sleep(STORE_AFTER).await
                }
                result => return Ok(result?),
            }
        }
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

impl Place {
    fn register(&mut self, task: &Task) {
        if self.stored_as.is_none() {
            self.engine.live.lock().insert(task.id.clone(), self.live.clone());
            self.stored_as = Some(task.id.clone());
        }
    }

    async fn publish(&mut self) -> Result<(), StoreError> {
        let mut task = self.live.snapshot();
        if task.revision == 0 {
            self.register(&task);
            self.commit(&mut task).await?;
        }
        Ok(())
    }

    /// Writes the task over what others have changed, except that a final state stays.
    async fn commit(&self, task: &mut Task) -> Result<(), StoreError> {
        let is_new_state = task.revision == 0 || task.status.state != State::Working;
        while !self.engine.store.put(task).await? {
            match self.engine.store.get(&task.id).await? {
                // An earlier attempt was written, though its reply was lost.
                Some(stored)
                    if stored.status.state != State::Working
                        && stored.status.at == task.status.at =>
                {
                    *task = stored;
                    break;
                }
                Some(stored) if stored.status.state != State::Working => {
                    *task = stored;
                    return Ok(());
                }
                Some(stored) => (task.revision, task.webhooks) = (stored.revision, stored.webhooks),
                None => task.revision = 0,
            }
        }
        self.live.rebase(task);
        if is_new_state {
            self.engine.announce(task);
        }
        Ok(())
    }

    /// Keeps the store up to date, and gives the task if it is cancelled or failed there.
    async fn ended_elsewhere(&mut self) -> Task {
        if !self.is_public {
            return std::future::pending().await;
        }
        // A task that is stored already can be cancelled at any moment.
        if self.stored_as.is_none() {
            sleep(STORE_AFTER).await;
        }
        loop {
            // The turn goes on through an outage of the store.
            if let Ok(task) = Box::pin(self.watch_store()).await {
                return task;
            }
            sleep(STORE_AFTER).await;
        }
    }

    async fn watch_store(&mut self) -> Result<Task, StoreError> {
        self.publish().await?;
        let (store, mut task) = (&self.engine.store, self.live.split().0);
        let mut interval = CHECKPOINT_INTERVAL;
        while task.status.state == State::Working {
            tokio::select! {
                () = store.changed(&task.id, task.revision) => {
                    task = store.get(&task.id).await?.unwrap_or(Task { revision: 0, ..task });
                    self.live.rebase(&task);
                }
                () = sleep(interval), if store.is_shared() && task.listed => {
                    if let Some((progress, size)) = self.live.take_progress() {
                        task = progress;
                        self.commit(&mut task).await?;
                        interval = CHECKPOINT_INTERVAL * (1 + (size >> 20) as u32);
                    }
                }
            }
        }
        Ok(task)
    }

    /// A task that reads as working must not stay so because the store was away when it ended.
    fn store_later(self, mut task: Task, slot: Slot) {
        if self.stored_as.is_none() {
            return;
        }
        task.alias.iter_mut().for_each(|alias| alias.undelivered = task.status.state.is_final());
        tokio::spawn(async move {
            while let Err(error) = self.commit(&mut task).await {
                if let StoreError::Full(_) = error {
                    // A failure without the result may still fit.
                    (task.artifacts, task.history, task.resume) = (Vec::new(), Vec::new(), None);
                    task.status = Status::failed(error.into());
                }
                sleep(Duration::from_secs(1)).await;
            }
            drop(slot);
        });
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Some(id) = &self.stored_as {
            let mut live = self.engine.live.lock();
            // The next turn of a paused task may already have taken the place.
            if live.get(id).is_some_and(|known| Arc::ptr_eq(known, &self.live)) {
                live.remove(id);
            }
        }
    }
}

impl Engine {
    pub(super) fn cancel_paused(
        &self,
        service: &Service,
        caller: Arc<Caller>,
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
            headers: http::HeaderMap::new(),
            timing: Timing { arrived: Instant::now(), agent: Duration::ZERO },
            extensions: http::Extensions::new(),
        };
        self.tell_agent_to_stop(skill, turn);
    }

    fn tell_agent_to_stop(&self, skill: Arc<dyn Skill>, turn: Turn) {
        self.work.spawn(async move { timeout(CANCEL_TIMEOUT, skill.cancel(&turn)).await });
    }
}
