//! What is kept of one call. It is hidden only as it is shown, once all its secrets are known.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use url::Position;

use super::Ticket;
use super::excerpt::{Excerpt, HIDDEN, Reel};
use super::outlet::Splitter;
use crate::agent::Tap;
use crate::mapping::{Frame, Outgoing, Reply, Scope, Secrets, Step, spec};
use crate::server::Site;
use crate::task::{Caller, Code, Part, Saved, State, Task, Turn};

/// A larger request cannot be sent again.
const MAX_KEPT_BODY: usize = 8 << 20;

/// A credential beyond these is still hidden in its header, though not where it is repeated.
const MAX_OWN_SECRETS: usize = 64;

/// Names and values, with those of credentials replaced.
pub(super) type Headers = Vec<(String, String)>;

pub(super) struct Recording {
    pub(super) id: u64,
    pub(super) again_of: Option<u64>,
    pub(super) at: jiff::Timestamp,
    started: Instant,
    pub(super) method: Method,
    /// As it came, to send it again.
    pub(super) target: String,
    /// When the settings that it met were loaded.
    pub(super) settings: jiff::Timestamp,
    record: Mutex<Record>,
    revision: watch::Sender<u64>,
}

/// Times are milliseconds since the call arrived.
#[derive(Default)]
pub(super) struct Record {
    pub(super) revision: u64,
    is_discarded: bool,
    pub(super) secrets: Secrets,
    own_secrets: Vec<String>,
    forwarded: Vec<HeaderName>,
    agent_origin: String,
    pub(super) shown_target: String,
    pub(super) shown_headers: Headers,
    pub(super) headers: HeaderMap,
    pub(super) caller: Option<Arc<Caller>>,
    pub(super) body: Option<Excerpt>,
    pub(super) whole_body: Option<Bytes>,
    pub(super) has_webhook: bool,
    pub(super) turn: Option<TurnRecord>,
    pub(super) steps: Vec<StepRecord>,
    pub(super) variables: Vec<(String, Excerpt)>,
    pub(super) traffic: Reel<(f64, Traffic)>,
    pub(super) reply: Option<(f64, StatusCode, Headers)>,
    pub(super) output: Reel<(f64, Excerpt)>,
    /// The answer as a streaming caller has it so far.
    pub(super) streamed: Excerpt,
    /// When the reply ended, and whether the caller stayed for all of it.
    pub(super) ended: Option<(f64, bool)>,
}

pub(super) struct TurnRecord {
    pub(super) protocol: &'static str,
    pub(super) skill: Arc<str>,
    pub(super) task_id: String,
    pub(super) context_id: String,
    pub(super) message: Excerpt,
    pub(super) is_answer: bool,
    pub(super) ending: Option<Ending>,
    /// What goes to the agent beside the headers of the mapping.
    forwarded: Headers,
    /// The position in `steps` of the one that is running.
    step: usize,
    /// The `saved` that the running step began with.
    saved: Option<Excerpt>,
}

pub(super) struct StepRecord {
    pub(super) name: Arc<str>,
    pub(super) rules: Arc<[spec::Rule]>,
    /// How many frames each rule matched, including those that are not kept.
    pub(super) hits: Vec<usize>,
}

pub(super) struct Ending {
    pub(super) at: f64,
    pub(super) state: State,
    pub(super) code: Option<Code>,
    /// The answer, the question, or the reason for a failure.
    pub(super) said: Excerpt,
}

pub(super) enum Traffic {
    Sent {
        step: usize,
        line: (Method, String),
        headers: Headers,
        body: Excerpt,
        saved: Option<Excerpt>,
    },
    Replied {
        step: usize,
        status: StatusCode,
        headers: Headers,
    },
    Frame {
        step: usize,
        event: Option<String>,
        closed: bool,
        body: Excerpt,
        rules: Vec<usize>,
    },
}

impl Recording {
    pub(super) fn start(
        Ticket { id, again_of }: Ticket,
        head: &Parts,
        site: &Site,
        revision: watch::Sender<u64>,
    ) -> Arc<Self> {
        let mut record = Record::default();
        let forwarded = site.forwarded.iter().filter(|name| !Site::TRACE_HEADERS.contains(name));
        record.forwarded = forwarded.cloned().collect();
        if let Some(agent) = &site.agent {
            record.secrets = Secrets::clone(&agent.secrets);
            record.agent_origin = agent.url[..Position::BeforePath].to_owned();
        }
        record.shown_target = record.censor_target(&head.uri);
        record.shown_headers = record.censor_headers(&head.headers);
        record.has_webhook = mentions_webhook(record.shown_target.as_bytes());
        // Copies, since each value would keep the whole of the connection's buffer.
        let copies = head.headers.iter().filter_map(|(name, value)| {
            Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
        });
        record.headers = copies.collect();
        Arc::new(Self {
            id,
            again_of,
            at: jiff::Timestamp::now(),
            started: Instant::now(),
            method: head.method.clone(),
            target: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            settings: site.card.built,
            record: record.into(),
            revision,
        })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Record> {
        self.record.lock()
    }

    /// `change` is also given the time.
    pub(super) fn change(&self, change: impl FnOnce(&mut Record, f64)) {
        let mut record = self.lock();
        if !record.is_discarded {
            change(&mut record, self.now());
            self.revision.send_modify(|revision| {
                *revision += 1;
                record.revision = *revision;
            });
        }
    }

    pub(super) fn now(&self) -> f64 {
        self.started.elapsed().as_micros() as f64 / 1000.0
    }

    /// Frees it now, though its task may run on.
    pub(super) fn discard(&self) {
        *self.lock() = Record { is_discarded: true, ..Record::default() };
    }

    pub(super) fn admitted(&self, caller: &Arc<Caller>, body: &Bytes) {
        self.change(|record, _| {
            let excerpt = Splitter::request(&self.target, &record.headers, body);
            record.has_webhook |= mentions_webhook(body) || mentions_webhook(excerpt.start());
            record.caller = Some(caller.clone());
            record.body = Some(excerpt);
            record.whole_body = (body.len() <= MAX_KEPT_BODY).then(|| Bytes::copy_from_slice(body));
        });
    }

    pub(super) fn turn_started(&self, turn: &Turn, protocol: &'static str) {
        self.change(|record, _| {
            let input = &turn.input;
            let forwarded = record.censor_headers(&turn.headers);
            record.turn = Some(TurnRecord {
                protocol,
                skill: input.skill.clone(),
                task_id: input.task_id.clone(),
                context_id: input.context_id.clone(),
                message: describe(&input.message.parts),
                is_answer: turn.resume.is_some(),
                ending: None,
                forwarded,
                step: 0,
                saved: None,
            });
        });
    }

    pub(super) fn turn_ended(&self, task: &Task) {
        let remark = task.status.message.as_ref().map(|message| &message.parts[..]);
        let said = describe(task.answer().or(remark).unwrap_or_default());
        self.change(|record, at| {
            if let Some(turn) = &mut record.turn {
                turn.is_answer = task.history.len() > 1;
                turn.ending =
                    Some(Ending { at, state: task.status.state, code: task.status.code, said });
            }
        });
    }
}

impl Tap for Recording {
    fn entered(&self, step: &Step, scope: &Scope, saved: &Saved) {
        self.change(|record, _| {
            let is_first = record.steps.is_empty();
            if is_first && let Ok(variables) = scope.variables() {
                let each =
                    variables.entries().map(|(name, it)| (name.into(), Excerpt::of(it.source())));
                record.variables = each.collect();
            }
            let known = record.steps.iter().position(|known| known.name == step.name);
            let position = known.unwrap_or_else(|| {
                let (name, rules) = (step.name.clone(), step.written.clone());
                record.steps.push(StepRecord { name, hits: vec![0; rules.len()], rules });
                record.steps.len() - 1
            });
            if let Some(turn) = &mut record.turn {
                let has_saved = !is_first && !saved.all.is_empty_container();
                (turn.step, turn.saved) =
                    (position, has_saved.then(|| Excerpt::of(saved.all.source())));
            }
        });
    }

    fn sent(&self, request: &Outgoing) {
        self.change(|record, at| {
            let mut body = Excerpt::default();
            request.body().iter().for_each(|piece| body.push(piece));
            let mut headers = record.censor_headers(request.headers());
            let target = record.censor_target(request.uri());
            let line = (request.method().clone(), record.agent_origin.clone() + &target);
            let Some(turn) = &mut record.turn else { return };
            let added =
                turn.forwarded.iter().filter(|(name, _)| !request.headers().contains_key(name));
            headers.extend(added.cloned());
            let (step, saved) = (turn.step, turn.saved.take());
            let bodies = body.start().len() + saved.as_ref().map_or(0, |saved| saved.start().len());
            let bytes = bodies + target.len() + weigh(&headers);
            record.traffic.push((at, Traffic::Sent { step, line, headers, body, saved }), bytes);
        });
    }

    fn replied(&self, reply: &Reply) {
        self.change(|record, at| {
            let (step, headers) = (record.step(), record.censor_headers(&reply.headers));
            let bytes = weigh(&headers);
            record
                .traffic
                .push((at, Traffic::Replied { step, status: reply.status, headers }), bytes);
        });
    }

    fn received(&self, frame: &Frame, rules: &[usize]) {
        self.change(|record, at| {
            let name = frame.event.as_ref().filter(|name| name.len() <= 1024);
            let event = name.map(|name| String::from_utf8_lossy(name).into_owned());
            let (step, body, rules) = (record.step(), Excerpt::of(&frame.text), rules.to_vec());
            if let Some(StepRecord { hits, .. }) = record.steps.get_mut(step) {
                rules.iter().for_each(|&rule| hits[rule] += 1);
            }
            let bytes = body.start().len() + name.map_or(0, Bytes::len);
            let frame = Traffic::Frame { step, event, closed: frame.closed, body, rules };
            record.traffic.push((at, frame), bytes);
        });
    }
}

impl Record {
    pub(super) fn ran_no_task(&self) -> bool {
        self.turn.is_none() && self.ended.is_some()
    }

    /// About how many bytes it holds.
    pub(super) fn weight(&self) -> usize {
        let turn = self.turn.iter().flat_map(|turn| {
            [Some(&turn.message), turn.ending.as_ref().map(|ending| &ending.said)]
        });
        let excerpts = (self.variables.iter().map(|(_, value)| value))
            .chain(turn.flatten())
            .chain(self.body.iter().chain([&self.streamed]));
        excerpts.map(|excerpt| excerpt.start().len()).sum::<usize>()
            + self.whole_body.as_ref().map_or(0, Bytes::len)
            + 2 * weigh(&self.shown_headers)
            + self.traffic.bytes()
            + self.output.bytes()
    }

    pub(super) fn censor_headers(&mut self, headers: &HeaderMap) -> Headers {
        let censor = |(name, value): (&HeaderName, &HeaderValue)| {
            let value = String::from_utf8_lossy(value.as_bytes());
            if !Secrets::is_credential(name.as_str()) && !self.forwarded.contains(name) {
                return (name.to_string(), value.into_owned());
            }
            self.hide(&value);
            let scheme = ["Bearer ", "Basic "].into_iter().find(|scheme| value.starts_with(scheme));
            (name.to_string(), format!("{}{HIDDEN}", scheme.unwrap_or_default()))
        };
        headers.iter().map(censor).collect()
    }

    fn censor_target(&mut self, uri: &Uri) -> String {
        let Some(query) = uri.query() else { return uri.path().to_owned() };
        let censor = |pair: &str| match form_urlencoded::parse(pair.as_bytes()).next() {
            Some((name, value)) if Secrets::is_credential(&name) => {
                self.hide(&value);
                format!("{}={HIDDEN}", pair.split('=').next().unwrap_or_default())
            }
            _ => pair.to_owned(),
        };
        format!("{}?{}", uri.path(), query.split('&').map(censor).collect::<Vec<_>>().join("&"))
    }

    fn hide(&mut self, secret: &str) {
        let is_new = !self.own_secrets.iter().any(|known| known == secret);
        if is_new && self.own_secrets.len() < MAX_OWN_SECRETS {
            self.own_secrets.push(secret.to_owned());
            self.secrets.add(secret);
        }
    }

    fn step(&self) -> usize {
        self.turn.as_ref().map_or(0, |turn| turn.step)
    }
}

/// Text and data as they are, and files by their names.
fn describe(parts: &[Part]) -> Excerpt {
    let mut excerpt = Excerpt::default();
    for (position, part) in parts.iter().enumerate() {
        excerpt.push(if position > 0 { b"\n" } else { b"" });
        match (part.as_text(), part.as_data()) {
            (Some(text), _) => excerpt.push(text.as_str().as_bytes()),
            (_, Some(data)) => excerpt.push(data.source()),
            _ => {
                excerpt.push(format!("[file {}]", part.name.clone().unwrap_or_default()).as_bytes())
            }
        }
    }
    excerpt
}

fn mentions_webhook(text: &[u8]) -> bool {
    let names: [&[u8]; 2] = [b"ushNotification", b"push_notification"];
    names.iter().any(|name| memchr::memmem::find(text, name).is_some())
}

fn weigh(headers: &Headers) -> usize {
    headers.iter().map(|(name, value)| name.len() + value.len()).sum()
}
