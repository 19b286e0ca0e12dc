//! The sizes of recently asked lists, kept current so that each page need not count again.

use std::collections::VecDeque;

use super::{Query, Record};

/// Every write is compared with each remembered list.
const MAX_LISTS: usize = 16;

/// A shorter list is cheap to count, and must not push out a long one.
const MIN_TOTAL: usize = 200;

#[derive(Default)]
pub(super) struct Totals(VecDeque<(Query, usize)>);

impl Totals {
    pub(super) fn of<E>(
        &mut self,
        query: &Query,
        count: impl FnOnce() -> Result<usize, E>,
    ) -> Result<usize, E> {
        let same = self.0.iter().position(|(known, _)| {
            (known.owner, &known.context_id, known.state, known.since)
                == (query.owner, &query.context_id, query.state, query.since)
        });
        let total = match same.and_then(|position| self.0.remove(position)) {
            Some((_, total)) => total,
            None => count()?,
        };
        // With a state, even a short list is counted by a walk through all of the owner's tasks.
        if total >= MIN_TOTAL || query.state.is_some() {
            self.0.push_front((query.clone(), total));
            self.0.truncate(MAX_LISTS);
        }
        Ok(total)
    }

    pub(super) fn add(&mut self, record: &Record) {
        self.containing(record).for_each(|total| *total += 1);
    }

    pub(super) fn remove(&mut self, record: &Record) {
        self.containing(record).for_each(|total| *total -= 1);
    }

    fn containing(&mut self, record: &Record) -> impl Iterator<Item = &mut usize> {
        self.0.iter_mut().filter(|(query, _)| query.matches(record)).map(|(_, total)| total)
    }
}
