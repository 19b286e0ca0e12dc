//! A task's events as a response body.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Response};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::error::Error;
use super::write::{Extent, Ids};
use super::{Dialect, charged};
use crate::engine::Subscription;
use crate::http::{Body, Budget};
use crate::task::{Event, State, Task, ToJson, Writer};

/// Well under the 60 s after which nginx and common load balancers drop a silent connection.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

/// With no blank line after it, no reader can take this for an empty event.
const HEARTBEAT: &[u8] = b": keep-alive\n";

/// Events that are ready together share a frame, up to this size.
const FRAME_SIZE: usize = 32 * 1024;

pub(super) struct Events {
    /// The first event, until it is sent.
    snapshot: Option<(Box<Task>, Extent)>,
    /// Until the last event.
    subscription: Option<Subscription>,
    encoder: Encoder,
    budget: Budget,
}

/// How a binding sets events apart.
pub(super) trait Framing: Send + 'static {
    fn event(&mut self, out: &mut Writer, write: impl FnOnce(&mut Writer));

    /// The stream ends with this.
    fn error(&mut self, out: &mut Writer, error: Error);
}

struct Encoder {
    dialect: Dialect,
    task_id: String,
    context_id: String,
    /// The start of each kind of event, which is the same for the whole task.
    before_status: Bytes,
    before_artifact: Bytes,
}

impl Events {
    pub(super) fn new(
        dialect: Dialect,
        task: Task,
        extent: Extent,
        subscription: Subscription,
        budget: &Budget,
    ) -> Box<Self> {
        let encoder = Encoder::new(dialect, &task);
        Box::new(Self {
            snapshot: Some((Box::new(task), extent)),
            subscription: Some(subscription),
            encoder,
            budget: budget.clone(),
        })
    }

    /// Waits for an event, and gives it with those that are ready behind it; nothing after the
    /// last. The future can be dropped without losing any.
    pub(super) async fn next(&mut self, framing: &mut impl Framing) -> Option<Vec<Bytes>> {
        let mut ready = match self.snapshot {
            Some(_) => None,
            None => Some(self.subscription.as_mut()?.next().await?),
        };
        let mut out = Writer::default();
        if let Some((task, extent)) = self.snapshot.take() {
            framing.event(&mut out, |out| self.encoder.dialect.tagged_task(out, &task, extent));
        }
        loop {
            match ready {
                Some(Ok(event)) => {
                    framing.event(&mut out, |out| self.encoder.write(out, &event));
                    self.subscription.take_if(|_| self.encoder.is_last(&event));
                }
                Some(Err(failure)) => framing.error(&mut out, failure.into()),
                None => {}
            }
            let more = self.subscription.as_mut().filter(|_| out.size() < FRAME_SIZE);
            ready = more.and_then(|subscription| subscription.next().now_or_never().flatten());
            if ready.is_none() {
                break;
            }
        }
        Some(charged(&self.budget, out).unwrap_or_else(|failure| {
            let mut out = Writer::default();
            framing.error(&mut out, failure.into());
            self.subscription = None;
            out.into_pieces()
        }))
    }

    pub(super) fn into_sse(self: Box<Self>, framing: impl Framing) -> Response<Body> {
        // It beats whatever else is sent, which spares each event a timer of its own.
        let mut heart = interval_at(Instant::now() + HEARTBEAT_INTERVAL, HEARTBEAT_INTERVAL);
        heart.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let batches = stream::unfold(
            (self, framing, heart),
            |(mut events, mut framing, mut heart)| async move {
                let batch = tokio::select! {
                    biased;
                    batch = events.next(&mut framing) => batch?,
                    _ = heart.tick() => vec![HEARTBEAT.into()],
                };
                Some((stream::iter(batch), (events, framing, heart)))
            },
        );
        let frames = batches.flatten().map(|piece| Ok::<_, Infallible>(Frame::data(piece)));
        sse_response(Body::stream(StreamBody::new(frames)))
    }
}

pub(super) fn sse_response(body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    // Without this, nginx holds events back until its buffer is full.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

impl Encoder {
    fn new(dialect: Dialect, task: &Task) -> Self {
        let start = |opening: &str, member: &str| {
            let mut out = Writer::with_capacity(192);
            out.raw(opening.as_bytes());
            out.raw(br#""taskId":"#);
            task.id.write(&mut out);
            out.raw(br#","contextId":"#);
            task.context_id.write(&mut out);
            out.raw(member.as_bytes());
            out.into_bytes()
        };
        let (status, artifact) = match dialect {
            Dialect::V1 => (r#"{"statusUpdate":{"#, r#"{"artifactUpdate":{"#),
            _ => (r#"{"kind":"status-update","#, r#"{"kind":"artifact-update","#),
        };
        Self {
            dialect,
            task_id: task.id.clone(),
            context_id: task.context_id.clone(),
            before_status: start(status, r#","status":"#),
            before_artifact: start(artifact, r#","artifact":"#),
        }
    }

    fn write(&self, out: &mut Writer, event: &Event) {
        match event {
            Event::Artifact { artifact, append, last } => {
                out.raw(&self.before_artifact);
                self.dialect.artifact(out, artifact);
                out.raw(br#","append":"#);
                append.write(out);
                out.raw(br#","lastChunk":"#);
                last.write(out);
            }
            Event::Status(status) => {
                out.raw(&self.before_status);
                let ids = Ids { task: Some(&self.task_id), context: &self.context_id };
                self.dialect.status(out, status, ids);
                if self.dialect != Dialect::V1 {
                    out.raw(br#","final":"#);
                    self.is_last(event).write(out);
                }
            }
        }
        out.raw(if self.dialect == Dialect::V1 { b"}}" } else { b"}" });
    }

    /// In 0.3 a pause ends every stream; in 1.0 a subscription outlasts it.
    fn is_last(&self, event: &Event) -> bool {
        let Event::Status(status) = event else { return false };
        status.state.is_final() || (self.dialect != Dialect::V1 && status.state != State::Working)
    }
}
