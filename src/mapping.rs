//! Templates and reply rules, compiled once. Nothing here does I/O.

mod code;
mod compile;
mod escape;
mod expression;
mod jinja;
mod multipart;
mod names;
mod request;
mod rule;
mod scope;
mod secrets;
mod shortcut;
mod slips;
pub mod spec;
mod step;
mod template;
mod value;
mod xml;

use std::sync::Arc;

pub use self::compile::{Compiler, Mistake, Sources, suggestion};
pub use self::request::{Base, Outgoing};
pub use self::rule::Ending;
pub use self::scope::{Frame, Reply, Scope};
pub use self::secrets::Secrets;
pub use self::slips::{foreign_placeholder, unseen_space};
pub use self::step::{Step, Syntax};
use crate::task::{Accepts, Failure, Profile};

/// The name of the step that a skill's own `request` and `reply` make.
const START: &str = "start";

/// One skill, ready to run.
pub struct Mapping {
    /// `start` comes first. A rule names the next step by its position here.
    steps: Vec<Step>,
    cancel: Option<request::Request>,
    pub profile: Profile,
    pub one_at_a_time: bool,
    /// With the headers of `start`, which may hold the skill's key.
    pub health: Option<http::Request<()>>,
}

impl Mapping {
    /// The position of the step at which a turn begins.
    pub fn entry(&self, resume: Option<&str>) -> Result<usize, Failure> {
        let Some(name) = resume else { return Ok(0) };
        self.steps.iter().position(|step| *step.name == *name).ok_or_else(|| {
            Failure::internal(format!(
                "the task paused at the step {name}, which the configuration no longer has"
            ))
        })
    }

    pub fn step(&self, position: usize) -> &Step {
        // Positions come only from `entry` and from compiled rules.
        &self.steps[position]
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    pub fn accepts(&self, resume: Option<&str>) -> &Accepts {
        &self.step(self.entry(resume).unwrap_or_default()).accepts
    }

    /// Nothing if there is no such request, or a value that it needs is missing.
    pub fn cancel(&self, scope: &Arc<Scope>) -> Option<Outgoing> {
        let cancel = self.cancel.as_ref()?;
        cancel.has_saved_values(scope).then(|| cancel.render(scope).ok())?
    }
}
