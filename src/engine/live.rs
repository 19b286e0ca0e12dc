//! A turn while it runs: the answer so far, and what each subscriber has yet to read.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use parking_lot::Mutex;

use crate::task::{Artifact, Event, Failure, Part, Sink, State, Status, Task, Text, new_id};

/// When a subscriber is this far behind, its chunks are merged and old status lines dropped.
const MAX_BACKLOG: usize = 64 * 1024;

pub(super) struct Live(Mutex<Inner>);

struct Inner {
    /// Without the artifact of this turn, until the turn ends.
    task: Task,
    artifact_id: Option<Arc<str>>,
    /// The streamed text, as [`Text::escaped`] gives it.
    answer: Vec<u8>,
    first_chunk: Option<Instant>,
    /// Whether there is progress that [`Live::take_progress`] has not given out.
    has_progress: bool,
    ended: bool,
    queues: Vec<Option<Queue>>,
}

#[derive(Default)]
struct Queue {
    pending: VecDeque<Pending>,
    weight: usize,
    waker: Option<Waker>,
}

enum Pending {
    /// A chunk is only a place in the answer, so a slow subscriber holds no text of its own.
    Chunk(Range<usize>),
    Event(Box<Result<Event, Failure>>),
}

impl Live {
    pub(super) fn new(task: Task) -> Self {
        Self(Mutex::new(Inner {
            task,
            artifact_id: None,
            answer: Vec::new(),
            first_chunk: None,
            has_progress: false,
            ended: false,
            queues: Vec::new(),
        }))
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Task) -> T) -> T {
        read(&self.0.lock().task)
    }

    pub(super) fn snapshot(&self) -> Task {
        self.0.lock().snapshot()
    }

    /// The task without this turn's streamed text, and that text.
    pub(super) fn split(&self) -> (Task, Option<Artifact>) {
        let inner = self.0.lock();
        (inner.task.clone(), inner.artifact(0..inner.answer.len()))
    }

    /// A snapshot, if anything was streamed since the last one that this gave.
    pub(super) fn take_progress(&self) -> Option<(Task, usize)> {
        let mut inner = self.0.lock();
        std::mem::take(&mut inner.has_progress).then(|| (inner.snapshot(), inner.answer.len()))
    }

    /// Takes over what others may change while the turn runs.
    pub(super) fn rebase(&self, stored: &Task) {
        let task = &mut self.0.lock().task;
        task.revision = stored.revision;
        task.webhooks.clone_from(&stored.webhooks);
    }

    pub(super) fn first_chunk(&self) -> Option<Instant> {
        self.0.lock().first_chunk
    }

    /// Sends subscribers whatever `result` adds to what they have, and closes their queues.
    pub(super) fn end(&self, result: Result<&Task, &Failure>) {
        let mut inner = self.0.lock();
        if inner.queues.iter().any(Option::is_some) {
            let events = match result {
                Ok(task) => task.changes_since(&inner.snapshot()).into_iter().map(Ok).collect(),
                Err(failure) => vec![Err(failure.clone())],
            };
            for event in events {
                inner.broadcast(|| Pending::Event(Box::new(event.clone())));
            }
            if let Ok(task) = result {
                inner.task = task.clone();
            }
        }
        inner.ended = true;
    }

    /// The task as it is now, and a queue with everything after that; nothing if the turn is over.
    pub(super) fn subscribe(&self) -> Option<(Task, usize)> {
        let mut inner = self.0.lock();
        if inner.ended {
            return None;
        }
        let slot = inner.queues.iter().position(Option::is_none).unwrap_or_else(|| {
            inner.queues.push(None);
            inner.queues.len() - 1
        });
        inner.queues[slot] = Some(Queue::default());
        Some((inner.snapshot(), slot))
    }

    pub(super) fn unsubscribe(&self, slot: usize) {
        self.0.lock().queues[slot] = None;
    }

    pub(super) fn poll_event(
        &self,
        slot: usize,
        cx: &Context<'_>,
    ) -> Poll<Option<Result<Event, Failure>>> {
        let inner = &mut *self.0.lock();
        let Some(queue) = &mut inner.queues[slot] else { return Poll::Ready(None) };
        let Some(pending) = queue.pending.pop_front() else {
            if inner.ended {
                return Poll::Ready(None);
            }
            queue.waker = Some(cx.waker().clone());
            return Poll::Pending;
        };
        queue.weight -= pending.weight();
        Poll::Ready(match pending {
            Pending::Event(event) => Some(*event),
            Pending::Chunk(range) => {
                let append = range.start > 0;
                inner
                    .artifact(range)
                    .map(|artifact| Ok(Event::Artifact { artifact, append, last: false }))
            }
        })
    }
}

impl Sink for Live {
    fn status(&self, line: &Text) {
        let mut inner = self.0.lock();
        if inner.ended || line.is_empty() {
            return;
        }
        let status = Status::saying(State::Working, vec![Part::text(line.detached())]);
        inner.broadcast(|| Pending::Event(Box::new(Ok(Event::Status(status.clone())))));
        inner.task.status = status;
        inner.has_progress = true;
    }

    fn append(&self, more: &Text) -> usize {
        self.0.lock().append(more.escaped())
    }

    fn replace(&self, whole: &Text) -> usize {
        let mut inner = self.0.lock();
        if let Some(more) = whole.escaped().strip_prefix(&inner.answer[..]) {
            return inner.append(more);
        }
        if !inner.ended && !whole.is_empty() {
            inner.answer.clear();
            inner
                .queues
                .iter_mut()
                .flatten()
                .for_each(|queue| queue.retain(|pending| matches!(pending, Pending::Event(_))));
        }
        inner.append(whole.escaped())
    }

    fn answer(&self) -> Text {
        Text::from_escaped(&self.0.lock().answer)
    }
}

impl Inner {
    fn append(&mut self, escaped: &[u8]) -> usize {
        if !self.ended && !escaped.is_empty() {
            self.artifact_id.get_or_insert_with(|| new_id().into());
            self.first_chunk.get_or_insert_with(Instant::now);
            self.has_progress = true;
            let range = self.answer.len()..self.answer.len() + escaped.len();
            self.answer.extend_from_slice(escaped);
            self.broadcast(|| Pending::Chunk(range.clone()));
        }
        self.answer.len()
    }

    fn snapshot(&self) -> Task {
        let mut task = self.task.clone();
        if !self.ended {
            task.artifacts.extend(self.artifact(0..self.answer.len()));
        }
        task
    }

    fn artifact(&self, range: Range<usize>) -> Option<Artifact> {
        Some(Artifact {
            id: self.artifact_id.clone()?,
            parts: vec![Part::text(Text::from_escaped(self.answer.get(range)?))],
        })
    }

    fn broadcast(&mut self, pending: impl Fn() -> Pending) {
        self.queues.iter_mut().flatten().for_each(|queue| queue.push(pending()));
    }
}

impl Queue {
    fn push(&mut self, pending: Pending) {
        if self.weight > MAX_BACKLOG {
            self.collapse();
        }
        self.weight += pending.weight();
        self.pending.push_back(pending);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    fn collapse(&mut self) {
        let chunks = self.pending.iter().filter_map(|pending| match pending {
            Pending::Chunk(range) => Some(range.clone()),
            Pending::Event(_) => None,
        });
        let merged = chunks.reduce(|first, last| first.start..last.end).map(Pending::Chunk);
        self.retain(|pending| matches!(pending, Pending::Event(event) if matches!(**event, Ok(Event::Artifact { .. }))));
        if let Some(merged) = merged {
            self.weight += merged.weight();
            self.pending.push_front(merged);
        }
    }

    fn retain(&mut self, keep: impl Fn(&Pending) -> bool) {
        self.pending.retain(keep);
        self.weight = self.pending.iter().map(Pending::weight).sum();
    }
}

impl Pending {
    fn weight(&self) -> usize {
        let status_line = match self {
            Self::Event(event) => match &**event {
                Ok(Event::Status(Status { message: Some(message), .. })) => {
                    message.text().escaped().len() + 256
                }
                _ => 0,
            },
            Self::Chunk(_) => 0,
        };
        size_of::<Self>() + status_line
    }
}
