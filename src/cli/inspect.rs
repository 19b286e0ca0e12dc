//! Wires up the inspector, for `run --dev` and `demo`.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::net::TcpListener;

use super::Error;
use super::run::listen;
use crate::admin::{Inspector, Page, Refresh};
use crate::engine::Observer;
use crate::server::Server;

const DEFAULT_PORT: u16 = 8411;

#[derive(clap::Args, Clone, Copy)]
pub(super) struct InspectorPort {
    /// The inspector's port, always on 127.0.0.1 [default: 8411, or a free one if that is taken]
    #[arg(long = "dev-port", value_name = "PORT")]
    dev_port: Option<u16>,
}

/// An inspector that has its port.
pub(super) struct Inspection {
    inspector: Arc<Inspector>,
    listener: TcpListener,
}

impl InspectorPort {
    pub(super) fn open(self) -> Result<Inspection, Error> {
        let at = |port| listen((Ipv4Addr::LOCALHOST, port).into());
        let listener = match self.dev_port {
            Some(port) => at(port).map_err(|error| {
                format!("cannot listen on 127.0.0.1:{port}: {error}; choose another --dev-port")
            })?,
            None => at(DEFAULT_PORT).or_else(|_| at(0))?,
        };
        Ok(Inspection { inspector: Arc::default(), listener })
    }
}

impl Inspection {
    pub(super) fn observer(&self) -> Arc<dyn Observer> {
        self.inspector.clone()
    }

    /// Gives the address to open.
    pub(super) fn start(
        self,
        server: &Arc<Server>,
        sidecar: SocketAddr,
        refresh: Refresh,
    ) -> Result<String, Error> {
        let page = Page::new(self.inspector, server.clone(), sidecar, refresh);
        let url = page.url(self.listener.local_addr()?);
        tokio::spawn(page.serve(self.listener));
        Ok(url)
    }
}
