use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use rustls::ServerConfig;
use url::Url;

use super::Passthrough;
use crate::agent::Agent;
use crate::auth::Auth;
use crate::engine::Service;
use crate::http::{Budget, Limits};
use crate::protocol::card::Card;
use crate::protocol::push::Guard;

/// Everything about the server that a reload can replace.
pub struct Site {
    pub service: Arc<Service>,
    /// What `/health` checks; nothing when the skills are written in Rust.
    pub agent: Option<Arc<Agent>>,
    pub auth: Auth,
    pub tls: Option<Arc<ServerConfig>>,
    pub public_url: Option<Url>,
    pub card: Card,
    /// What webhooks may reach.
    pub push: Arc<Guard>,
    /// The caller's headers that go on to the agent.
    pub forwarded: Vec<HeaderName>,
    pub passthrough: Option<Passthrough>,
    /// For what callers send.
    pub limits: Limits,
    pub max_connections: usize,
}

impl Site {
    pub const MAX_BODY: usize = 32 << 20;
    pub const MAX_MEMORY: usize = 512 << 20;
    pub const MAX_CONNECTIONS: usize = 20_000;
    pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
    pub const TRACE_HEADERS: [HeaderName; 2] =
        [HeaderName::from_static("traceparent"), HeaderName::from_static("tracestate")];

    /// Serves these skills to programs on this machine, with the default limits.
    pub fn new(service: Service) -> Self {
        let limits = Limits {
            body: Self::MAX_BODY,
            budget: Budget::new(Self::MAX_MEMORY),
            idle: Some(Self::CLIENT_TIMEOUT),
            least_rate: Some(16 * 1024),
        };
        Self {
            card: Card::new(&service),
            push: Arc::default(),
            service: Arc::new(service),
            agent: None,
            auth: Auth::default(),
            tls: None,
            public_url: None,
            forwarded: Self::TRACE_HEADERS.to_vec(),
            passthrough: None,
            limits,
            max_connections: Self::MAX_CONNECTIONS,
        }
    }

    pub fn client_timeout(&self) -> Duration {
        self.limits.idle.unwrap_or(Self::CLIENT_TIMEOUT)
    }
}
