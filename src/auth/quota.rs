//! How much one caller may ask of this process.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::task::Owner;

const MAX_ACCOUNTS: usize = 100_000;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    pub rate: Option<Rate>,
    /// How many tasks may run at once.
    pub tasks: Option<usize>,
}

/// So many requests in a period. They may all come at once, and are earned back evenly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub requests: u32,
    pub period: Duration,
}

/// What each caller has used. It outlives a reload, so that a reload refunds nothing.
#[derive(Clone, Debug, Default)]
pub struct Ledger(Arc<Mutex<Accounts>>);

#[derive(Debug, Default)]
struct Accounts {
    by_owner: HashMap<Owner, Arc<Account>>,
    swept: Option<Instant>,
}

#[derive(Debug)]
pub(super) struct Account {
    pub(super) slots: Arc<Semaphore>,
    used: Mutex<Used>,
}

#[derive(Debug)]
struct Used {
    /// The permits of `slots`, free or taken.
    permits: usize,
    rate: Option<Rate>,
    /// When all requests so far will have been earned back.
    settled: Instant,
}

impl Ledger {
    /// Asked for callers that an authority names, of whom there may be any number.
    pub(super) fn has_room_for(&self, owner: Owner) -> bool {
        let (now, mut accounts) = (Instant::now(), self.0.lock());
        if accounts.swept.is_none_or(|swept| now > swept + SWEEP_INTERVAL) {
            accounts.by_owner.retain(|_, account| account.is_in_use(now));
            accounts.swept = Some(now);
        }
        accounts.by_owner.len() < MAX_ACCOUNTS || accounts.by_owner.contains_key(&owner)
    }

    pub(super) fn account(&self, owner: Owner) -> Arc<Account> {
        self.0.lock().by_owner.entry(owner).or_default().clone()
    }
}

impl Account {
    /// Counts one request, or says how long it must wait.
    pub(super) fn spend(&self, quota: Quota, now: Instant) -> Result<(), Duration> {
        let mut used = self.used.lock();
        if let Some(tasks) = quota.tasks.map(|tasks| tasks.min(Semaphore::MAX_PERMITS)) {
            // A lowered limit takes back the permits of running tasks as they come free.
            used.permits -= self.slots.forget_permits(used.permits.saturating_sub(tasks));
            self.slots.add_permits(tasks.saturating_sub(used.permits));
            used.permits = used.permits.max(tasks);
        }
        if used.rate != quota.rate {
            (used.rate, used.settled) = (quota.rate, now);
        }
        let Some(Rate { requests, period }) = quota.rate else { return Ok(()) };
        let settled = used.settled.max(now) + period / requests;
        if settled > now + period {
            return Err(settled - (now + period));
        }
        used.settled = settled;
        Ok(())
    }

    /// An account that is not is the same as a new one.
    fn is_in_use(self: &Arc<Self>, now: Instant) -> bool {
        Arc::strong_count(self) > 1
            || Arc::strong_count(&self.slots) > 1
            || self.used.lock().settled > now
    }
}

impl Default for Account {
    fn default() -> Self {
        let used = Used { permits: 0, rate: None, settled: Instant::now() };
        Self { slots: Arc::new(Semaphore::new(0)), used: used.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOURLY: Quota =
        Quota { rate: Some(Rate { requests: 3, period: Duration::from_secs(3600) }), tasks: None };

    #[test]
    fn a_burst_is_earned_back_evenly() {
        let (account, start) = (Account::default(), Instant::now());
        let at = |minutes: u64| account.spend(HOURLY, start + Duration::from_secs(minutes * 60));
        assert_eq!([at(0), at(0), at(0)], [Ok(()); 3]);
        assert_eq!(at(5), Err(Duration::from_secs(15 * 60)));
        assert_eq!([at(20), at(20)], [Ok(()), Err(Duration::from_secs(20 * 60))]);
        assert_eq!(
            [at(999), at(999), at(999), at(999)].map(|spent| spent.is_ok()),
            [true, true, true, false]
        );
    }

    #[test]
    fn a_lowered_limit_counts_the_tasks_that_are_running() {
        let account = Account::default();
        let start = |tasks| {
            account.spend(Quota { rate: None, tasks: Some(tasks) }, Instant::now()).unwrap();
            account.slots.clone().try_acquire_owned().ok()
        };
        let (first, second) = (start(3).unwrap(), start(3).unwrap());
        drop(first);
        assert!(start(1).is_none());
        drop(second);
        assert!(start(1).is_some());
    }

    #[test]
    fn a_full_ledger_forgets_only_callers_that_owe_nothing() {
        let ledger = Ledger::default();
        let held: Vec<_> = (0..MAX_ACCOUNTS).map(|n| ledger.account(Owner(n as u128))).collect();
        held[7].spend(HOURLY, Instant::now()).unwrap();
        assert!(!ledger.has_room_for(Owner(u128::MAX)) && ledger.has_room_for(Owner(1)));
        drop(held);
        ledger.0.lock().swept = None;
        assert!(ledger.has_room_for(Owner(u128::MAX)));
        assert_eq!(ledger.0.lock().by_owner.keys().collect::<Vec<_>>(), [&Owner(7)]);
    }
}
