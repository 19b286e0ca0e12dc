use std::collections::VecDeque;

/// Each of these holds for the start, and again for the end.
const MAX_ITEMS: usize = 250;
const MAX_BYTES: usize = 256 << 10;

/// The start and the end of a sequence. The middle of a long stream explains least.
pub(super) struct Reel<T> {
    start: Half<T>,
    end: Half<T>,
    skipped: usize,
}

struct Half<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
}

impl<T> Reel<T> {
    pub(super) fn push(&mut self, item: T, bytes: usize) {
        let has_room = self.start.items.len() < MAX_ITEMS && self.start.bytes < MAX_BYTES;
        let half = if has_room { &mut self.start } else { &mut self.end };
        half.items.push_back((item, bytes));
        half.bytes += bytes;
        let end = &mut self.end;
        while end.items.len() > MAX_ITEMS || (end.bytes > MAX_BYTES && end.items.len() > 1) {
            end.bytes -= end.items.pop_front().map_or(0, |(_, bytes)| bytes);
            self.skipped += 1;
        }
    }

    /// In order, with the number of those that were left out in their place.
    pub(super) fn items(&self) -> impl Iterator<Item = Result<&T, usize>> {
        let [start, end] =
            [&self.start, &self.end].map(|half| half.items.iter().map(|(item, _)| Ok(item)));
        start.chain((self.skipped > 0).then_some(Err(self.skipped))).chain(end)
    }

    pub(super) fn bytes(&self) -> usize {
        self.start.bytes + self.end.bytes
    }
}

impl<T> Default for Reel<T> {
    fn default() -> Self {
        let half = || Half { items: VecDeque::new(), bytes: 0 };
        Self { start: half(), end: half(), skipped: 0 }
    }
}
