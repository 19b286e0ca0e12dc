//! One client's connection: TLS, then HTTP/1.1 or HTTP/2.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures_util::poll;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Version};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use super::Server;
use super::crowd::Seat;
use crate::http::{Peer, Socket, Tally};

type Stream = Either<Socket, Box<tokio_rustls::server::TlsStream<Socket>>>;

/// For HTTP/1.1 this is the read buffer, which a whole head must fit.
const MAX_HEAD: usize = 64 * 1024;

pub(super) async fn serve(server: Arc<Server>, stream: TcpStream, remote: SocketAddr, seat: Seat) {
    let patience = server.site.load().client_timeout();
    let Some((stream, peer)) = Box::pin(open(&server, stream, remote, patience)).await else {
        return;
    };
    let _ = seat.member.peer.set(peer);
    let shared = Arc::new((server.clone(), seat.member.clone()));
    let (has_asked, must_go) = (AtomicBool::new(false), AtomicBool::new(false));
    let service = service_fn(|request: Request<Incoming>| {
        has_asked.store(true, Ordering::Relaxed);
        // During a drain, a connection ends after a request. To close an idle one could cut off a
        // request that is on its way.
        let is_http2 = request.version() == Version::HTTP_2;
        must_go.store(is_http2 && server.drain.is_leaving(), Ordering::Relaxed);
        seat.note_request();
        let (shared, open) = (shared.clone(), seat.member.requests.clone());
        let (mut head, body) = request.into_parts();
        // Boxed, so that a connection that only streams or waits does not hold room for it.
        Box::pin(async move {
            let peer = shared.1.peer.get().ok_or("a request came before its connection")?;
            let server = &shared.0;
            let mut response = server.respond(peer, &mut head, body).await;
            if !is_http2 && server.drain.is_leaving() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            server.on_response.get().inspect(|watcher| watcher(response.status()));
            Ok::<_, &str>(response.map(|body| body.counted_in(open)))
        })
    });
    let mut connection =
        pin!(builder(patience).serve_connection(TokioIo::new(stream), service).into_owned());
    // hyper's own timeout begins only once it knows which version of HTTP the client speaks.
    let mut silence = Some(Box::pin(tokio::time::sleep(patience)));
    // Polled once, to leave the task's waker. After that a flag says the same without a lock.
    let mut stopped = Box::pin(server.drain.stopped());
    let _ = poll!(stopped.as_mut());
    let mut is_closing = false;
    poll_fn(|cx| {
        while connection.as_mut().poll(cx).is_pending() {
            if is_closing || !(must_go.load(Ordering::Relaxed) || server.drain.is_stopped()) {
                silence.take_if(|_| has_asked.load(Ordering::Relaxed));
                return silence.as_mut().map_or(Poll::Pending, |silence| silence.as_mut().poll(cx));
            }
            is_closing = true;
            connection.as_mut().graceful_shutdown();
        }
        Poll::Ready(())
    })
    .await;
}

async fn open(
    server: &Server,
    stream: TcpStream,
    remote: SocketAddr,
    patience: Duration,
) -> Option<(Stream, Peer)> {
    let tls = server.site.load().tls.clone();
    let mut peer =
        Peer { remote, is_secure: tls.is_some(), certificate: None, uploads: Tally::default() };
    let stream = Socket::new(stream, Some(patience)).ok()?;
    let Some(config) = tls else { return Some((Either::Left(stream), peer)) };
    let secure =
        tokio::time::timeout(patience, TlsAcceptor::from(config).accept(stream)).await.ok()?;
    let secure = secure
        .inspect_err(|error| tracing::debug!(peer = %remote, "the TLS handshake failed: {error}"))
        .ok()?;
    peer.certificate = secure.get_ref().1.peer_certificates().map(<[_]>::to_vec);
    Some((Either::Right(Box::new(secure)), peer))
}

fn builder(patience: Duration) -> auto::Builder<TokioExecutor> {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(MAX_HEAD);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(patience)
        .keep_alive_timeout(patience)
        .max_header_list_size(MAX_HEAD as u32);
    builder
}
