//! The admin port.

use std::sync::Arc;
use std::time::Duration;

use http::header::ALLOW;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::{Metrics, TEXT, reply};
use crate::http::Body;
use crate::server::Server;

/// The two `preStop` hooks of a pod start together, in no fixed order. But the agent's also runs
/// when only the agent is restarted, and then no drain is coming.
const DRAIN_START_PATIENCE: Duration = Duration::from_secs(10);

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Clone)]
pub struct Probes {
    pub server: Arc<Server>,
    pub metrics: Arc<Metrics>,
}

impl Probes {
    /// Serves for as long as the process lives, so that a drain can be watched.
    pub async fn serve(self, listener: TcpListener, replies: TaskTracker) {
        super::serve(listener, replies, move |request, _| self.clone().answer(request)).await;
    }

    async fn answer(self, request: Request<Incoming>) -> Response<Body> {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let mut response = line(StatusCode::METHOD_NOT_ALLOWED, "this port is read-only");
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        match request.uri().path().trim_end_matches('/') {
            "/livez" => line(StatusCode::OK, "alive"),
            "/readyz" => self.readiness().await,
            "/drained" => self.drained().await,
            "/metrics" => reply(StatusCode::OK, PROMETHEUS_TEXT, self.metrics.encode(&self.server)),
            _ => line(StatusCode::NOT_FOUND, "the routes are /livez, /readyz, /metrics, /drained"),
        }
    }

    /// The store blocks only until it is first reached, which halts a rollout with a wrong URL.
    /// Later, with every replica unready, callers would get no answer in place of a clear one.
    async fn readiness(&self) -> Response<Body> {
        let server = &self.server;
        let blocker = if server.drain.is_leaving() {
            format!("draining, with {} running", server.engine.running())
        } else if let Some(outage) = server.engine.store().outage()
            && outage.since_start
        {
            format!("waiting for the store: {}", outage.cause)
        } else if let Some(agent) = &server.site.load_full().agent
            && let Err(reason) = agent.check().await
        {
            format!("waiting for the agent: {}", agent.secrets.scrub(&reason))
        } else {
            return line(StatusCode::OK, "ready");
        };
        line(StatusCode::SERVICE_UNAVAILABLE, &format!("not ready: {blocker}"))
    }

    async fn drained(&self) -> Response<Body> {
        if timeout(DRAIN_START_PATIENCE, self.server.drain.leaving()).await.is_err() {
            return line(StatusCode::CONFLICT, "no drain has started");
        }
        self.server.drain.drained().await;
        line(StatusCode::OK, "drained")
    }
}

fn line(status: StatusCode, text: &str) -> Response<Body> {
    reply(status, TEXT, format!("{text}\n"))
}
