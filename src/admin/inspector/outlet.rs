//! Notes a reply as it leaves, event by event.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderMap, Response};
use hyper::body::{Body as _, Frame, SizeHint};

use super::excerpt::Excerpt;
use super::record::Recording;
use crate::agent::Decoder;
use crate::http::{Body, BoxError, MediaType};
use crate::protocol::client::Transcript;
#[cfg(feature = "grpc")]
use crate::protocol::client::grpc::Messages;
use crate::server::Outlet;
use crate::task::Json;

/// Beyond this the chat stops following a streamed answer, and waits for its end.
const MAX_FOLLOWED: usize = 64 << 10;

struct Watched<F: FnMut()> {
    call: Arc<Recording>,
    body: Body,
    splitter: Splitter,
    /// None once the answer is too long to follow.
    transcript: Option<Transcript>,
    is_whole: bool,
    when_ended: F,
}

/// Cuts a body into what a person would read as one piece each.
pub(super) enum Splitter {
    Whole(Excerpt),
    Events(Decoder),
    #[cfg(feature = "grpc")]
    Messages(Messages),
    /// Protobuf of an unknown type, in which a secret would not be recognised.
    Opaque(usize),
}

pub(super) fn new(
    call: Arc<Recording>,
    when_ended: impl FnMut() + Send + Unpin + 'static,
) -> Outlet {
    let (body, splitter, transcript) = (Body::default(), Splitter::Opaque(0), None);
    let mut watched = Watched { call, body, splitter, transcript, is_whole: false, when_ended };
    Box::new(move |response| {
        let (head, body) = response.into_parts();
        watched.call.change(|record, at| {
            record.reply = Some((at, head.status, record.censor_headers(&head.headers)));
        });
        watched.is_whole = body.is_end_stream();
        watched.body = body;
        watched.splitter = Splitter::new(&watched.call.target, &head.headers, true);
        watched.transcript = Some(Transcript::default());
        Response::from_parts(head, Body::stream(watched))
    })
}

impl Splitter {
    pub(super) fn request(target: &str, headers: &HeaderMap, body: &[u8]) -> Excerpt {
        let mut splitter = Self::new(target, headers, false);
        let message = splitter.push(body).pop().map(|message| Excerpt::of(&message));
        message.or_else(|| splitter.rest()).unwrap_or_else(|| Excerpt::sized(body.len()))
    }

    #[cfg_attr(not(feature = "grpc"), expect(unused_variables))]
    fn new(target: &str, headers: &HeaderMap, is_reply: bool) -> Self {
        let label = MediaType::of(headers);
        if label.0.starts_with("application/grpc") {
            #[cfg(feature = "grpc")]
            if let Some([request, reply]) = Messages::of(target) {
                return Self::Messages(if is_reply { reply } else { request });
            }
            return Self::Opaque(0);
        }
        match is_reply && label.is("text/event-stream") {
            true => Self::Events(Decoder::sse()),
            false => Self::Whole(Excerpt::default()),
        }
    }

    fn push(&mut self, chunk: &[u8]) -> Vec<Bytes> {
        match self {
            Self::Whole(excerpt) => excerpt.push(chunk),
            Self::Opaque(size) => *size += chunk.len(),
            Self::Events(decoder) => {
                decoder.push(chunk);
                return std::iter::from_fn(|| Some(decoder.next_frame()?.bytes)).collect();
            }
            #[cfg(feature = "grpc")]
            Self::Messages(messages) => return messages.push(chunk),
        }
        Vec::new()
    }

    fn rest(&mut self) -> Option<Excerpt> {
        match self {
            Self::Whole(excerpt) => Some(std::mem::take(excerpt)),
            Self::Opaque(size) => (*size > 0).then(|| Excerpt::sized(*size)),
            _ => None,
        }
    }
}

impl<F: FnMut()> Watched<F> {
    fn note(&mut self, event: Bytes) {
        let excerpt = Excerpt::of(&event);
        self.transcript.take_if(|it| it.text.len().max(event.len()) > MAX_FOLLOWED);
        if let Some(transcript) = &mut self.transcript
            && let Ok(json) = Json::parse(event)
        {
            let _ = transcript.apply(&json);
        }
        self.call.change(|record, at| {
            if let Some(transcript) = &self.transcript {
                record.streamed = Excerpt::of(transcript.text.as_bytes());
            }
            let bytes = excerpt.start().len();
            record.output.push((at, excerpt), bytes);
        });
    }
}

impl<F: FnMut() + Unpin> hyper::body::Body for Watched<F> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        self.is_whole = frame.is_none() || self.body.is_end_stream();
        let sent = frame.as_ref().and_then(|frame| frame.as_ref().ok());
        if let Some(chunk) = sent.and_then(Frame::data_ref) {
            self.splitter.push(chunk).into_iter().for_each(|event| self.note(event));
        } else if let Some(trailers) = sent.and_then(Frame::trailers_ref) {
            self.is_whole = true;
            self.call.change(|record, _| {
                let trailers = record.censor_headers(trailers);
                record
                    .reply
                    .iter_mut()
                    .for_each(|(_, _, headers)| headers.extend(trailers.clone()));
            });
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl<F: FnMut()> Drop for Watched<F> {
    fn drop(&mut self) {
        let (rest, is_whole) = (self.splitter.rest(), self.is_whole);
        self.call.change(|record, at| {
            if let Some(excerpt) = rest {
                let bytes = excerpt.start().len();
                record.output.push((at, excerpt), bytes);
            }
            record.ended = Some((at, is_whole));
        });
        (self.when_ended)();
    }
}
