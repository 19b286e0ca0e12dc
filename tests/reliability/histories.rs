//! Whatever a skill and its callers do, in whatever order, a task's history is a legal one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use a2a_sidecar::engine::{Arrival, Engine, Request, Service, Subscription, Target};
use a2a_sidecar::store::{Memory, Retention, Store};
use a2a_sidecar::task::{
    Answer, Artifact, Caller, Event, Failure, Message, Outcome, Owner, Part, Pause, Progress, Role,
    Skill, State, Task, Turn,
};
use futures_util::FutureExt;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use tokio::sync::{Mutex, mpsc};

use crate::support::PATIENCE;

#[derive(Clone, Debug)]
enum Step {
    Append(&'static str),
    Replace(&'static str),
    Status,
    Complete(Option<&'static str>),
    Ask,
    Fail,
    Reply,
    Cancel,
    Subscribe,
    Read,
    Wait(u64),
}

/// Does what it is sent, when it is sent it.
struct Puppet(Mutex<mpsc::UnboundedReceiver<Step>>);

#[async_trait::async_trait]
impl Skill for Puppet {
    async fn run(&self, _: &mut Turn, progress: &Progress) -> Outcome {
        let mut steps = self.0.lock().await;
        loop {
            match steps.recv().await {
                Some(Step::Append(text)) => drop(progress.append(&text.into())),
                Some(Step::Replace(text)) => drop(progress.replace(&text.into())),
                Some(Step::Status) => progress.status(&"busy".into()),
                Some(Step::Complete(text)) => {
                    return Outcome::Completed(Answer {
                        text: text.map(Into::into),
                        ..Answer::default()
                    });
                }
                Some(Step::Ask) => {
                    return Outcome::InputRequired(Pause {
                        question: vec![Part::text("?")],
                        resume: None,
                    });
                }
                _ => return Outcome::Failed(Failure::internal("on purpose")),
            }
        }
    }
}

/// The task as a client would put it together from a snapshot and events.
struct Watcher {
    seen: Task,
    events: Subscription,
}

impl Watcher {
    fn apply(&mut self, event: Event) {
        assert!(!self.seen.status.state.is_final(), "an event after the final state: {event:?}");
        match event {
            Event::Status(status) => self.seen.status = status,
            Event::Artifact { artifact, append, .. } => {
                match self.seen.artifacts.iter_mut().find(|known| known.id == artifact.id) {
                    Some(known) if append => known.parts.extend(artifact.parts),
                    Some(known) => *known = artifact,
                    None => {
                        assert!(!append, "a chunk for an artifact that was never begun");
                        self.seen.artifacts.push(artifact);
                    }
                }
            }
        }
    }
}

fn texts(artifacts: &[Artifact]) -> Vec<String> {
    artifacts
        .iter()
        .map(|artifact| {
            artifact.parts.iter().filter_map(Part::as_text).map(ToString::to_string).collect()
        })
        .collect()
}

fn request(target: Target) -> Request {
    let arrival = Arrival {
        at: Instant::now(),
        protocol: "test",
        headers: Default::default(),
        extensions: Default::default(),
    };
    Request {
        target,
        ..Request::new(
            Caller::anonymous(),
            Message::new("m".into(), Role::User, vec![Part::text("hi")]),
            arrival,
        )
    }
}

async fn play(steps: Vec<Step>) {
    let (puppet, receiver) = mpsc::unbounded_channel();
    let mut service = Service::default();
    service.add("puppet", Arc::new(Puppet(receiver.into())));
    let service = Arc::new(service);
    let store =
        Store::new(Memory::new(Retention { age: Duration::from_secs(3600), size: 1 << 20 }));
    let engine = Engine::open(store, Vec::new()).await.unwrap();
    let id = engine.start(service.clone(), request(Target::New)).await.unwrap().0.id;
    let (mut watchers, mut ended) = (Vec::new(), None);

    for step in [Step::Subscribe].into_iter().chain(steps).chain([Step::Cancel]) {
        match step {
            Step::Reply => {
                drop(engine.start(service.clone(), request(Target::Task(id.clone()))).await)
            }
            Step::Cancel => drop(
                engine.cancel(service.clone(), Caller::anonymous(), Default::default(), &id).await,
            ),
            Step::Subscribe => watchers.extend(
                engine
                    .subscribe(Owner::ANONYMOUS, &id)
                    .await
                    .map(|(seen, events)| Watcher { seen, events }),
            ),
            Step::Read => watchers.iter_mut().for_each(|watcher| {
                while let Some(Some(event)) = watcher.events.next().now_or_never() {
                    watcher.apply(event.unwrap());
                }
            }),
            Step::Wait(0) => tokio::task::yield_now().await,
            Step::Wait(milliseconds) => {
                tokio::time::sleep(Duration::from_millis(milliseconds)).await
            }
            for_the_skill => puppet.send(for_the_skill).unwrap(),
        }
        let task = engine.get(Owner::ANONYMOUS, &id).await.unwrap();
        let now = task.status.state.is_final().then(|| (task.status.state, texts(&task.artifacts)));
        assert!(ended.is_none() || ended == now, "a final state changed from {ended:?} to {now:?}");
        assert!(task.status.state != State::Completed || task.answer().is_some());
        ended = now;
    }

    engine.idle().await;
    let last = engine.get(Owner::ANONYMOUS, &id).await.unwrap();
    assert_eq!(ended, Some((last.status.state, texts(&last.artifacts))));
    for mut watcher in watchers {
        while let Some(event) = watcher.events.next().await {
            watcher.apply(event.unwrap());
        }
        assert_eq!(watcher.seen.status.state, last.status.state);
        // Chunks can still go out between a cancel and the moment that the skill is stopped.
        if last.status.state != State::Canceled {
            assert_eq!(texts(&watcher.seen.artifacts), texts(&last.artifacts));
        }
    }
}

fn step() -> impl Strategy<Value = Step> {
    let text = || prop::sample::select(vec!["", "a", "ab", "b\n"]);
    prop_oneof![
        6 => text().prop_map(Step::Append),
        3 => text().prop_map(Step::Replace),
        2 => Just(Step::Status),
        2 => prop::option::of(text()).prop_map(Step::Complete),
        4 => Just(Step::Ask),
        1 => Just(Step::Fail),
        6 => Just(Step::Reply),
        1 => Just(Step::Cancel),
        3 => Just(Step::Subscribe),
        4 => Just(Step::Read),
        9 => prop::sample::select(vec![0, 0, 100]).prop_map(Step::Wait),
    ]
}

/// All at once, since each case spends its time asleep.
#[tokio::test]
async fn any_order_of_events_gives_a_legal_history() {
    let mut runner = TestRunner::new(crate::seeded(1));
    let cases = (0..2000)
        .map(|_| prop::collection::vec(step(), 0..40).new_tree(&mut runner).unwrap().current());
    let plays: Vec<_> = cases.map(|steps| (tokio::spawn(play(steps.clone())), steps)).collect();
    for (play, steps) in plays {
        assert!(matches!(tokio::time::timeout(PATIENCE, play).await, Ok(Ok(()))), "{steps:?}");
    }
}
