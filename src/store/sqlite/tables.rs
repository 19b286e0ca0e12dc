//! Reads and writes of the tables in `schema.sql`.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, Params, Result, Row, ffi, params};

use super::Aliases;
use super::segments::{Extent, Segments};
use crate::store::totals::Totals;
use crate::store::{Body, Cursor, Listing, Query, Record, Versioned};
use crate::task::{Owner, State, Timestamp};

/// The lowest place of each kind of task. Finished ones are last, where SQLite appends fastest.
const WORKING: i64 = -2 * PLACES;
pub(super) const PAUSED: i64 = -PLACES;
pub(super) const FINISHED: i64 = 0;
pub(super) const PLACES: i64 = 1 << 61;

/// Above this size, a finished task costs less in a segment.
const SEGMENT_FROM: usize = 4096;

/// SQLite copies a value twice before it writes it, so a larger body goes in pieces.
const PIECE_SIZE: usize = 96 * 1024;

/// What the other columns and the indexes add to a row, roughly.
pub(super) const OVERHEAD: usize = 256;

/// More aliases than this are read after the start, so as not to delay it.
const ALIASES_AT_START: usize = 10_000;

/// A state is stored as its position here.
const STATES: [State; 7] = [
    State::Completed,
    State::Failed,
    State::Rejected,
    State::Canceled,
    State::Working,
    State::InputRequired,
    State::AuthRequired,
];

pub(super) struct Tables {
    pub(super) db: Connection,
    pub(super) path: PathBuf,
    pub(super) segments: Segments,
    pub(super) aliases: Arc<Aliases>,
    /// A count of the bytes written, which only grows.
    pub(super) written: u64,
    /// The bytes by which conversations exceed their share, and `written` when that was measured.
    pub(super) surplus: (usize, Option<u64>),
    totals: Totals,
    /// How far each range of places is used.
    serial: i64,
    /// How far earlier processes had got.
    inherited: i64,
}

/// A row of `tasks` without its body.
pub(super) struct Stored {
    pub(super) place: i64,
    pub(super) record: Record,
    pub(super) size: usize,
}

impl Tables {
    pub(super) fn new(
        db: Connection,
        path: PathBuf,
        segments: Segments,
        aliases: Arc<Aliases>,
    ) -> Result<Self> {
        let mut serial = 0;
        for first in [WORKING, PAUSED, FINISHED] {
            let last: Option<i64> = db
                .prepare_cached("SELECT max(place) FROM tasks WHERE place BETWEEN ? AND ?")?
                .query_row([first, first + PLACES - 1], |row| row.get(0))?;
            serial = serial.max(last.unwrap_or(first) - first);
        }
        aliases.refresh(&db, ALIASES_AT_START)?;
        Ok(Self {
            db,
            path,
            segments,
            aliases,
            written: 0,
            surplus: (0, None),
            totals: Totals::default(),
            serial,
            inherited: serial,
        })
    }

    pub(super) fn transaction<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.execute("BEGIN", [])?;
        let result = work(self).and_then(|result| self.execute("COMMIT", []).map(|_| result));
        if result.is_err() {
            self.totals = Totals::default();
            // After some errors SQLite has rolled back by itself, and then this fails.
            let _ = self.execute("ROLLBACK", []);
        }
        result
    }

    pub(super) fn get(&self, id: &str) -> Result<Option<Bytes>> {
        let place = self.row("SELECT place FROM tasks WHERE id = ?", [id], |row| row.get(0))?;
        let lost = || failure(ffi::SQLITE_CORRUPT, format!("the result of task {id} is lost"));
        place.map(|place| self.body(place)?.ok_or_else(lost)).transpose()
    }

    pub(super) fn revision(&self, id: &str) -> Result<u64> {
        Ok(self.stored(id)?.map_or(0, |stored| stored.record.revision))
    }

    pub(super) fn put(&mut self, record: &Record, body: &Body) -> Result<bool> {
        // A segment frees nothing until all of it is old, so it takes one copy of a task at most.
        let mut is_for_segment = record.settled && body.size() > SEGMENT_FROM;
        // For a new task, the insert itself finds out whether the id is taken.
        if record.revision > 1 || record.spent {
            let stored = self.stored(&record.id)?;
            if stored.as_ref().map_or(0, |stored| stored.record.revision) + 1 != record.revision {
                return Ok(false);
            }
            self.delete(stored.as_slice())?;
            is_for_segment &= stored.is_none_or(|stored| stored.place < FINISHED);
        }
        Ok(record.spent || self.insert(record, body, is_for_segment)?)
    }

    /// Deletes rows that are neighbours in the table, given in order.
    pub(super) fn delete(&mut self, rows: &[Stored]) -> Result<()> {
        let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return Ok(()) };
        self.execute("DELETE FROM tasks WHERE place BETWEEN ? AND ?", [first.place, last.place])?;
        if rows.iter().any(|row| row.size > PIECE_SIZE) {
            let places = [first.place, last.place];
            self.execute("DELETE FROM pieces WHERE place BETWEEN ? AND ?", places)?;
        }
        for Stored { record, .. } in rows {
            self.totals.remove(record);
            if record.alias.is_some() {
                self.aliases.note_removal();
            }
        }
        Ok(())
    }

    /// The first rows in a range of places, for as long as `wanted` holds.
    pub(super) fn first_rows(
        &self,
        places: RangeInclusive<i64>,
        mut wanted: impl FnMut(&Stored) -> bool,
    ) -> Result<Vec<Stored>> {
        self.db
            .prepare_cached(
                "SELECT place, id, owner, context, state, updated, listed, alias, revision, size
                 FROM tasks WHERE place BETWEEN ? AND ? ORDER BY place",
            )?
            .query_map(places.into_inner(), Stored::read)?
            .take_while(|row| row.as_ref().map_or(true, &mut wanted))
            .collect()
    }

    pub(super) fn list(&mut self, query: &Query) -> Result<Listing> {
        // The first term of each is what lets SQLite use the index that is made for it.
        let scope = match query.context_id {
            Some(_) => "context = ?2",
            None if query.owner == Owner::ANONYMOUS => "?2 IS NULL",
            None => "owner != x'00000000000000000000000000000000' AND ?2 IS NULL",
        };
        let matching = format!(
            "FROM tasks WHERE {scope} AND listed AND owner = ?1
             AND (?3 IS NULL OR state = ?3) AND updated >= ?4"
        );
        let (owner, context) = (query.owner.0.to_be_bytes(), &query.context_id);
        let (state, since) = (query.state.map(number), query.since.map_or(i64::MIN, |at| at.0));
        let total = self.totals.of(query, || {
            (self.db.prepare_cached(&format!("SELECT count(*) {matching}"))?)
                .query_row(params![owner, context, state, since], |row| size(row, 0))
        })?;

        let (before, id) =
            query.after.as_ref().map_or((i64::MAX, ""), |after| (after.updated.0, &after.id));
        let mut select = self.db.prepare_cached(&format!(
            "SELECT updated, id, place {matching} AND updated <= ?5 AND (updated < ?5 OR id < ?6)
             ORDER BY updated DESC, id DESC"
        ))?;
        let rest = select.query_map(params![owner, context, state, since, before, id], |row| {
            Ok((Cursor { updated: Timestamp(row.get(0)?), id: row.get(1)? }, row.get(2)?))
        })?;
        let mut listing = Listing::collect(query, total, rest, |place| {
            self.body(place).map(Option::unwrap_or_default)
        })?;
        listing.bodies.retain(|body| !body.is_empty());
        Ok(listing)
    }

    pub(super) fn aliased(&self, key: u128) -> Result<Vec<Bytes>> {
        self.db
            .prepare_cached("SELECT place FROM tasks WHERE alias = ? ORDER BY updated DESC")?
            .query_map([key.to_be_bytes()], |row| self.body(row.get(0)?))?
            .take(Record::ALIASED)
            .filter_map(Result::transpose)
            .collect()
    }

    pub(super) fn orphans(&self) -> Result<Vec<String>> {
        let rows = self.first_rows(WORKING..=WORKING + self.inherited, |_| true)?;
        Ok(rows.into_iter().map(|row| row.record.id).collect())
    }

    pub(super) fn value(&self, key: &str) -> Result<Option<Versioned>> {
        self.row(
            "SELECT revision, body FROM entries WHERE key = ? AND (NOT expires OR time > ?)",
            params![key, Timestamp::now().0],
            |row| {
                let body: Vec<u8> = row.get(1)?;
                Ok(Versioned { revision: row.get::<_, i64>(0)? as u64, body: body.into() })
            },
        )
    }

    pub(super) fn put_value(
        &mut self,
        key: &str,
        revision: u64,
        body: &[u8],
        lifetime: Option<Duration>,
    ) -> Result<bool> {
        let (now, revision) = (Timestamp::now(), revision as i64);
        let stored = self.row(
            "SELECT revision FROM entries WHERE key = ? AND (NOT expires OR time > ?)",
            params![key, now.0],
            |row| row.get(0),
        )?;
        if stored.unwrap_or(0) != revision {
            return Ok(false);
        }
        let time = now.plus(lifetime.unwrap_or_default());
        self.execute(
            "REPLACE INTO entries VALUES (?, ?, ?, ?, ?)",
            params![key, lifetime.is_some(), time.0, revision + 1, body],
        )?;
        self.written += (body.len() + OVERHEAD) as u64;
        Ok(true)
    }

    pub(super) fn execute(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        self.db.prepare_cached(sql)?.execute(parameters)
    }

    fn row<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnOnce(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.db.prepare_cached(sql)?.query_row(parameters, read).optional()
    }

    fn stored(&self, id: &str) -> Result<Option<Stored>> {
        self.row(
            "SELECT place, id, owner, context, state, updated, listed, alias, revision, size
             FROM tasks WHERE id = ?",
            [id],
            Stored::read,
        )
    }

    fn insert(&mut self, record: &Record, body: &Body, is_for_segment: bool) -> Result<bool> {
        self.serial += 1;
        let place = self.serial
            + match record.state {
                State::Working => WORKING,
                state if state.is_paused() => PAUSED,
                _ => FINISHED,
            };
        let size = body.size();
        let extent = match is_for_segment {
            true => self.segments.append(&self.db, place, body)?,
            false => None,
        };
        let whole = (extent.is_none() && size <= PIECE_SIZE).then(|| body.joined());
        let row = params![
            place,
            record.id,
            record.owner.0.to_be_bytes(),
            record.context_id,
            number(record.state),
            record.updated.0,
            record.listed,
            record.alias.map(u128::to_be_bytes),
            record.revision as i64,
            size as i64,
            extent.as_ref().map(|extent| extent.segment),
            extent.as_ref().map(|extent| extent.start),
            extent.as_ref().map(|extent| extent.digest),
            whole.as_deref(),
        ];
        if self.execute("INSERT OR IGNORE INTO tasks VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?)", row)?
            == 0
        {
            return Ok(false);
        }
        if extent.is_none() && whole.is_none() {
            let mut insert = self.db.prepare_cached("INSERT INTO pieces VALUES (?, ?)")?;
            for piece in body.0.iter().flat_map(|piece| piece.chunks(PIECE_SIZE)) {
                insert.execute(params![place, piece])?;
            }
        }
        if let Some(key) = record.alias {
            self.aliases.insert(key);
        }
        self.totals.add(record);
        self.written += (size + OVERHEAD) as u64;
        Ok(true)
    }

    /// Nothing if it was lost from its segment.
    fn body(&self, place: i64) -> Result<Option<Bytes>> {
        let (size, whole, extent): (_, Option<Vec<u8>>, _) = (self.db)
            .prepare_cached("SELECT size, body, segment, start, digest FROM tasks WHERE place = ?")?
            .query_row([place], |row| {
                let extent = match row.get(2)? {
                    Some(segment) => {
                        Some(Extent { segment, start: row.get(3)?, digest: row.get(4)? })
                    }
                    None => None,
                };
                Ok((size(row, 0)?, row.get(1)?, extent))
            })?;
        if let Some(extent) = extent {
            return self.segments.read(&extent, size);
        }
        if let Some(whole) = whole {
            return Ok(Some(whole.into()));
        }
        let mut body = Vec::with_capacity(size);
        let mut select =
            self.db.prepare_cached("SELECT bytes FROM pieces WHERE place = ? ORDER BY rowid")?;
        let mut pieces = select.query([place])?;
        while let Some(piece) = pieces.next()? {
            body.extend_from_slice(piece.get_ref(0)?.as_blob()?);
        }
        Ok(Some(body.into()))
    }
}

impl Stored {
    fn read(row: &Row<'_>) -> Result<Self> {
        let state = STATES.get(size(row, 4)?).ok_or(rusqlite::Error::InvalidQuery)?;
        let record = Record {
            id: row.get(1)?,
            owner: Owner(u128::from_be_bytes(row.get(2)?)),
            context_id: row.get(3)?,
            state: *state,
            updated: Timestamp(row.get(5)?),
            listed: row.get(6)?,
            alias: row.get::<_, Option<_>>(7)?.map(u128::from_be_bytes),
            spent: false,
            settled: false,
            revision: row.get::<_, i64>(8)? as u64,
        };
        Ok(Self { place: row.get(0)?, record, size: size(row, 9)? })
    }
}

pub(super) fn failure(code: i32, text: String) -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(ffi::Error::new(code), Some(text))
}

pub(super) fn size(row: &Row<'_>, column: usize) -> Result<usize> {
    let size = row.get(column)?;
    usize::try_from(size).map_err(|_| rusqlite::Error::IntegralValueOutOfRange(column, size))
}

fn number(state: State) -> Option<i64> {
    (0..).zip(STATES).find_map(|(number, known)| (known == state).then_some(number))
}
