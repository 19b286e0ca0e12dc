use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;

use super::Engine;
use super::live::Live;
use crate::task::{Event, Failure, Task};

/// The events of one task, in order and without a gap.
///
/// While the turn runs in this process they come from memory. While the task is paused, or runs
/// on another replica, they are worked out from its changes in the store.
pub struct Subscription {
    engine: Arc<Engine>,
    source: Source,
    backlog: VecDeque<Event>,
    outlasts_turn: bool,
}

enum Source {
    Live(Attachment),
    Store { seen: Box<Task> },
    Ended,
}

struct Attachment {
    live: Arc<Live>,
    slot: usize,
}

impl Subscription {
    /// The next event; none after the last. An error, of the store or a shutdown, ends the
    /// events. The future can be dropped, as when a heartbeat is due, without losing any.
    pub async fn next(&mut self) -> Option<Result<Event, Failure>> {
        loop {
            if let Some(event) = self.backlog.pop_front() {
                return Some(Ok(event));
            }
            match &self.source {
                Source::Ended => return None,
                Source::Live(Attachment { live, slot }) => {
                    match poll_fn(|cx| live.poll_event(*slot, cx)).await {
                        Some(Ok(event)) => return Some(Ok(event)),
                        Some(Err(failure)) => return self.fail(failure),
                        None if self.outlasts_turn => {
                            self.source = Source::at_rest(live.snapshot())
                        }
                        None => self.source = Source::Ended,
                    }
                }
                Source::Store { seen } => {
                    let changed = self.engine.store.changed(&seen.id, seen.revision);
                    // Boxed, since most subscriptions never come here.
                    let changed = Box::pin(self.engine.releasing.run_until_cancelled(changed));
                    if changed.await.is_none() {
                        return self.fail(Failure::overloaded(
                            "this sidecar is shutting down; subscribe again",
                        ));
                    }
                    let stored = match self.engine.store.get(&seen.id).await {
                        Ok(Some(stored)) => stored,
                        Ok(None) => {
                            return self.fail(Failure::internal("the task is no longer stored"));
                        }
                        Err(error) => return self.fail(error.into()),
                    };
                    let (task, source) = Source::best(&self.engine, stored);
                    self.backlog.extend(task.changes_since(seen));
                    self.source = source;
                }
            }
        }
    }

    pub(super) fn to_turn(engine: Arc<Engine>, live: Arc<Live>) -> (Task, Self) {
        let (task, source) =
            Source::attach(live.clone()).unwrap_or_else(|| (live.snapshot(), Source::Ended));
        (task, Self { engine, source, backlog: VecDeque::new(), outlasts_turn: false })
    }

    pub(super) fn to_task(engine: Arc<Engine>, stored: Task) -> (Task, Self) {
        let (task, source) = Source::best(&engine, stored);
        (task, Self { engine, source, backlog: VecDeque::new(), outlasts_turn: true })
    }

    fn fail(&mut self, failure: Failure) -> Option<Result<Event, Failure>> {
        self.source = Source::Ended;
        Some(Err(failure))
    }
}

impl Source {
    fn best(engine: &Engine, stored: Task) -> (Task, Self) {
        let live =
            engine.live(&stored.id).filter(|_| stored.status.state == crate::task::State::Working);
        live.and_then(Self::attach).unwrap_or_else(|| (stored.clone(), Self::at_rest(stored)))
    }

    fn attach(live: Arc<Live>) -> Option<(Task, Self)> {
        let (task, slot) = live.subscribe()?;
        Some((task, Self::Live(Attachment { live, slot })))
    }

    fn at_rest(seen: Task) -> Self {
        match seen.status.state.is_final() {
            true => Self::Ended,
            false => Self::Store { seen: Box::new(seen) },
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.live.unsubscribe(self.slot);
    }
}
