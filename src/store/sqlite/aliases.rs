//! The alias keys that may be in the file, so that a new task need not look there.

use std::collections::HashSet;

use parking_lot::Mutex;
use rusqlite::{Connection, Result};

/// It may hold too much, never too little, so a transaction that fails needs no undoing here.
#[derive(Default)]
pub(super) struct Aliases(Mutex<Option<Known>>);

#[derive(Default)]
struct Known {
    /// Keys are digests, so a few of their bits tell nearly all of them apart.
    keys: HashSet<u32, foldhash::fast::RandomState>,
    removed: usize,
}

impl Aliases {
    pub(super) fn may_contain(&self, key: u128) -> bool {
        self.0.lock().as_ref().is_none_or(|known| known.keys.contains(&(key as u32)))
    }

    pub(super) fn insert(&self, key: u128) {
        if let Some(known) = &mut *self.0.lock() {
            known.keys.insert(key as u32);
        }
    }

    pub(super) fn note_removal(&self) {
        if let Some(known) = &mut *self.0.lock() {
            known.removed += 1;
        }
    }

    /// Reads the keys if they are unknown or many have gone, unless there are over `limit`.
    pub(super) fn refresh(&self, db: &Connection, limit: usize) -> Result<()> {
        if self.0.lock().as_ref().is_some_and(|known| known.removed <= known.keys.len() / 2) {
            return Ok(());
        }
        let mut known = Known::default();
        let mut select = db.prepare_cached("SELECT alias FROM tasks WHERE alias IS NOT NULL")?;
        for (position, key) in select.query_map([], |row| row.get(0))?.enumerate() {
            if position == limit {
                return Ok(());
            }
            known.keys.insert(u128::from_be_bytes(key?) as u32);
        }
        *self.0.lock() = Some(known);
        Ok(())
    }
}
