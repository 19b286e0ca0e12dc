//! HTTP/1.1 to one origin, over pooled connections.
//!
//! Whoever waits for a reply also drives its connection. That saves a task and two wake-ups for
//! each request, and makes dropping the reply close the connection at once.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::HOST;
use http::{Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Frame, Incoming, SizeHint};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::connect::Stream;
use super::{Body, Origin};

/// Shorter than any common server's own limit (gunicorn: 2 s), so that a request never meets a
/// connection that is being closed. It could not be sent again.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a connection must stay open after a stream, to show that the server keeps them.
const TRIAL_TIME: Duration = Duration::from_millis(100);

const RECONNECT_INTERVAL: Duration = Duration::from_millis(100);

/// The bounds on reading the rest of replies that are no longer needed.
const REST_TIME: Duration = Duration::from_secs(2);
const REST_SIZE: usize = 64 * 1024;
static REST_READERS: Semaphore = Semaphore::const_new(1024);

#[derive(Clone)]
pub struct Client(Arc<Pool>);

struct Pool {
    origin: Origin,
    patience: Duration,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// The oldest is at the front.
    connections: VecDeque<(Instant, Box<Connection>)>,
    is_swept: bool,
    after_stream: AfterStream,
}

/// llama.cpp closes a connection right after a stream without saying so, and a request that was
/// sent meanwhile is lost. So such a connection is used again only once one has passed a trial.
#[derive(Clone, Copy, Default, PartialEq)]
enum AfterStream {
    #[default]
    MayClose,
    OnTrial,
    StaysOpen,
}

struct Connection {
    sender: http1::SendRequest<Body>,
    driver: Option<http1::Connection<TokioIo<Stream>, Body>>,
}

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("no connection: {0}")]
    Unreachable(io::Error),
    #[error("the TLS handshake failed: {0}")]
    Tls(io::Error),
    #[error("the address is not allowed")]
    NotAllowed,
    /// The only case in which the server may have received the request.
    #[error("the connection broke: {0}")]
    Broken(hyper::Error),
}

impl Client {
    pub fn new(origin: Origin) -> Self {
        Self::patient(origin, Duration::ZERO)
    }

    /// A client that keeps trying to connect for a while, for a server that is starting.
    pub fn patient(origin: Origin, patience: Duration) -> Self {
        Self(Arc::new(Pool { origin, patience, idle: Mutex::default() }))
    }

    /// Sends a request whose URI is only a path and a query. It is never sent twice, and no
    /// redirect is followed.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<ReplyBody>, SendError> {
        request.headers_mut().entry(HOST).or_insert_with(|| self.0.origin.authority.clone());
        loop {
            let pooled = self.0.take();
            let is_reused = pooled.is_some();
            let mut connection = match pooled {
                Some(connection) => connection,
                None => Box::pin(self.0.connect()).await?,
            };
            let mut reply = pin!(connection.sender.try_send_request(request));
            let mut is_fresh = true;
            let wait = poll_fn(|cx| {
                let wanted = |cx: &mut Context<'_>| reply.as_mut().poll(cx);
                // No reply can be there before the request is written.
                if std::mem::take(&mut is_fresh) {
                    connection.wait(cx, wanted)
                } else {
                    connection.drive(cx, wanted)
                }
            });
            match wait.await {
                Ok(reply) => {
                    return Ok(reply.map(|body| ReplyBody {
                        is_stream: body.size_hint().exact().is_none(),
                        body,
                        connection: Some(connection),
                        pool: self.0.clone(),
                    }));
                }
                Err(mut error) => match error.take_message().filter(|_| is_reused) {
                    Some(unsent) => request = unsent,
                    None => {
                        if is_reused {
                            self.0.idle.lock().after_stream = AfterStream::MayClose;
                        }
                        return Err(SendError::Broken(error.into_error()));
                    }
                },
            }
        }
    }

    /// Checks that a connection can be made.
    pub async fn probe(&self) -> Result<(), SendError> {
        self.0.origin.connect().await.map(drop)
    }
}

impl Pool {
    async fn connect(&self) -> Result<Box<Connection>, SendError> {
        let started = Instant::now();
        let stream = loop {
            match self.origin.connect().await {
                Err(SendError::Unreachable(_)) if started.elapsed() < self.patience => {
                    tokio::time::sleep(RECONNECT_INTERVAL).await
                }
                result => break result?,
            }
        };
        let (sender, driver) =
            http1::handshake(TokioIo::new(stream)).await.map_err(SendError::Broken)?;
        Ok(Box::new(Connection { sender, driver: Some(driver) }))
    }

    /// If the server has closed it meanwhile, hyper sees that before it writes, and hands the
    /// request back.
    fn take(&self) -> Option<Box<Connection>> {
        let (since, connection) = self.idle.lock().connections.pop_back()?;
        (since.elapsed() < IDLE_TIMEOUT).then_some(connection)
    }

    fn give_back(self: &Arc<Self>, connection: Box<Connection>, after_stream: bool) {
        let spawn = |work: BoxFuture<'static, ()>| {
            Handle::try_current().map(|runtime| runtime.spawn(work)).is_ok()
        };
        let mut idle = self.idle.lock();
        match idle.after_stream {
            AfterStream::MayClose if after_stream => {
                idle.after_stream = AfterStream::OnTrial;
                spawn(Box::pin(self.clone().try_out(connection)));
            }
            AfterStream::OnTrial if after_stream => {}
            _ => {
                idle.connections.push_back((Instant::now(), connection));
                idle.is_swept = idle.is_swept || spawn(Box::pin(Self::sweep(Arc::downgrade(self))));
            }
        }
    }

    /// Closes it afterwards, since a server with one thread takes no other connection until then.
    async fn try_out(self: Arc<Self>, mut connection: Box<Connection>) {
        tokio::time::sleep(TRIAL_TIME).await;
        connection.poll(Waker::noop());
        self.idle.lock().after_stream =
            if connection.is_ready() { AfterStream::StaysOpen } else { AfterStream::MayClose };
    }

    async fn sweep(pool: Weak<Self>) {
        loop {
            tokio::time::sleep(IDLE_TIMEOUT / 4).await;
            let Some(pool) = pool.upgrade() else { return };
            let mut idle = pool.idle.lock();
            idle.connections.retain(|(since, _)| since.elapsed() < IDLE_TIMEOUT);
            idle.is_swept = !idle.connections.is_empty();
            if !idle.is_swept {
                return;
            }
        }
    }
}

impl Connection {
    /// Polls something that only this connection can move on. The task's waker is left only with
    /// the socket, so hyper's signals between the two halves do not schedule the task again.
    fn drive<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut wanted: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let mut quiet = Context::from_waker(Waker::noop());
        if let Poll::Ready(value) = wanted(&mut quiet) {
            return Poll::Ready(value);
        }
        self.poll(Waker::noop());
        if let Poll::Ready(value) = wanted(&mut quiet) {
            return Poll::Ready(value);
        }
        self.wait(cx, wanted)
    }

    fn wait<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut wanted: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.poll(cx.waker());
        // Out of budget, tokio's channels hold back what they have until the task is woken.
        match tokio::task::coop::has_budget_remaining() {
            true => wanted(&mut Context::from_waker(Waker::noop())),
            false => wanted(cx),
        }
    }

    fn poll(&mut self, waker: &Waker) {
        // Its error also reaches the reply or the body, once the driver is dropped.
        self.driver
            .take_if(|driver| Pin::new(driver).poll(&mut Context::from_waker(waker)).is_ready());
    }

    fn is_ready(&mut self) -> bool {
        if !self.sender.is_ready() {
            self.poll(Waker::noop());
        }
        self.driver.is_some() && self.sender.is_ready()
    }
}

/// Dropping it before its end closes the connection.
pub struct ReplyBody {
    body: Incoming,
    is_stream: bool,
    connection: Option<Box<Connection>>,
    pool: Arc<Pool>,
}

impl ReplyBody {
    /// Reads on briefly in the background. To hang up would abort what the server does after its
    /// last frame, such as saving the conversation, and would lose the connection.
    pub fn let_finish(mut self) {
        let next = Pin::new(&mut self).poll_frame(&mut Context::from_waker(Waker::noop()));
        if matches!(next, Poll::Pending | Poll::Ready(Some(Ok(_))))
            && let Ok(permit) = REST_READERS.try_acquire()
        {
            tokio::spawn(tokio::time::timeout(REST_TIME, async move {
                let (_permit, mut rest) = (permit, Limited::new(self, REST_SIZE));
                while let Some(Ok(_)) = rest.frame().await {}
            }));
        }
    }
}

impl hyper::body::Body for ReplyBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { body, connection, .. } = self.get_mut();
        match connection {
            Some(connection) => connection.drive(cx, |cx| Pin::new(&mut *body).poll_frame(cx)),
            None => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for ReplyBody {
    fn drop(&mut self) {
        // A stream's last frame is usually followed at once by the end of the body.
        if !self.is_end_stream() {
            let _ = Pin::new(&mut *self).poll_frame(&mut Context::from_waker(Waker::noop()));
        }
        if let Some(mut connection) = self.connection.take()
            && connection.is_ready()
        {
            self.pool.give_back(connection, self.is_stream);
        }
    }
}
