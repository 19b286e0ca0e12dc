//! Deletes what retention no longer allows, in steps short enough to fit between batches.

use rusqlite::Result;

use super::tables::{FINISHED, OVERHEAD, PAUSED, PLACES, Tables, size};
use crate::store::Retention;
use crate::task::Timestamp;

/// More rows than one batch can add, so that deleting keeps up with writing.
const STEP_ROWS: usize = 1024;

struct Step {
    oldest: Timestamp,
    /// The bytes still to be freed.
    excess: usize,
    rows_left: usize,
}

impl Tables {
    /// Takes one step, and says whether there is more to delete.
    pub(super) fn trim(&mut self, retention: Retention) -> Result<bool> {
        let now = Timestamp::now();
        let excess = self.bytes_in_use()?.saturating_sub(retention.size);
        let mut step = Step { oldest: now.minus(retention.age), excess, rows_left: STEP_ROWS };
        self.trim_entries(true, |time, size| time <= now && step.takes(Timestamp(0), size))?;
        if step.excess > 0 {
            self.trim_surplus(retention.size, &mut step)?;
        }
        self.trim_tasks(FINISHED, &mut step)?;
        self.trim_segments(retention.size, &mut step)?;
        self.trim_entries(false, |time, size| step.takes(time, size))?;
        self.trim_tasks(PAUSED, &mut step)?;
        Ok(step.rows_left == 0)
    }

    /// Conversations past half of `limit` go first, or they would leave no room for a result.
    fn trim_surplus(&mut self, limit: usize, step: &mut Step) -> Result<()> {
        let (mut surplus, mut measured) = self.surplus;
        // Measuring visits every conversation, so it is done only after many writes.
        if measured.is_none_or(|then| self.written - then > limit as u64 / 16) {
            let sql =
                "SELECT count(*), ifnull(sum(length(body)), 0) FROM entries WHERE expires = 0";
            let taken = (self.db.prepare_cached(sql)?)
                .query_row([], |row| Ok(size(row, 0)? * OVERHEAD + size(row, 1)?))?;
            (surplus, measured) = (taken.saturating_sub(limit / 2), Some(self.written));
        }
        self.trim_entries(false, |time, size| {
            let is_due = surplus > 0 && step.takes(time, size);
            if is_due {
                surplus = surplus.saturating_sub(size + OVERHEAD);
            }
            is_due
        })?;
        self.surplus = (surplus, measured);
        Ok(())
    }

    fn trim_segments(&mut self, limit: usize, step: &mut Step) -> Result<()> {
        let first: Option<i64> =
            (self.db.prepare_cached("SELECT min(place) FROM tasks WHERE place >= ?")?)
                .query_row([FINISHED], |row| row.get(0))?;
        self.segments.release(&self.db, first.unwrap_or(i64::MAX))?;
        // A segment frees more than its last tasks took.
        if step.excess > 0 {
            step.excess = step.excess.min(self.bytes_in_use()?.saturating_sub(limit));
        }
        Ok(())
    }

    fn bytes_in_use(&self) -> Result<usize> {
        let read = |sql| self.db.prepare_cached(sql)?.query_row([], |row| size(row, 0));
        let pages = read("PRAGMA page_count")?.saturating_sub(read("PRAGMA freelist_count")?);
        Ok(pages * read("PRAGMA page_size")? + read("SELECT ifnull(sum(size), 0) FROM segments")?)
    }

    fn trim_tasks(&mut self, first: i64, step: &mut Step) -> Result<()> {
        let places = first..=first + PLACES - 1;
        let due = self.first_rows(places, |row| step.takes(row.record.updated, row.size))?;
        self.delete(&due)
    }

    fn trim_entries(
        &self,
        expires: bool,
        mut is_due: impl FnMut(Timestamp, usize) -> bool,
    ) -> Result<()> {
        let due: Vec<(i64, _, _)> = (self.db)
            .prepare_cached(
                "SELECT rowid, time, length(body) FROM entries WHERE expires = ? ORDER BY time",
            )?
            .query_map([expires], |row| Ok((row.get(0)?, Timestamp(row.get(1)?), size(row, 2)?)))?
            .take_while(|row| row.as_ref().map_or(true, |&(_, time, size)| is_due(time, size)))
            .collect::<Result<_>>()?;
        for (row, ..) in due {
            self.execute("DELETE FROM entries WHERE rowid = ?", [row])?;
        }
        Ok(())
    }
}

impl Step {
    fn takes(&mut self, written: Timestamp, size: usize) -> bool {
        let is_due = self.rows_left > 0 && (self.excess > 0 || written < self.oldest);
        if is_due {
            self.rows_left -= 1;
            self.excess = self.excess.saturating_sub(size + OVERHEAD);
        }
        is_due
    }
}
