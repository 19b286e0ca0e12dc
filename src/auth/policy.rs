//! Callers' names, and what each may do.

use std::sync::Arc;
use std::time::Instant;

use super::quota::Account;
use super::{Ledger, Quota, Refusal};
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

/// A name starts with its method, as in `jwt:alice`. Only a token's caller has a bare name, and
/// that may not start as another method's does, so no two methods ever yield the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Token,
    Jwt,
    Mtls,
    Sekuire,
}

impl Method {
    /// The empty prefix comes last.
    pub const ALL: [Self; 4] = [Self::Jwt, Self::Mtls, Self::Sekuire, Self::Token];

    /// The method that a full name belongs to, and the name within it.
    pub fn of(name: &str) -> (Self, &str) {
        Self::ALL
            .into_iter()
            .find_map(|method| Some((method, name.strip_prefix(method.prefix())?)))
            .unwrap_or((Self::Token, name))
    }

    pub fn prefix(self) -> &'static str {
        match self {
            Self::Token => "",
            Self::Jwt => "jwt:",
            Self::Mtls => "mtls:",
            Self::Sekuire => "sekuire:",
        }
    }
}

/// A full name, in which one `*` may stand for any text. `*` alone is everybody.
#[derive(Clone, Debug)]
pub struct Pattern {
    start: String,
    end: Option<String>,
}

impl Pattern {
    /// The error says what to write instead.
    pub fn new(text: &str) -> Result<Self, &'static str> {
        match text.split_once('*') {
            None => Ok(Self { start: text.to_owned(), end: None }),
            Some((_, end)) if end.contains('*') => Err("write at most one `*` in a name"),
            Some((start, end)) => Ok(Self { start: start.to_owned(), end: Some(end.to_owned()) }),
        }
    }

    /// Nothing for `*` alone.
    pub fn method(&self) -> Option<Method> {
        let is_everybody = self.start.is_empty() && self.end.as_deref() == Some("");
        (!is_everybody).then(|| Method::of(&self.start).0)
    }

    pub fn matches(&self, name: &str) -> bool {
        let fits =
            |rest: &str| self.end.as_ref().map_or(rest.is_empty(), |end| rest.ends_with(end));
        name.strip_prefix(&self.start).is_some_and(fits)
            && self.method().is_none_or(|method| method == Method::of(name).0)
    }

    /// Of the patterns that match a name, the greatest is the most specific.
    fn precision(&self) -> (bool, usize) {
        (self.end.is_none(), self.start.len() + self.end.as_ref().map_or(0, String::len))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Names(pub Vec<Pattern>);

impl Names {
    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn a_pattern_stays_within_its_method() {
        for (pattern, name, matches) in [
            ("*", "jwt:alice", true),
            ("alice", "alice", true),
            ("alice", "alice2", false),
            ("alice", "jwt:alice", false),
            ("*alice", "jwt:alice", false),
            ("j*", "jwt:alice", false),
            ("j*", "jobs", true),
            ("jwt:*", "jwt:mtls:alice", true),
            ("mtls:*", "jwt:mtls:alice", false),
            ("mtls:*.shop.test", "mtls:cart.shop.test", true),
            ("mtls:*.shop.test", "mtls:cart.shop.test.evil", false),
            ("jwt:ab*ba", "jwt:aba", false),
        ] {
            assert_eq!(Pattern::new(pattern).unwrap().matches(name), matches, "{pattern} {name}");
        }
    }
}
