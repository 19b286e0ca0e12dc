use std::time::Duration;

use crate::task::{Task, Turn};

/// Watches tasks, for metrics, traces, webhooks or the inspector. No method may block.
pub trait Observer: Send + Sync + 'static {
    /// Before the skill runs. The turn's headers and extensions may be changed.
    fn turn_started(&self, _turn: &mut Turn, _protocol: &'static str) {}

    fn turn_ended(&self, _report: &Report<'_>) {}

    /// This process has stored a new state of the task.
    fn state_changed(&self, _task: &Task) {}
}

pub struct Report<'a> {
    pub turn: &'a Turn,
    pub task: &'a Task,
    pub protocol: &'static str,
    /// Both times count from the request's arrival.
    pub elapsed: Duration,
    pub first_chunk: Option<Duration>,
}

impl Report<'_> {
    /// One line for each turn. It holds no text from the caller or the agent.
    pub(super) fn log(&self) {
        let input = &self.turn.input;
        tracing::info!(
            target: "a2a_sidecar::task",
            task_id = input.task_id,
            skill = &*input.skill,
            outcome = self.task.status.state.name(),
            code = self.task.status.code.map(|code| code.name()),
            time_ms = self.elapsed.as_micros() as f64 / 1000.0,
            protocol = self.protocol,
            caller = input.caller.name,
            "task"
        );
    }
}
