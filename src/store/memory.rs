//! A store that ends with the process.

use std::collections::{BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::totals::Totals;
use super::{Backend, Body, Cursor, Listing, Query, Record, Retention, StoreError, Versioned};
use crate::task::{Owner, State, Timestamp};

/// What the indexes and the allocator add to each entry, roughly.
const OVERHEAD: usize = 768;

pub struct Memory(Mutex<Tables>);

type Key = Arc<str>;
type ByAge = BTreeSet<(Timestamp, Key)>;

struct Tables {
    retention: Retention,
    size: usize,
    /// The part of `size` that `lasting_values` take.
    lasting_size: usize,
    tasks: HashMap<Key, (Record, Bytes), foldhash::fast::RandomState>,
    values: HashMap<Key, Value>,
    listed: HashMap<Owner, ByAge>,
    aliases: HashMap<u128, ByAge, foldhash::fast::RandomState>,
    totals: Totals,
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
            lasting_size: 0,
            tasks: HashMap::default(),
            values: HashMap::default(),
            listed: HashMap::default(),
            aliases: HashMap::default(),
            totals: Totals::default(),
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
        Ok(self.tables().body(id))
    }

    async fn put(&self, record: Record, body: Body) -> Result<bool, StoreError> {
        // A copy of the exact size, since spare capacity would not be counted.
        let body = (!record.spent).then(|| Bytes::from(body.0.concat()));
        let mut tables = self.tables();
        if tables.revision(&record.id) + 1 != record.revision {
            return Ok(false);
        }
        tables.remove_task(&record.id);
        if let Some(body) = body {
            tables.insert_task(record, body);
        }
        Ok(true)
    }

    async fn list(&self, query: &Query) -> Result<Listing, StoreError> {
        let Tables { tasks, listed, totals, .. } = &mut *self.tables();
        let matches = |after: Option<&Cursor>| {
            let end = after.map(|after| (after.updated, Key::from(&*after.id)));
            let range = (Bound::Unbounded, end.map_or(Bound::Unbounded, Bound::Excluded));
            let owned = listed.get(&query.owner).map(|owned| owned.range(range));
            (owned.into_iter().flatten().rev())
                .take_while(|(updated, _)| query.since.is_none_or(|since| *updated >= since))
                .filter_map(|(_, id)| tasks.get(id))
                .filter(|(record, _)| query.matches(record))
        };
        let total = totals.of(query, || Ok::<_, StoreError>(matches(None).count()))?;
        let rest = matches(query.after.as_ref()).map(|(record, body)| {
            Ok((Cursor { updated: record.updated, id: record.id.clone() }, body))
        });
        Listing::collect(query, total, rest, |body| Ok(body.clone()))
    }

    fn may_have_alias(&self, key: u128) -> bool {
        self.0.lock().aliases.contains_key(&key)
    }

    async fn aliased(&self, key: u128) -> Result<Vec<Bytes>, StoreError> {
        let tables = self.tables();
        let ids = tables.aliases.get(&key).into_iter().flatten().rev().take(Record::ALIASED);
        Ok(ids.filter_map(|(_, id)| tables.body(id)).collect())
    }

    async fn revisions(&self, ids: &[String]) -> Result<Vec<u64>, StoreError> {
        let tables = self.tables();
        Ok(ids.iter().map(|id| tables.revision(id)).collect())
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
            tables.lasting_size += body.len() + OVERHEAD;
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
    fn body(&self, id: &str) -> Option<Bytes> {
        self.tasks.get(id).map(|(_, body)| body.clone())
    }

    fn revision(&self, id: &str) -> u64 {
        self.tasks.get(id).map_or(0, |(record, _)| record.revision)
    }

    fn insert_task(&mut self, record: Record, body: Bytes) {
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
        self.size += body.len() + OVERHEAD;
        self.totals.add(&record);
        self.tasks.insert(entry.1, (record, body));
    }

    fn remove_task(&mut self, id: &str) {
        let Some((id, (record, body))) = self.tasks.remove_entry(id) else { return };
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
        self.size -= body.len() + OVERHEAD;
        self.totals.remove(&record);
    }

    fn remove_value(&mut self, key: &str) {
        let Some((key, value)) = self.values.remove_entry(key) else { return };
        let entry = (value.time, key);
        if self.lasting_values.remove(&entry) {
            self.lasting_size -= value.content.body.len() + OVERHEAD;
        }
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
        while self.lasting_size > self.retention.size / 2
            && let Some(key) = due(self, &self.lasting_values)
        {
            self.remove_value(&key);
        }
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
