use std::sync::Arc;
use std::time::Duration;

use crate::task::{Caller, Code, Failure, Skill};

/// The skills and limits that a turn starts with and keeps, whatever is reloaded meanwhile.
pub struct Service {
    skills: indexmap::IndexMap<Arc<str>, Arc<dyn Skill>, foldhash::fast::RandomState>,
    /// The deadline of one turn.
    pub timeout: Duration,
    /// How many turns may run at once.
    pub max_tasks: usize,
    /// The bytes of history that a conversation keeps.
    pub max_history: usize,
    pub(super) keeps_history: bool,
    pub(super) keeps_saved: bool,
}

impl Service {
    pub const TIMEOUT: Duration = Duration::from_secs(600);
    pub const MAX_TASKS: usize = 10_000;
    pub const MAX_HISTORY: usize = 256 * 1024;

    /// Adds a skill. The first is the default.
    pub fn add(&mut self, id: &str, skill: Arc<dyn Skill>) {
        let profile = skill.profile();
        self.keeps_history |= profile.uses_history;
        self.keeps_saved |= profile.uses_saved;
        self.skills.insert(id.into(), skill);
    }

    pub fn skills(&self) -> impl Iterator<Item = (&str, &Arc<dyn Skill>)> {
        self.skills.iter().map(|(id, skill)| (&**id, skill))
    }

    pub(super) fn choose(
        &self,
        wanted: Option<&str>,
        caller: &Caller,
    ) -> Result<(Arc<str>, Arc<dyn Skill>), Failure> {
        let found = match wanted {
            Some(wanted) => self.skills.get_key_value(wanted),
            None => self.skills.first(),
        };
        let Some((id, skill)) = found else {
            let known: Vec<_> =
                self.skills().map(|(id, _)| id).filter(|id| caller.may_use(id)).collect();
            let wanted: String = wanted.unwrap_or_default().chars().take(100).collect();
            return Err(Failure::new(
                Code::UnknownSkill,
                format!("there is no skill {wanted:?}; the skills are: {}", known.join(", ")),
            ));
        };
        if !caller.may_use(id) {
            tracing::warn!(
                caller = caller.name,
                skill = &**id,
                "refused: the caller is not on the skill's list"
            );
            return Err(Failure::new(Code::Forbidden, "this caller may not use that skill"));
        }
        Ok((id.clone(), skill.clone()))
    }
}

impl Default for Service {
    fn default() -> Self {
        Self {
            skills: indexmap::IndexMap::default(),
            timeout: Self::TIMEOUT,
            max_tasks: Self::MAX_TASKS,
            max_history: Self::MAX_HISTORY,
            keeps_history: false,
            keeps_saved: false,
        }
    }
}
