use foldhash::HashMap;
use parking_lot::RwLock;

const CAPACITY: usize = 4096;

/// The results of signature work, by a digest of what was worked on.
pub(super) struct Cache<T>(RwLock<HashMap<blake3::Hash, T>>);

impl<T: Clone> Cache<T> {
    pub(super) fn get(&self, digest: &blake3::Hash) -> Option<T> {
        self.0.read().get(digest).cloned()
    }

    /// A full cache starts over, which costs each entry that is still in use one more check.
    pub(super) fn insert(&self, digest: blake3::Hash, result: T) {
        let mut entries = self.0.write();
        if entries.len() >= CAPACITY {
            entries.clear();
        }
        entries.insert(digest, result);
    }
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}
