//! A small process between the sidecar and the agent. A sidecar that is killed can end nobody,
//! so the keeper watches a pipe from it, and ends the agent's whole family when that closes.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, ExitCode, Stdio};
use std::time::Duration;

use rustix::process::{
    self, Pid, Signal, WaitOptions, WaitStatus, kill_process, kill_process_group,
};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{Instant, sleep};

use crate::cli::Error;
use crate::cli::run::Signals;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(10);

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
            status = agent.wait() => exit_code(status),
            _ = tokio::io::copy(&mut lifeline, &mut nowhere) => 0,
        };
        end_family(Some(agent.pid)).await;
        Ok(code.into())
    }

    /// Returns only if it fails, with the status that a shell would give.
    fn become_agent(self) -> ExitCode {
        // For when the keeper is killed together with the sidecar.
        #[cfg(target_os = "linux")]
        let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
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

/// The only child that this process starts, since waiting for it reaps every other.
pub(super) struct Child {
    pid: Pid,
    changes: unix::Signal,
}

impl Child {
    pub(super) fn spawn(command: &mut Command) -> io::Result<(Self, Option<ChildStdin>)> {
        // A process that leaves its group and its parent behind then still comes to us.
        #[cfg(target_os = "linux")]
        let _ = process::set_child_subreaper(Some(process::getpid()));
        let changes = unix::signal(SignalKind::child())?;
        let child = command.spawn()?;
        Ok((Self { pid: Pid::from_child(&child), changes }, child.stdin))
    }

    pub(super) async fn wait(&mut self) -> WaitStatus {
        loop {
            while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
                if pid == self.pid {
                    return status;
                }
            }
            self.changes.recv().await;
        }
    }
}

/// As a shell reports it.
pub(super) fn exit_code(status: WaitStatus) -> u8 {
    status.terminating_signal().map_or(status.exit_status().unwrap_or(1), |signal| 128 + signal)
        as u8
}

/// Ends a process group and every child of this process: politely at first, then by force.
pub(super) async fn end_family(group: Option<Pid>) {
    let signal_group = |signal| group.map(|group| kill_process_group(group, signal));
    signal_group(Signal::TERM);
    let (started, mut asked) = (Instant::now(), HashSet::new());
    // A process that has changed its user may be beyond our signals.
    while started.elapsed() < 2 * GRACE {
        let has_children = loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some(_)) => {}
                result => break result.is_ok(),
            }
        };
        if !has_children && group.is_none_or(|id| process::test_kill_process_group(id).is_err()) {
            return;
        }
        let is_late = started.elapsed() > GRACE;
        if is_late {
            signal_group(Signal::KILL);
        }
        for child in children() {
            if is_late {
                let _ = kill_process(child, Signal::KILL);
            } else if process::getpgid(Some(child)).ok() != group && asked.insert(child) {
                let _ = kill_process(child, Signal::TERM);
            }
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// Only a child can be waited for, and its id cannot pass to another process until it has been.
fn children() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .filter(|&pid| matches!(process::waitpid(Some(pid), WaitOptions::NOHANG), Ok(None)))
}
