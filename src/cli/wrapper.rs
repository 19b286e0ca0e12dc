//! `run -- COMMAND`: the agent as the sidecar's own child.

mod environment;
mod family;
mod keeper;

use std::ffi::OsString;
use std::io;
use std::pin::pin;
use std::process::{ChildStdin, ExitCode, Stdio};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use self::family::Child;
pub(super) use self::keeper::Keep;
use super::run::{Sidecar, Signals};
use super::{Error, logs};
use crate::agent::Agent;
use crate::config::Config;

/// Long enough to load a large model.
pub(super) const START_LIMIT: Duration = Duration::from_secs(600);

const START_POLL: Duration = Duration::from_millis(100);

/// How long callers get to hear that their tasks failed, once the agent has died.
const LAST_REPLIES: Duration = Duration::from_secs(5);

/// Runs `command`, and then the sidecar that `start` gives, until one of the two ends.
pub(super) async fn run(
    command: &[OsString],
    config: Config,
    start: impl Future<Output = Result<Sidecar, Error>>,
) -> Result<ExitCode, Error> {
    logs::hide(config.secrets.clone());
    logs::start();
    let mut signals = Signals::new()?;
    let mut agent = Wrapped::start(command, &config)
        .map_err(|error| format!("cannot start the agent: {error}"))?;
    let starting = async {
        if let Some(agent) = &config.site.agent {
            wait_for(agent).await?;
        }
        drop(config);
        start.await
    };
    let result = tokio::select! {
        () = signals.next() => Ok(ExitCode::SUCCESS),
        code = agent.died() => Ok(code),
        started = starting => match started {
            Ok(sidecar) => serve(sidecar, &mut agent).await,
            Err(error) => Err(error),
        },
    };
    // The keeper finishes the job alone if somebody will not wait for it.
    let mut signals = Signals::new()?;
    tokio::select! {
        () = agent.stop() => {}
        _ = signals.interrupt.recv() => {}
    }
    result
}

async fn wait_for(agent: &Agent) -> Result<(), Error> {
    let (started, mut next_report) = (Instant::now(), Duration::ZERO);
    while let Err(reason) = agent.probe().await {
        if started.elapsed() > START_LIMIT {
            let limit = humantime::format_duration(START_LIMIT);
            let address = agent.address();
            return Err(format!(
                "the agent was not ready at {address} after {limit} ({reason}); check that agent.url is where it listens"
            )
            .into());
        }
        if started.elapsed() >= next_report {
            tracing::info!(agent = agent.address(), reason, "waiting for the agent");
            next_report += Duration::from_secs(15);
        }
        sleep(START_POLL).await;
    }
    Ok(())
}

async fn serve(sidecar: Sidecar, agent: &mut Wrapped) -> Result<ExitCode, Error> {
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let mut serving = pin!(sidecar.serve_until(async { drop(stopped.await) }));
    tokio::select! {
        result = &mut serving => result,
        code = agent.died() => {
            drop(stop);
            let _ = timeout(LAST_REPLIES, serving).await;
            Ok(code)
        }
    }
}

/// The agent, seen through its keeper.
struct Wrapped {
    keeper: Child,
    /// The keeper ends the agent when this closes, as it does however the sidecar ends.
    lifeline: Option<ChildStdin>,
}

impl Wrapped {
    fn start(command: &[OsString], config: &Config) -> io::Result<Self> {
        let mut keeper = Keep::command(command)?;
        environment::withhold_secrets(&mut keeper, config);
        let (keeper, lifeline) = Child::spawn(keeper.stdin(Stdio::piped()))?;
        Ok(Self { keeper, lifeline })
    }

    async fn died(&mut self) -> ExitCode {
        let status = self.ended().await;
        tracing::error!(status, "the agent has ended, so the sidecar stops");
        status.into()
    }

    async fn stop(&mut self) {
        if self.lifeline.is_some() {
            tracing::info!("stopping the agent");
            self.lifeline = None;
            self.ended().await;
        }
    }

    async fn ended(&mut self) -> u8 {
        let status = self.keeper.wait().await;
        self.lifeline = None;
        if status.signaled() {
            // Somebody killed the keeper, and what it kept has come to us.
            family::end(None).await;
        }
        family::code(status)
    }
}
