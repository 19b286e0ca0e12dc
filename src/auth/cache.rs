use std::hash::BuildHasher;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use foldhash::HashMap;
use parking_lot::RwLock;

const CAPACITY: usize = 8 << 20;

/// What an entry costs beside its credential, roughly.
const OVERHEAD: usize = 512;

/// The results of checking signed credentials. It keeps each whole, since comparing one is several
/// times faster than taking a secure digest of it.
pub(super) struct Cache<T>(RwLock<Entries<T>>);

struct Entries<T> {
    by_hash: HashMap<u64, (Box<[u8]>, T)>,
    bytes: usize,
}

impl<T: Clone> Cache<T> {
    pub(super) fn get(&self, credential: &[u8]) -> Option<T> {
        let by_hash = &self.0.read().by_hash;
        let (known, result) = by_hash.get(&by_hash.hasher().hash_one(credential))?;
        verify_slices_are_equal(known, credential).is_ok().then(|| result.clone())
    }

    /// A full cache starts over, which costs each entry that is still in use one more check.
    pub(super) fn insert(&self, credential: &[u8], result: T) {
        let Entries { by_hash, bytes } = &mut *self.0.write();
        if *bytes >= CAPACITY {
            by_hash.clear();
            *bytes = 0;
        }
        *bytes += credential.len() + OVERHEAD;
        by_hash.insert(by_hash.hasher().hash_one(credential), (credential.into(), result));
    }
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(RwLock::new(Entries { by_hash: HashMap::default(), bytes: 0 }))
    }
}
