use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::Agent;
use crate::http::{Body, Client};

/// Anybody may ask for the health, so one answer serves for this long.
const FRESH_FOR: Duration = Duration::from_millis(500);

const TIMEOUT: Duration = Duration::from_millis(1500);

pub struct Health {
    /// Its own client, which does not wait for an agent that is starting.
    client: Client,
    /// Without one, it is enough that a connection can be made.
    request: Option<http::Request<()>>,
    last: Mutex<Option<(Instant, Result<(), String>)>>,
}

impl Health {
    pub fn new(client: Client, request: Option<http::Request<()>>) -> Self {
        Self { client, request, last: Mutex::default() }
    }

    async fn probe(&self) -> Result<(), String> {
        let Some(request) = self.request.clone() else {
            return self.client.probe().await.map_err(|error| error.to_string());
        };
        match self
            .client
            .send(request.map(|()| Body::default()))
            .await
            .map_err(|error| error.to_string())?
            .status()
        {
            status if status.is_success() || status.is_redirection() => Ok(()),
            status => Err(format!("its health check answered {status}")),
        }
    }
}

impl Agent {
    /// Whether the agent can be reached. The reason is for operators, not for callers.
    pub async fn check(&self) -> Result<(), String> {
        let mut last = self.health.last.lock().await;
        if let Some((_, result)) = last.as_ref().filter(|(at, _)| at.elapsed() < FRESH_FOR) {
            return result.clone();
        }
        let result = self.probe().await;
        if let (Err(reason), None | Some((_, Ok(())))) = (&result, &*last) {
            tracing::warn!(agent = self.address(), "the agent is not healthy: {reason}");
        }
        *last = Some((Instant::now(), result.clone()));
        result
    }

    /// As [`check`](Self::check), but it asks every time and logs nothing.
    pub async fn probe(&self) -> Result<(), String> {
        tokio::time::timeout(TIMEOUT, self.health.probe())
            .await
            .unwrap_or_else(|_| Err("it does not answer in time".into()))
    }
}
