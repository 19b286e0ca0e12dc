//! Child processes, and the orphans that they leave.

use std::collections::HashSet;
use std::io;
use std::process::{ChildStdin, Command};
use std::time::Duration;

use rustix::process::{
    self, Pid, Signal, WaitOptions, WaitStatus, kill_process, kill_process_group,
};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{Instant, sleep};

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(10);

/// The only child that this process starts, since waiting for it reaps every other.
pub(super) struct Child {
    pub(super) pid: Pid,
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
pub(super) fn code(status: WaitStatus) -> u8 {
    status.terminating_signal().map_or(status.exit_status().unwrap_or(1), |signal| 128 + signal)
        as u8
}

/// Ends a process group and every child of this process: politely at first, then by force.
pub(super) async fn end(group: Option<Pid>) {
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
