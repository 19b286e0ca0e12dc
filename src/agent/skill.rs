//! The step loop: send, apply the rules to what comes back, and go where they say.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use http::header::TRANSFER_ENCODING;
use hyper::body::Body;

use super::{Agent, Decoder, Tap};
use crate::http::{Charge, Chunks, MediaType, ReadError, ReplyBody};
use crate::mapping::spec::Format;
use crate::mapping::{Ending, Frame, Mapping, Reply, Scope, Step, Syntax};
use crate::task::{Accepts, Code, Failure, Json, Outcome, Profile, Progress, Saved, Skill, Turn};

/// A step may be visited twice without a pause, as when a session is made after a 404.
const MAX_VISITS: u8 = 2;

/// The most of an agent's own error text that is passed on.
const MAX_REASON: usize = 4096;

const SEVERAL_FRAMES: &str = "the agent streams its reply, and a rule with no `when` would take the first frame for the whole answer; gather the pieces with `append`, and say `when` the stream is done";

const MID_FRAME: &str =
    "the agent's stream closed in the middle of an event or a line, so the answer may be cut short";

pub struct MappedSkill {
    pub agent: Arc<Agent>,
    pub mapping: Mapping,
}

/// What one turn holds from step to step.
struct Walk<'a> {
    agent: &'a Agent,
    scope: Arc<Scope>,
    saved: &'a mut Saved,
    tap: Option<&'a Arc<dyn Tap>>,
    /// For the streamed answer and the frame that is being read.
    charge: Charge,
}

/// Adds to a total when it is dropped, so that a turn which is cut off is counted too.
struct Stopwatch<'a>(Instant, &'a mut Duration);

#[async_trait]
impl Skill for MappedSkill {
    async fn run(&self, turn: &mut Turn, progress: &Progress) -> Outcome {
        let clean = |text: &str| self.agent.secrets.scrub(text).chars().take(MAX_REASON).collect();
        match self.walk(turn, progress).await {
            Err(failure) | Ok(Outcome::Failed(failure)) if failure.code == Code::Rejected => {
                Outcome::Rejected(clean(&failure.message))
            }
            Err(failure) | Ok(Outcome::Failed(failure)) => {
                Outcome::Failed(Failure { message: clean(&failure.message), ..failure })
            }
            Ok(Outcome::Rejected(reason)) => Outcome::Rejected(clean(&reason)),
            Ok(Outcome::InputRequired(pause)) => {
                Outcome::InputRequired(self.agent.secrets.scrub_pause(pause))
            }
            Ok(Outcome::AuthRequired(pause)) => {
                Outcome::AuthRequired(self.agent.secrets.scrub_pause(pause))
            }
            Ok(completed @ Outcome::Completed(_)) => completed,
        }
    }

    async fn cancel(&self, turn: &Turn) {
        let Some(request) =
            Scope::for_cancel(turn).ok().and_then(|scope| self.mapping.cancel(&scope))
        else {
            return;
        };
        match self.agent.send(&turn.headers, || Ok(request.clone())).await {
            Ok(reply) if reply.status().is_success() => {}
            // Hanging up may have ended the work already.
            Ok(reply) if reply.status() == http::StatusCode::NOT_FOUND => {
                tracing::info!(task_id = turn.input.task_id, "the agent found nothing to cancel")
            }
            Ok(reply) => tracing::warn!(
                task_id = turn.input.task_id,
                "the agent answered the cancel request with {}",
                reply.status()
            ),
            Err(failure) => {
                tracing::warn!(task_id = turn.input.task_id, "the cancel request failed: {failure}")
            }
        }
    }

    fn accepts(&self, resume: Option<&str>) -> &Accepts {
        self.mapping.accepts(resume)
    }

    fn is_one_at_a_time(&self) -> bool {
        self.mapping.one_at_a_time
    }

    fn profile(&self) -> Profile {
        self.mapping.profile.clone()
    }
}

impl MappedSkill {
    async fn walk(&self, turn: &mut Turn, progress: &Progress) -> Result<Outcome, Failure> {
        let mut position = self.mapping.entry(turn.resume.as_deref())?;
        let scope = Scope::new(turn, progress);
        let mut walk = Walk {
            agent: &self.agent,
            scope,
            saved: &mut turn.saved,
            tap: turn.extensions.get(),
            charge: self.agent.limits.budget.charge(),
        };
        let mut visits = Vec::new();
        loop {
            let _waiting = Stopwatch(Instant::now(), &mut turn.timing.agent);
            let (next, after) = match walk.take(self.mapping.step(position), &turn.headers).await? {
                Ending::Outcome(outcome) => return Ok(outcome),
                Ending::Next { step, after } => (step, after),
            };
            visits.resize(self.mapping.step_count(), 0);
            visits[position] += 1;
            position = next;
            if let Some(pause) = after {
                visits.fill(0);
                tokio::time::sleep(pause).await;
            } else if visits[next] == MAX_VISITS {
                let name = &self.mapping.step(next).name;
                return Err(Failure::new(
                    Code::AgentError,
                    format!(
                        "the agent's replies lead to the step {name} a third time without a pause"
                    ),
                ));
            }
        }
    }
}

impl Walk<'_> {
    async fn take(&mut self, step: &Step, forwarded: &http::HeaderMap) -> Result<Ending, Failure> {
        self.tap.inspect(|tap| tap.entered(step, &self.scope, self.saved));
        if let Some(ending) = step.enter(&mut self.scope, self.saved)? {
            return Ok(ending);
        }
        let render = || {
            let request = step.request(&self.scope)?;
            self.tap.inspect(|tap| tap.sent(&request));
            Ok(request)
        };
        let reply = self.agent.send(forwarded, render).await?;
        self.read(step, reply).await
    }

    async fn read(
        &mut self,
        step: &Step,
        reply: http::Response<ReplyBody>,
    ) -> Result<Ending, Failure> {
        let agent = self.agent;
        let (mut head, mut body) = reply.into_parts();
        let marks_end =
            body.size_hint().exact().is_some() || head.headers.contains_key(TRANSFER_ENCODING);
        let decoder =
            decoder(step.format, MediaType::of(&head.headers)).filter(|_| head.status.is_success());
        if decoder.is_some() {
            // A stream would otherwise hold their spare room, and the read buffer that they are in.
            head.headers = head.headers.clone();
            for value in head.headers.values_mut() {
                *value = http::HeaderValue::from_bytes(value.as_bytes())
                    .unwrap_or_else(|_| value.clone());
            }
        }
        let reply = Arc::new(Reply { status: head.status, headers: head.headers });
        self.tap.inspect(|tap| tap.replied(&reply));
        self.scope.set_reply(reply.clone());
        let label = MediaType::of(&reply.headers);
        let chunks = Chunks::new(&reply.headers, &mut body, &agent.limits)
            .map_err(|error| agent.read_failure(error))?;
        if !reply.status.is_success() {
            tracing::debug!(
                agent = agent.address(),
                status = reply.status.as_u16(),
                "the agent answered with an error"
            );
        }
        let ending = match decoder {
            Some(decoder) => {
                let ending = Box::pin(self.stream(step, chunks, decoder, label, marks_end)).await?;
                if ending.as_ref().is_some_and(|ending| !ending.is_failure()) {
                    body.let_finish();
                }
                ending
            }
            None => {
                let bytes = chunks.collect().await.map_err(|error| agent.read_failure(error))?;
                if !marks_end && reply.status.is_success() && !is_whole(&bytes, label) {
                    Box::pin(agent.confirm_close()).await?;
                }
                self.apply(step, Frame { bytes, ..Frame::default() }, label)?
            }
        };
        ending.ok_or_else(|| step.unended(&self.scope))
    }

    /// `marks_end` is whether HTTP itself would show that the body was cut.
    async fn stream(
        &mut self,
        step: &Step,
        mut chunks: Chunks<'_, &mut ReplyBody>,
        mut decoder: Decoder,
        label: MediaType<'_>,
        marks_end: bool,
    ) -> Result<Option<Ending>, Failure> {
        // An answer that counts only if the stream turns out to have no more to say.
        let mut only_answer = None;
        loop {
            let chunk = chunks.next().await.map_err(|error| self.agent.read_failure(error))?;
            let mut is_cut = chunk.is_none() && decoder.is_mid_frame();
            match &chunk {
                Some(chunk) => decoder.push(chunk),
                None => decoder.finish(),
            }
            while let Some(frame) = decoder.next_frame() {
                self.check_size(frame.bytes.len())?;
                is_cut = is_cut && !is_whole(&frame.bytes, label);
                if is_cut && !marks_end && !frame.bytes.is_empty() {
                    break;
                }
                match only_answer {
                    Some(_)
                        if matches!(&frame.bytes[..], b"" | b"[DONE]")
                            && frame.event.as_deref() != Some(b"error") => {}
                    Some(_) => return Err(Failure::invalid_reply(SEVERAL_FRAMES)),
                    None => match self.apply(step, frame, label)? {
                        Some(ending @ Ending::Outcome(Outcome::Completed(_)))
                            if step.expects_one_frame() =>
                        {
                            only_answer = Some(ending)
                        }
                        Some(ending) => return self.check_size(0).map(|()| Some(ending)),
                        None => {}
                    },
                }
                // One read can hold thousands of frames.
                tokio::task::coop::consume_budget().await;
            }
            self.check_size(decoder.held())?;
            if is_cut {
                return Err(Failure::invalid_reply(MID_FRAME));
            }
            if chunk.is_none() {
                break;
            }
        }
        if !marks_end {
            Box::pin(self.agent.confirm_close()).await?;
        }
        match only_answer {
            None => self.apply(step, Frame { closed: true, ..Frame::default() }, label),
            answer => Ok(answer),
        }
    }

    fn apply(
        &mut self,
        step: &Step,
        mut frame: Frame,
        label: MediaType<'_>,
    ) -> Result<Option<Ending>, Failure> {
        let syntax = if label.has_syntax("xml") { Syntax::Xml } else { Syntax::Json };
        frame.text = match syntax {
            Syntax::Xml => label.decode_xml(frame.bytes.clone()),
            Syntax::Json => label.decode(frame.bytes.clone()),
        };
        tracing::debug!(body = &*String::from_utf8_lossy(&frame.text), "from the agent");
        let Some(tap) = self.tap else {
            return step.apply(&mut self.scope, frame, syntax, self.saved, &mut |_| {});
        };
        let mut rules = Vec::new();
        let ending = step.apply(&mut self.scope, frame.clone(), syntax, self.saved, &mut |rule| {
            rules.push(rule)
        });
        tap.received(&frame, &rules);
        ending
    }

    /// The limit holds for each frame and for the answer, since some agents repeat all of the
    /// answer in every frame.
    fn check_size(&mut self, frame: usize) -> Result<(), Failure> {
        let (answer, limit) = (self.scope.streamed(), self.agent.limits.body);
        if frame.max(answer) > limit {
            return Err(self.agent.read_failure(ReadError::TooLarge(limit)));
        }
        self.charge.grow_to(frame + answer).map_err(|error| self.agent.read_failure(error.into()))
    }
}

/// Whether the content itself shows that nothing is missing from its end.
fn is_whole(content: &bytes::Bytes, label: MediaType<'_>) -> bool {
    let text = label.decode(content.clone());
    match text.trim_ascii() {
        b"[DONE]" => true,
        [.., b'}' | b']' | b'"'] => Json::parse(text).is_ok(),
        _ => false,
    }
}

fn decoder(format: Option<Format>, label: MediaType<'_>) -> Option<Decoder> {
    const NDJSON: [&str; 5] = ["x-ndjson", "ndjson", "jsonl", "jsonlines", "x-jsonlines"];
    match format {
        Some(Format::Plain) => None,
        Some(Format::Sse) => Some(Decoder::sse()),
        Some(Format::Ndjson) => Some(Decoder::ndjson()),
        None if label.is("application/json") => None,
        None if label.is("text/event-stream") => Some(Decoder::sse()),
        None => NDJSON.iter().any(|name| label.has_syntax(name)).then(Decoder::ndjson),
    }
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        *self.1 += self.0.elapsed();
    }
}
