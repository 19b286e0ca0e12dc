//! What a caller may do, once its name is known.

use std::sync::Arc;
use std::time::Instant;

use super::quota::Account;
use super::{Ledger, Method, Names, Pattern, Quota, Refusal};
use crate::task::{Caller, Code, Failure, Owner};

/// Names are kept in memory and written to logs.
const MAX_NAME: usize = 2048;

#[derive(Default)]
pub struct Policy {
    /// The skills that only some callers may use.
    pub skills: Vec<(String, Names)>,
    /// For each caller that `exceptions` does not name.
    pub quota: Quota,
    pub exceptions: Vec<(Pattern, Quota)>,
    pub ledger: Ledger,
}

/// A caller and its limits, worked out once for all its requests.
pub struct Pass {
    caller: Arc<Caller>,
    quota: Quota,
    account: Option<Arc<Account>>,
}

impl Policy {
    /// Everybody, when no credentials are asked for.
    pub fn anonymous(&self) -> Arc<Pass> {
        Arc::new(self.apply(Caller::anonymous().name.clone(), Owner::ANONYMOUS))
    }

    /// For a caller that the settings name.
    pub(super) fn listed(&self, method: Method, name: &str) -> Pass {
        let name = [method.prefix(), name].concat();
        let owner = Owner::ANONYMOUS.within([&*name]);
        self.apply(name, owner)
    }

    /// For a caller that an authority names. Under another `issuer` it is another owner.
    pub(super) fn vouched_for(
        &self,
        method: Method,
        issuer: &str,
        name: &str,
        allowed: Option<&Names>,
    ) -> Result<Arc<Pass>, Refusal> {
        if name.is_empty() || name.len() > MAX_NAME || name.contains(char::is_control) {
            return Err("the caller's name is empty, too long, or has a control character".into());
        }
        let name = [method.prefix(), name].concat();
        if allowed.is_some_and(|allowed| !allowed.contains(&name)) {
            return Err(Refusal::forbidden(format!("{name} is not on its method's `allow` list")));
        }
        let owner = Owner::ANONYMOUS.within([&name, issuer]);
        if !self.ledger.has_room_for(owner) {
            return Err(Refusal::unavailable("too many callers with limits are active at once"));
        }
        Ok(Arc::new(self.apply(name, owner)))
    }

    fn apply(&self, name: String, owner: Owner) -> Pass {
        let quota = (self.exceptions.iter())
            .filter(|(pattern, _)| pattern.matches(&name))
            .max_by_key(|(pattern, _)| pattern.precision())
            .map_or(self.quota, |(_, quota)| *quota);
        let account = (quota != Quota::default()).then(|| self.ledger.account(owner));
        let barred = self.skills.iter().filter(|(_, callers)| !callers.contains(&name));
        let caller = Caller {
            barred: barred.map(|(skill, _)| skill.clone()).collect(),
            slots: quota.tasks.and(account.as_ref()).map(|account| account.slots.clone()),
            name,
            owner,
        };
        Pass { caller: Arc::new(caller), quota, account }
    }
}

impl Pass {
    pub(super) fn enter(&self) -> Result<Arc<Caller>, Refusal> {
        if let Some(account) = &self.account {
            account.spend(self.quota, Instant::now()).map_err(|wait| {
                let told = Failure::new(Code::RateLimitExceeded, "this caller is over its rate");
                Refusal::new(
                    format!("{} is over its rate (limits.rate)", self.caller.name),
                    told.retry_after(wait.as_secs_f64().ceil() as u64),
                )
            })?;
        }
        Ok(self.caller.clone())
    }
}
