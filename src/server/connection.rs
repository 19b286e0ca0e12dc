//! One client's connection: TLS, then HTTP/1.1 or HTTP/2.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use super::stall::StallGuard;
use super::{Server, routes};
use crate::http::Peer;

/// For HTTP/1.1 this is the read buffer, which a whole head must fit.
const MAX_HEAD: usize = 128 * 1024;

pub(super) async fn serve(server: Arc<Server>, stream: TcpStream, remote: SocketAddr) {
    let (Ok(local), Ok(())) = (stream.local_addr(), stream.set_nodelay(true)) else { return };
    let (tls, patience) = {
        let site = server.site.load();
        (site.tls.clone(), site.client_timeout())
    };
    let mut peer = Peer { remote, local, is_secure: tls.is_some(), certificate: None };
    let stream = StallGuard::new(stream, patience);
    let stream = match tls {
        None => Either::Left(stream),
        Some(config) => {
            match Box::pin(tokio::time::timeout(patience, TlsAcceptor::from(config).accept(stream)))
                .await
            {
                Ok(Ok(secure)) => {
                    peer.certificate =
                        secure.get_ref().1.peer_certificates().and_then(<[_]>::first).cloned();
                    Either::Right(Box::new(secure))
                }
                Ok(Err(error)) => {
                    return tracing::debug!(peer = %remote, "the TLS handshake failed: {error}");
                }
                Err(_) => return,
            }
        }
    };

    let shared = Arc::new((server.clone(), peer));
    let has_asked = AtomicBool::new(false);
    let service = service_fn(|request| {
        has_asked.store(true, Ordering::Relaxed);
        let shared = shared.clone();
        // Boxed, so that a connection that only streams or waits does not hold room for it.
        Box::pin(
            async move { Ok::<_, Infallible>(routes::handle(&shared.0, &shared.1, request).await) },
        )
    });
    let builder = builder(patience);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    // hyper's own timeout begins only once it knows which version of HTTP the client speaks.
    let never_asks = async {
        tokio::time::sleep(patience).await;
        if has_asked.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        biased;
        _ = connection.as_mut() => {}
        () = never_asks => {}
        () = server.drain.stopped() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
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
