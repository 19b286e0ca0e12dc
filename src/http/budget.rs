use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

/// A holder of more than this must leave an eighth of the budget free, so that a flood of large
/// bodies cannot shut out ordinary tasks.
const SMALL: usize = 64 * 1024;

/// The bytes that all requests and replies together may hold.
#[derive(Clone, Debug)]
pub struct Budget {
    limit: usize,
    used: Arc<AtomicUsize>,
}

/// A share of the budget, given back when it is dropped.
#[derive(Debug)]
pub struct Charge {
    budget: Budget,
    size: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("too many bytes are in flight (limits.memory)")]
pub struct Exhausted;

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: Arc::default() }
    }

    /// The same count under another limit, for a reload.
    pub fn with_limit(&self, limit: usize) -> Self {
        Self { limit, used: self.used.clone() }
    }

    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    pub fn charge(&self) -> Charge {
        Charge { budget: self.clone(), size: 0 }
    }
}

impl Charge {
    pub fn grow_to(&mut self, size: usize) -> Result<(), Exhausted> {
        let Some(more) = size.checked_sub(self.size).filter(|&more| more > 0) else {
            return Ok(());
        };
        let Budget { limit, used } = &self.budget;
        let limit = if size > SMALL { limit - limit / 8 } else { *limit };
        used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |used| {
            used.checked_add(more).filter(|&total| total <= limit)
        })
        .map_err(|_| Exhausted)?;
        self.size = size;
        Ok(())
    }

    /// Keeps the charge for as long as any slice of `bytes` lives.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        struct Charged {
            bytes: Bytes,
            _charge: Charge,
        }

        impl AsRef<[u8]> for Charged {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }

        Bytes::from_owner(Charged { bytes, _charge: self })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.size, Ordering::Relaxed);
    }
}
