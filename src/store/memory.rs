//! A store that ends with the process.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::{Backend, Cursor, Listing, Query, Record, Retention, StoreError, Versioned};
use crate::task::{Owner, State, Timestamp};

/// What the indexes and the allocator add to each entry, roughly.
const OVERHEAD: usize = 512;

pub struct Memory(Mutex<Tables>);

type Key = Arc<str>;
type ByAge = BTreeSet<(Timestamp, Key)>;

struct Tables {
    retention: Retention,
    size: usize,
    tasks: HashMap<Key, Record, foldhash::fast::RandomState>,
    values: HashMap<Key, Value>,
    listed: HashMap<Owner, ByAge>,
    aliases: HashMap<u128, ByAge, foldhash::fast::RandomState>,
    finished: ByAge,
    paused: ByAge,
    lasting_values: ByAge,
    expiring_values: ByAge,
}

struct Value {
    content: Versioned,
    /// When it expires or, if it has no lifetime, when it was written.
    time: Timestamp,
}

impl Memory {
    pub fn new(retention: Retention) -> Self {
        Self(Mutex::new(Tables {
            retention,
            size: 0,
            tasks: HashMap::default(),
            values: HashMap::default(),
            listed: HashMap::default(),
            aliases: HashMap::default(),
            finished: ByAge::new(),
            paused: ByAge::new(),
            lasting_values: ByAge::new(),
            expiring_values: ByAge::new(),
        }))
    }

    /// The tables, without what retention no longer allows.
    fn tables(&self) -> parking_lot::MutexGuard<'_, Tables> {
        let mut tables = self.0.lock();
        tables.trim();
        tables
    }
}

#[async_trait]
impl Backend for Memory {
    async fn get(&self, id: &str) -> Result<Option<Bytes>, StoreError> {
        Ok(self.tables().tasks.get(id).map(|record| record.body.clone()))
    }

    async fn put(&self, record: Record) -> Result<bool, StoreError> {
        let mut tables = self.tables();
        if tables.tasks.get(&*record.id).map_or(0, |stored| stored.revision) + 1 != record.revision
        {
            return Ok(false);
        }
        tables.remove_task(&record.id);
        if !record.spent {
            tables.insert_task(record);
        }
        Ok(true)
    }

    async fn list(&self, query: &Query) -> Result<Listing, StoreError> {
        let tables = self.tables();
        let Some(owned) = tables.listed.get(&query.owner) else {
            return Ok(Listing { found: Vec::new(), total: 0, more: false });
        };
        let is_filtered = query.state.is_some() || query.context_id.is_some();
        let matches = |(_, id): &&(Timestamp, Key)| {
            !is_filtered
                || tables.tasks.get(id).is_some_and(|record| {
                    query.state.is_none_or(|state| state == record.state)
                        && query
                            .context_id
                            .as_ref()
                            .is_none_or(|context| *context == record.context_id)
                })
        };
        let is_recent =
            |(updated, _): &&(Timestamp, Key)| query.since.is_none_or(|since| *updated >= since);
        let total = match is_filtered || query.since.is_some() {
            true => owned.iter().rev().take_while(is_recent).filter(matches).count(),
            false => owned.len(),
        };
        let rest = match &query.after {
            Some(after) => owned.range(..(after.updated, Key::from(&*after.id))),
            None => owned.range(..),
        };
        let mut rest = rest.rev().take_while(is_recent).filter(matches);
        let found = rest
            .by_ref()
            .take(query.limit)
            .map(|(updated, id)| Cursor { updated: *updated, id: id.to_string() })
            .collect();
        Ok(Listing { found, total, more: rest.next().is_some() })
    }

    fn may_have_alias(&self, key: u128) -> bool {
        self.0.lock().aliases.contains_key(&key)
    }

    async fn aliased(&self, key: u128) -> Result<Vec<Bytes>, StoreError> {
        let tables = self.tables();
        let ids = tables.aliases.get(&key).into_iter().flatten().rev().take(Record::ALIASED);
        Ok(ids.filter_map(|(_, id)| Some(tables.tasks.get(id)?.body.clone())).collect())
    }

    async fn revisions(&self, ids: &[String]) -> Result<Vec<u64>, StoreError> {
        let tables = self.tables();
        Ok(ids
            .iter()
            .map(|id| tables.tasks.get(&**id).map_or(0, |record| record.revision))
            .collect())
    }

    async fn orphans(&self) -> Result<Vec<String>, StoreError> {
        Ok(Vec::new())
    }

    async fn value(&self, key: &str) -> Result<Option<Versioned>, StoreError> {
        Ok(self.tables().values.get(key).map(|value| value.content.clone()))
    }

    async fn put_value(
        &self,
        key: &str,
        revision: u64,
        body: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<bool, StoreError> {
        let mut tables = self.tables();
        if tables.values.get(key).map_or(0, |value| value.content.revision) != revision {
            return Ok(false);
        }
        tables.remove_value(key);
        let (key, time) = (Key::from(key), Timestamp::now().plus(lifetime.unwrap_or_default()));
        let queue = if lifetime.is_some() {
            &mut tables.expiring_values
        } else {
            &mut tables.lasting_values
        };
        queue.insert((time, key.clone()));
        tables.size += body.len() + OVERHEAD;
        tables
            .values
            .insert(key, Value { content: Versioned { revision: revision + 1, body }, time });
        Ok(true)
    }
}

impl Tables {
    fn insert_task(&mut self, record: Record) {
        let entry = (record.updated, Key::from(&*record.id));
        if record.listed {
            self.listed.entry(record.owner).or_default().insert(entry.clone());
        }
        if let Some(alias) = record.alias {
            self.aliases.entry(alias).or_default().insert(entry.clone());
        }
        if let Some(queue) = self.queue(record.state) {
            queue.insert(entry.clone());
        }
        self.size += record.body.len() + OVERHEAD;
        self.tasks.insert(entry.1, record);
    }

    fn remove_task(&mut self, id: &str) {
        let Some((id, record)) = self.tasks.remove_entry(id) else { return };
        let entry = (record.updated, id);
        let empties = |set: &mut ByAge| set.remove(&entry) && set.is_empty();
        if self.listed.get_mut(&record.owner).is_some_and(empties) {
            self.listed.remove(&record.owner);
        }
        if let Some(alias) = record.alias
            && self.aliases.get_mut(&alias).is_some_and(empties)
        {
            self.aliases.remove(&alias);
        }
        if let Some(queue) = self.queue(record.state) {
            queue.remove(&entry);
        }
        self.size -= record.body.len() + OVERHEAD;
    }

    fn remove_value(&mut self, key: &str) {
        let Some((key, value)) = self.values.remove_entry(key) else { return };
        let entry = (value.time, key);
        self.lasting_values.remove(&entry);
        self.expiring_values.remove(&entry);
        self.size -= value.content.body.len() + OVERHEAD;
    }

    fn queue(&mut self, state: State) -> Option<&mut ByAge> {
        match state {
            State::Working => None,
            state if state.is_paused() => Some(&mut self.paused),
            _ => Some(&mut self.finished),
        }
    }

    fn trim(&mut self) {
        let now = Timestamp::now();
        while let Some((_, key)) =
            self.expiring_values.first().filter(|(expiry, _)| *expiry <= now).cloned()
        {
            self.remove_value(&key);
        }
        let oldest = now.minus(self.retention.age);
        let due = |tables: &Self, queue: &ByAge| {
            let (updated, key) = queue.first()?;
            (*updated < oldest || tables.size > tables.retention.size).then(|| key.clone())
        };
        while let Some(id) = due(self, &self.finished) {
            self.remove_task(&id);
        }
        while let Some(key) = due(self, &self.lasting_values) {
            self.remove_value(&key);
        }
        while let Some(id) = due(self, &self.paused) {
            self.remove_task(&id);
        }
    }
}
