//! Runs one of the probes in `config/discovery.yaml`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use parking_lot::Mutex;
use serde::Deserialize;

use super::draft::With;
use super::known::Server;
use crate::agent::Tap;
use crate::config::Config;
use crate::mapping::{Frame, Outgoing, Reply, Scope, Step};
use crate::task::{
    Caller, Code, Input, Json, Message, Outcome, Owner, Part, Progress, Role, Saved, Sink, Skill,
    Text, Timing, Turn, new_id,
};

const TIME_LIMIT: Duration = Duration::from_secs(20);

/// The data that a probe completes with.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Found {
    Described { openapi: String },
    Known(Box<Server>),
}

pub(super) enum Miss {
    /// It is some other server.
    Other,
    Refused(StatusCode),
    NotReady(String),
    /// It was recognised, and is of no use for this reason.
    Unsuitable(String),
}

pub(super) async fn run(config: &Config, probe: &dyn Skill, with: &With) -> Result<Found, Miss> {
    let watch = Arc::new(Watch::default());
    let mut turn = turn(with);
    turn.extensions.insert::<Arc<dyn Tap>>(watch.clone());
    let progress = Progress(watch.clone());
    let outcome = tokio::time::timeout(TIME_LIMIT, probe.run(&mut turn, &progress)).await;
    let status = *watch.0.lock();
    match (outcome, status) {
        (Ok(Outcome::Completed(answer)), _) => (answer.attachments.first())
            .and_then(|part| part.as_data()?.to().ok())
            .ok_or(Miss::Other),
        (Ok(Outcome::Rejected(reason)), _) => Err(Miss::Unsuitable(reason)),
        (Ok(Outcome::Failed(failure)), _) if failure.code == Code::AgentUnavailable => {
            let cause = match &config.site.agent {
                Some(agent) => agent.probe().await.err(),
                None => None,
            };
            Err(Miss::NotReady(cause.unwrap_or(failure.message)))
        }
        (_, Some(status)) if matches!(status.as_u16(), 401 | 403) => Err(Miss::Refused(status)),
        (_, Some(status)) if matches!(status.as_u16(), 429 | 502..=504) => {
            Err(Miss::NotReady(format!("it answered {status}")))
        }
        (Err(_), None) => Err(Miss::NotReady(format!(
            "it did not answer within {}",
            humantime::format_duration(TIME_LIMIT)
        ))),
        _ => Err(Miss::Other),
    }
}

fn turn(with: &With) -> Turn {
    let data = serde_json::to_vec(with).ok().and_then(|text| Json::parse(text.into()).ok());
    let parts = data.map(Part::data).into_iter().collect();
    let input = Input {
        message: Arc::new(Message::new(new_id(), Role::User, parts)),
        skill: "probe".into(),
        task_id: new_id(),
        context_id: new_id(),
        caller: Caller::anonymous(),
        owner: Owner::ANONYMOUS,
        metadata: None,
        platform: None,
    };
    Turn {
        input: Arc::new(input),
        history: Json::empty_list(),
        saved: Saved::default(),
        resume: None,
        headers: Default::default(),
        timing: Timing { arrived: Instant::now(), agent: Duration::ZERO },
        extensions: Default::default(),
    }
}

/// Notes the status of the reply to the last request. No probe streams an answer.
#[derive(Default)]
struct Watch(Mutex<Option<StatusCode>>);

impl Tap for Watch {
    fn entered(&self, _: &Step, _: &Scope, _: &Saved) {}

    fn sent(&self, _: &Outgoing) {
        *self.0.lock() = None;
    }

    fn replied(&self, reply: &Reply) {
        *self.0.lock() = Some(reply.status);
    }

    fn received(&self, _: &Frame, _: &[usize]) {}
}

impl Sink for Watch {
    fn status(&self, _: &Text) {}

    fn append(&self, _: &Text) -> usize {
        0
    }

    fn replace(&self, _: &Text) -> usize {
        0
    }

    fn answer(&self) -> Text {
        "".into()
    }
}
