//! Wires up what runs beside the server: the admin port and socket, traces, and reloading.

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio_util::task::TaskTracker;

use super::Error;
use super::reload::Reload;
use super::run::listen;
use crate::admin::{DrainSocket, Metrics, Probes, Refresh, Traces};
use crate::config::{Config, Source};
use crate::engine::Observer;
use crate::server::Server;

/// How long those who waited for the drain get to hear of its end, before the process exits.
const LAST_REPLIES: Duration = Duration::from_secs(1);

pub(super) struct Operations {
    port: Option<(TcpListener, Arc<Metrics>)>,
    socket: Option<DrainSocket>,
    traces: Option<Arc<Traces>>,
    reload: Reload,
}

/// What must be finished after the server has stopped.
pub(super) struct Closing {
    replies: TaskTracker,
    traces: Option<Arc<Traces>>,
}

impl Operations {
    pub(super) fn open(source: &Source, config: &Config) -> Result<Self, Error> {
        let admin = &config.settings.admin;
        let port = admin.listen.map(|address| {
            listen(address.0).map(|listener| (listener, Arc::default())).map_err(|error| {
                format!("cannot listen on {}: {error}; choose another admin.listen", address.0)
            })
        });
        let socket = admin.socket.as_ref().map(|path| {
            DrainSocket::bind(&source.folder().join(path)).map_err(|error| {
                format!("cannot listen on {path}: {error}; choose another admin.socket")
            })
        });
        // The variables are often set for a whole cluster, and must not keep an agent from serving.
        let traces = Traces::from_environment(config.settings.name()).unwrap_or_else(|error| {
            tracing::error!("no traces are sent: {error}");
            None
        });
        Ok(Self {
            port: port.transpose()?,
            socket: socket.transpose()?,
            traces: traces.map(Arc::new),
            reload: Reload::new(source.clone(), config),
        })
    }

    pub(super) fn observers(&self) -> Vec<Arc<dyn Observer>> {
        let metrics = self.port.iter().map(|(_, metrics)| metrics.clone() as Arc<dyn Observer>);
        metrics.chain(self.traces.clone().map(|traces| traces as Arc<dyn Observer>)).collect()
    }

    pub(super) fn start(self, server: &Arc<Server>) -> Result<(Closing, Refresh), Error> {
        let replies = TaskTracker::new();
        let refresh = self
            .reload
            .start(server.clone(), self.port.as_ref().map(|(_, metrics)| metrics.clone()))?;
        if let Some((listener, metrics)) = self.port {
            tracing::info!(address = %listener.local_addr()?, "serving probes and metrics");
            let counting = metrics.clone();
            server.watch_responses(move |status| counting.responded(status));
            let probes = Probes { server: server.clone(), metrics };
            tokio::spawn(probes.serve(listener, replies.clone()));
        }
        if let Some(socket) = self.socket {
            tokio::spawn(socket.serve(server.clone(), replies.clone()));
        }
        Ok((Closing { replies, traces: self.traces }, refresh))
    }
}

impl Closing {
    pub(super) async fn finish(self) {
        self.replies.close();
        let _ = tokio::time::timeout(LAST_REPLIES, self.replies.wait()).await;
        if let Some(traces) = self.traces {
            traces.flush().await;
        }
    }
}
