//! What operators see: probes, metrics, traces and the inspector. Nothing on the admin port
//! changes any state.

mod drain;
mod inspector;
mod metrics;
mod probes;
mod traces;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::FutureExt;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio_util::task::TaskTracker;

pub use self::drain::{DrainSocket, request_drain};
pub use self::inspector::{Inspector, Page, Refresh};
pub use self::metrics::Metrics;
pub use self::probes::Probes;
pub use self::traces::Traces;
use crate::http::Body;
use crate::server::ACCEPT_BACKOFF;

const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD: usize = 64 * 1024;

const TEXT: &str = "text/plain; charset=utf-8";

/// One request a connection, so that `replies` holds only those that somebody waits for.
async fn serve<R: Future<Output = Response<Body>> + Send + 'static>(
    listener: TcpListener,
    replies: TaskTracker,
    answer: impl Fn(Request<Incoming>, SocketAddr) -> R + Clone + Send + 'static,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    http.max_buf_size(MAX_HEAD).keep_alive(false);
    loop {
        let Ok((stream, remote)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        let answer = answer.clone();
        let service = service_fn(move |request| answer(request, remote).map(Ok::<_, Infallible>));
        replies.spawn(http.serve_connection(TokioIo::new(stream), service));
    }
}

fn reply(status: StatusCode, content_type: &'static str, text: String) -> Response<Body> {
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
