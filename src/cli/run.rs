//! `run`: wires the parts together, serves, and stops.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::task::TaskTracker;

use super::discover::Discovery;
use super::options::Options;
use super::reload::Reload;
use super::{Error, logs, print, wrapper};
use crate::admin::{DrainSocket, Inspector, Metrics, Page, Probes, Traces};
use crate::config::Source;
use crate::engine::Observer;
use crate::server::Server;

const INSPECTOR_PORT: u16 = 8411;

/// How long those who waited for the drain get to hear of its end, before the process exits.
const LAST_REPLIES: Duration = Duration::from_secs(1);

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

#[derive(clap::Args, Clone, Copy)]
pub(super) struct InspectorPort {
    /// The inspector's port, always on 127.0.0.1 [default: 8411, or a free one if that is taken]
    #[arg(long, value_name = "PORT")]
    dev_port: Option<u16>,
}

impl Run {
    pub(super) async fn execute(self) -> Result<ExitCode, Error> {
        let discovery = Discovery::wanted_by(&self.options)?;
        let source = discovery.as_ref().map_or_else(|| self.options.source(), Discovery::probes);
        let start = async |patience| {
            let source = match discovery {
                Some(discovery) => discovery.announce(patience).await?,
                None => self.options.source(),
            };
            let sidecar = Sidecar::start(source, self.dev.then_some(self.port)).await?;
            if let Some(url) = &sidecar.inspector {
                print(&format!("The inspector is at {url}\n"))?;
            }
            Ok::<_, Error>(sidecar)
        };
        match self.command.is_empty() {
            true => start(Duration::ZERO).await?.serve().await,
            false => wrapper::run(&self.command, source.load()?, start(wrapper::START_LIMIT)).await,
        }
    }
}

impl InspectorPort {
    fn listen(self) -> Result<TcpListener, String> {
        let at = |port| listen((Ipv4Addr::LOCALHOST, port).into(), "--dev-port");
        self.dev_port.map_or_else(|| at(INSPECTOR_PORT).or_else(|_| at(0)), at)
    }
}

/// A sidecar that has its ports and its store, and is about to serve.
pub(super) struct Sidecar {
    pub(super) address: SocketAddr,
    /// The address to open.
    pub(super) inspector: Option<String>,
    server: Arc<Server>,
    listener: TcpListener,
    signals: Signals,
    admin_replies: TaskTracker,
    traces: Option<Arc<Traces>>,
}

impl Sidecar {
    pub(super) async fn start(source: Source, dev: Option<InspectorPort>) -> Result<Self, Error> {
        let config = source.load()?;
        let settings = &config.settings;
        logs::start(&config);
        settings.warnings().for_each(|warning| tracing::warn!("{warning}"));
        raise_file_limit();
        let signals = Signals::new()?;
        let listener = listen(settings.listen.0, "address with --listen")?;
        let address = listener.local_addr()?;
        let admin = settings.admin.listen.map(|at| listen(at.0, "admin.listen")).transpose()?;
        let socket = settings.admin.socket.as_ref().map(|path| {
            DrainSocket::bind(&source.folder().join(path)).map_err(|error| {
                format!("cannot listen on {path}: {error}; choose another admin.socket")
            })
        });
        let socket = socket.transpose()?;
        let page = dev.map(InspectorPort::listen).transpose()?;
        let store = config.open_store(address).await?;

        let metrics = admin.is_some().then(Arc::<Metrics>::default);
        // The variables are often set for a whole cluster, and must not keep an agent from serving.
        let traces = Traces::from_environment(settings.name())
            .inspect_err(|error| tracing::error!("no traces are sent: {error}"));
        let traces = traces.ok().flatten().map(Arc::new);
        let inspector = page.is_some().then(Arc::<Inspector>::default);
        // The inspector is last, to see the headers that the others add.
        let observers = [observer(&metrics), observer(&traces), observer(&inspector)];
        let observers = observers.into_iter().flatten().collect();
        let server = Server::open(store, config.site.clone(), observers).await?;

        let refresh = Reload::new(source, &config).start(server.clone(), metrics.clone())?;
        let admin_replies = TaskTracker::new();
        if let Some((listener, metrics)) = admin.zip(metrics) {
            tracing::info!(address = %listener.local_addr()?, "serving probes and metrics");
            let counting = metrics.clone();
            server.watch_responses(move |status| counting.responded(status));
            let probes = Probes { server: server.clone(), metrics };
            tokio::spawn(probes.serve(listener, admin_replies.clone()));
        }
        if let Some(socket) = socket {
            tokio::spawn(socket.serve(server.clone(), admin_replies.clone()));
        }
        let inspector = match page.zip(inspector) {
            Some((listener, inspector)) => {
                let page = Page::new(inspector, server.clone(), address, refresh);
                let url = page.url(listener.local_addr()?);
                tokio::spawn(page.serve(listener));
                Some(url)
            }
            None => None,
        };
        let skills: Vec<_> = config.site.service.skills().map(|(id, _)| id).collect();
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), skills = skills.join(", "), "listening");
        Ok(Self { address, inspector, server, listener, signals, admin_replies, traces })
    }

    pub(super) async fn serve(self) -> Result<ExitCode, Error> {
        self.serve_until(std::future::pending()).await
    }

    /// `stop` starts the drain as a signal does.
    pub(super) async fn serve_until(
        self,
        stop: impl Future<Output = ()>,
    ) -> Result<ExitCode, Error> {
        let Self { server, listener, mut signals, admin_replies, traces, .. } = self;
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
        admin_replies.close();
        let _ = tokio::time::timeout(LAST_REPLIES, admin_replies.wait()).await;
        if let Some(traces) = traces {
            traces.flush().await;
        }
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

fn observer(part: &Option<Arc<impl Observer + 'static>>) -> Option<Arc<dyn Observer>> {
    Some(part.clone()?)
}

/// With a backlog for bursts; the standard library's is 128.
fn listen(address: SocketAddr, setting: &str) -> Result<TcpListener, String> {
    let open = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    open().map_err(|error| format!("cannot listen on {address}: {error}; choose another {setting}"))
}

/// A task takes two descriptors, and the usual soft limit is 1,024.
fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(10_240)), maximum });
}
