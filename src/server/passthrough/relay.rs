use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use tokio::time::Sleep;

use crate::http::BoxError;

/// A body that goes on frame by frame, fails after a silence, and holds `T` until it is dropped.
pub(super) struct Relay<B, T> {
    body: B,
    patience: Option<Duration>,
    silence: Option<Pin<Box<Sleep>>>,
    _held: T,
}

impl<B, T> Relay<B, T> {
    pub(super) fn new(body: B, patience: Option<Duration>, held: T) -> Self {
        Self { body, patience, silence: None, _held: held }
    }
}

impl<B: Body<Data = Bytes, Error = hyper::Error> + Unpin, T: Unpin> Body for Relay<B, T> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(cx) {
            self.silence = None;
            return Poll::Ready(frame.map(|frame| Ok(frame?)));
        }
        let Some(patience) = self.patience else { return Poll::Pending };
        let silence = self.silence.get_or_insert_with(|| Box::pin(tokio::time::sleep(patience)));
        ready!(silence.as_mut().poll(cx));
        Poll::Ready(Some(Err(io::Error::from(io::ErrorKind::TimedOut).into())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
