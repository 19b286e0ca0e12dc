//! `run -- COMMAND`: the agent as the sidecar's own child.

mod keeper;

use std::ffi::OsString;
use std::io;
use std::pin::pin;
use std::process::{ChildStdin, Command, ExitCode, Stdio};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use self::keeper::Child;
pub(super) use self::keeper::Keep;
use super::run::{Sidecar, Signals};
use super::{Error, logs};
use crate::agent::Agent;
use crate::config::{Config, ENV_PREFIX};

/// Long enough to load a large model.
pub(super) const START_LIMIT: Duration = Duration::from_secs(600);

const START_POLL: Duration = Duration::from_millis(100);

/// How long callers get to hear that their tasks failed, once the agent has died.
const LAST_REPLIES: Duration = Duration::from_secs(5);

/// Settings that the agent gets to see anyway, or that hold no secret. A variable that only the
/// others read, such as `auth`, `store` and `tls`, is the sidecar's own.
const OPEN_SETTINGS: [&str; 9] = [
    "agent",
    "skills",
    "name",
    "description",
    "version",
    "listen",
    "public_url",
    "manifest",
    "limits",
];

/// A path in a setting may start from one of these, and every program needs them.
const SYSTEM_VARIABLES: [&str; 7] =
    ["HOME", "HOSTNAME", "LOGNAME", "PATH", "PWD", "TMPDIR", "USER"];

/// Runs `command`, and then the sidecar that `start` gives, until one of the two ends.
pub(super) async fn run(
    command: &[OsString],
    config: Config,
    start: impl Future<Output = Result<Sidecar, Error>>,
) -> Result<ExitCode, Error> {
    logs::start(&config);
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
        withhold_secrets(&mut keeper, config);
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
            keeper::end_family(None).await;
        }
        keeper::exit_code(status)
    }
}

fn withhold_secrets(command: &mut Command, config: &Config) {
    let is_system = |name: &str| SYSTEM_VARIABLES.contains(&name) || name.starts_with("XDG_");
    let private: Vec<_> = (config.variables.iter())
        .filter(|(name, read_by)| {
            !is_system(name) && !OPEN_SETTINGS.iter().any(|&open| read_by.contains(open))
        })
        .map(|(name, _)| name.as_str())
        .collect();
    if !private.is_empty() {
        tracing::info!(variables = private.join(", "), "kept out of the agent's environment");
    }
    for (name, _) in std::env::vars_os() {
        let spelled = name.to_string_lossy();
        // Settings are read from the environment in any case of letters.
        if spelled.to_ascii_uppercase().starts_with(ENV_PREFIX) || private.contains(&&*spelled) {
            command.env_remove(&name);
        }
    }
    // The agent runs as the same user, and could otherwise read them from /proc.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
}
