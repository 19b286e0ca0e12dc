use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::discover::Discovery;
use super::inspect::InspectorPort;
use super::operations::{Closing, Operations};
use super::options::Options;
use super::{Error, logs, wrapper};
use crate::config::Source;
use crate::server::Server;

/// Serve the agent over A2A
#[derive(clap::Args)]
#[command(
    mut_arg("dev_port", |port| port.requires("dev")),
    after_help = "Examples:\n  a2a-sidecar run --agent http://127.0.0.1:8000\n  a2a-sidecar run --config agent.yaml\n  a2a-sidecar run --agent http://127.0.0.1:11434 --preset ollama --with model=llama3\n  a2a-sidecar run --dev -- python agent.py"
)]
pub(super) struct Run {
    #[command(flatten)]
    options: Options,
    /// Serve the inspector, a page that shows how each task is translated
    #[arg(long)]
    dev: bool,
    #[command(flatten)]
    port: InspectorPort,
    /// Start the agent with this command, and stop it with the sidecar
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Run {
    pub(super) async fn execute(self) -> Result<ExitCode, Error> {
        let discovery = Discovery::wanted_by(&self.options)?;
        let source = discovery.as_ref().map_or_else(|| self.options.source(), Discovery::probes);
        let start = async |patience| {
            let source = match discovery {
                Some(discovery) => discovery.source(patience).await?,
                None => self.options.source(),
            };
            let sidecar = Sidecar::start(source, self.dev.then_some(self.port)).await?;
            sidecar.inspector.iter().for_each(|url| println!("The inspector is at {url}"));
            Ok::<_, Error>(sidecar)
        };
        match self.command.is_empty() {
            true => start(Duration::ZERO).await?.serve().await,
            false => wrapper::run(&self.command, source.load()?, start(wrapper::START_LIMIT)).await,
        }
    }
}

/// A sidecar that has its port and its store, and is about to serve.
pub(super) struct Sidecar {
    pub(super) address: SocketAddr,
    /// The address to open.
    pub(super) inspector: Option<String>,
    server: Arc<Server>,
    listener: TcpListener,
    signals: Signals,
    closing: Closing,
}

impl Sidecar {
    pub(super) async fn start(source: Source, dev: Option<InspectorPort>) -> Result<Self, Error> {
        let config = source.load()?;
        logs::hide(config.secrets.clone());
        logs::start();
        raise_file_limit();
        let signals = Signals::new()?;
        let listener = listen(config.listen).map_err(|error| {
            format!(
                "cannot listen on {}: {error}; choose another address with --listen",
                config.listen
            )
        })?;
        let address = listener.local_addr()?;
        let operations = Operations::open(&source, &config)?;
        let store = config.open_store(address).await?;
        let inspection = dev.map(InspectorPort::open).transpose()?;
        let mut observers = operations.observers();
        // Last, to see the headers that the others add.
        observers.extend(inspection.as_ref().map(|inspection| inspection.observer()));
        let server = Server::open(store, config.site.clone(), observers).await?;
        let (closing, refresh) = operations.start(&server)?;
        let inspector = inspection.map(|it| it.start(&server, address, refresh)).transpose()?;
        let skills: Vec<_> = config.site.service.skills().map(|(id, _)| id).collect();
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), skills = skills.join(", "), "listening");
        Ok(Self { address, inspector, server, listener, signals, closing })
    }

    pub(super) async fn serve(self) -> Result<ExitCode, Error> {
        self.serve_until(std::future::pending()).await
    }

    /// `stop` starts the drain as a signal does.
    pub(super) async fn serve_until(
        self,
        stop: impl Future<Output = ()>,
    ) -> Result<ExitCode, Error> {
        let Self { server, listener, mut signals, closing, .. } = self;
        let serving = tokio::spawn({
            let server = server.clone();
            async move { server.serve(listener).await }
        });
        tokio::select! {
            () = signals.next() => {}
            () = stop => {}
        }
        tracing::info!(
            running = server.engine.running(),
            "stopping once the running tasks have ended"
        );
        server.drain.stop();
        tokio::select! {
            served = serving => served?,
            _ = signals.interrupt.recv() => return Err("stopped before the running tasks had ended".into()),
        }
        closing.finish().await;
        Ok(ExitCode::SUCCESS)
    }
}

pub(super) struct Signals {
    terminate: Signal,
    pub(super) interrupt: Signal,
}

impl Signals {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub(super) async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// With a backlog for bursts; the standard library's is 128.
pub(super) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// A task takes two descriptors, and the usual soft limit is 1,024.
fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(10_240)), maximum });
}
