use std::sync::{Arc, LazyLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Code, Failure};

/// Somebody whose credentials were accepted, and what they may do.
#[derive(Debug)]
pub struct Caller {
    /// The `caller` of templates and logs.
    pub name: String,
    pub owner: Owner,
    /// Skills that this caller may not use.
    pub barred: Vec<String>,
    /// One permit for each task that this caller may run at once.
    pub slots: Option<Arc<Semaphore>>,
}

impl Caller {
    /// The same name under another `method` is another owner.
    pub fn new(method: &str, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            owner: Owner::ANONYMOUS.within([method, name]),
            barred: Vec::new(),
            slots: None,
        }
    }

    /// Everybody, when no authentication is set.
    pub fn anonymous() -> Arc<Self> {
        static ANONYMOUS: LazyLock<Arc<Caller>> = LazyLock::new(|| {
            Arc::new(Caller { owner: Owner::ANONYMOUS, ..Caller::new("none", "anonymous") })
        });
        ANONYMOUS.clone()
    }

    /// Nothing for a caller without a limit.
    pub fn take_slot(&self) -> Result<Option<OwnedSemaphorePermit>, Failure> {
        self.slots.clone().map(Semaphore::try_acquire_owned).transpose().map_err(|_| {
            Failure::new(Code::RateLimitExceeded, "this caller is running as many tasks as it may")
                .retry_after(1)
        })
    }

    pub fn may_use(&self, skill: &str) -> bool {
        !self.barred.iter().any(|barred| barred == skill)
    }
}

/// Whom a task or a conversation belongs to: a digest, so that no name is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner(pub u128);

impl Owner {
    pub const ANONYMOUS: Self = Self(0);

    /// A narrower owner, such as one user of a platform. No other owner or names lead to it.
    pub fn within<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut message = Vec::with_capacity(128);
        message.extend_from_slice(&self.0.to_le_bytes());
        for name in names {
            message.extend_from_slice(name.as_bytes());
            // UTF-8 has no such byte, so one name cannot run into the next.
            message.push(0xff);
        }
        let digest = blake3::hash(&message);
        Self(u128::from_le_bytes(std::array::from_fn(|at| digest.as_bytes()[at])))
    }

    /// The id under which the agent knows this owner's context.
    pub fn conversation(self, context_id: &str) -> String {
        super::uuid_from(self.within(["conversation", context_id]).0.to_le_bytes())
    }

    /// The key of a task id that this owner made up.
    pub fn alias(self, name: &str) -> u128 {
        self.within(["alias", name]).0
    }
}
