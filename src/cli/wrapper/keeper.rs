//! A small process between the sidecar and the agent. A sidecar that is killed can end nobody,
//! so the keeper watches a pipe from it, and ends the agent's whole family when that closes.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

use rustix::process;

use super::family::{self, Child};
use crate::cli::Error;
use crate::cli::run::Signals;

/// Used by `run -- COMMAND`
#[derive(clap::Args)]
pub(in crate::cli) struct Keep {
    /// Become the command. Code between `fork` and `exec` would need `unsafe`.
    #[arg(long)]
    exec: bool,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Keep {
    pub(super) fn command(agent: &[OsString]) -> io::Result<Command> {
        Self::again(&["keep", "--"], agent)
    }

    pub(in crate::cli) async fn execute(self) -> Result<ExitCode, Error> {
        // Out of reach of Ctrl-C, which would otherwise stop the agent before the drain.
        process::setsid()?;
        if self.exec {
            return Ok(self.become_agent());
        }
        // Whoever signals every a2a-sidecar means the sidecar, which then tells us when.
        let _ignored = Signals::new()?;
        let mut command = Self::again(&["keep", "--exec", "--"], &self.command)?;
        let (mut agent, _) = Child::spawn(command.stdin(Stdio::null()))?;
        let (mut lifeline, mut nowhere) = (tokio::io::stdin(), tokio::io::sink());
        let code = tokio::select! {
            status = agent.wait() => family::code(status),
            _ = tokio::io::copy(&mut lifeline, &mut nowhere) => 0,
        };
        family::end(Some(agent.pid)).await;
        Ok(code.into())
    }

    /// Returns only if it fails, with the status that a shell would give.
    fn become_agent(self) -> ExitCode {
        // For when the keeper is killed together with the sidecar.
        #[cfg(target_os = "linux")]
        let _ = process::set_parent_process_death_signal(Some(process::Signal::KILL));
        let program = &self.command[0];
        let error = Command::new(program).args(&self.command[1..]).exec();
        eprintln!("cannot start `{}`: {error}", program.display());
        if error.kind() == ErrorKind::NotFound { 127 } else { 126 }.into()
    }

    fn again(arguments: &[&str], agent: &[OsString]) -> io::Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(arguments).args(agent);
        Ok(command)
    }
}
