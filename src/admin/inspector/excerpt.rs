//! The part of a body or a stream that is kept, and the hiding of what is secret in it.

use std::borrow::Cow;
use std::collections::VecDeque;

use serde_json::{Value, json};

use crate::mapping::Secrets;
use crate::task::Json;

pub(super) const HIDDEN: &str = "[hidden]";

const MAX_SHOWN: usize = 64 << 10;

/// Kept beyond what is shown, so that a secret which the cut would split is still recognised.
const MARGIN: usize = 16 << 10;

/// Each of these holds for the start of a reel, and again for its end.
const MAX_REEL_ITEMS: usize = 250;
const MAX_REEL_BYTES: usize = 256 << 10;

/// Members of JSON whose text is hidden. `token` is not among them, since that is also what
/// streams call a piece of the answer.
const SECRET_MEMBERS: [&str; 9] = [
    "credentials",
    "password",
    "secret",
    "clientsecret",
    "apikey",
    "accesstoken",
    "refreshtoken",
    "sessiontoken",
    "authorization",
];

#[derive(Default)]
pub(super) struct Excerpt {
    start: Vec<u8>,
    size: usize,
}

pub(super) struct Censor<'a> {
    pub(super) secrets: &'a Secrets,
    /// Whether `token` is that of a webhook.
    pub(super) hides_token: bool,
}

impl Excerpt {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let mut excerpt = Self::default();
        excerpt.push(bytes);
        excerpt
    }

    /// Of something that is not shown at all.
    pub(super) fn sized(size: usize) -> Self {
        Self { start: Vec::new(), size }
    }

    /// A copy, so that no body stays counted against `limits.memory`.
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let room = MAX_SHOWN + MARGIN - self.start.len();
        self.start.extend_from_slice(&bytes[..bytes.len().min(room)]);
        self.size += bytes.len();
    }

    pub(super) fn start(&self) -> &[u8] {
        &self.start
    }

    /// The list is drawn often, so it looks only into bodies that take no time to read.
    pub(super) fn small_json(&self) -> Option<Json> {
        (self.size <= 4096).then(|| Json::parse(self.start.clone().into()).ok())?
    }

    pub(super) fn view(&self, censor: &Censor<'_>) -> Value {
        let text = String::from_utf8_lossy(&self.start);
        let mut shown = censor.secrets.scrub(&text).into_owned();
        let is_cut = self.size > self.start.len();
        if is_cut {
            shown.truncate(shown.floor_char_boundary(shown.len().saturating_sub(MARGIN)));
        }
        let is_exact = !is_cut && matches!(text, Cow::Borrowed(_));
        json!({ "text": censor.hide_members(&shown), "size": self.size, "cut": is_cut, "exact": is_exact })
    }

    /// The first few words, for a list.
    pub(super) fn glimpse(&self, censor: &Censor<'_>) -> String {
        let start = String::from_utf8_lossy(&self.start[..self.start.len().min(MARGIN)]);
        censor.hide_members(&censor.secrets.scrub(&start)).chars().take(120).collect()
    }
}

impl Censor<'_> {
    /// By the text alone, since a body may be cut short or not be JSON as a whole.
    fn hide_members(&self, text: &str) -> String {
        let (mut out, mut rest) = (String::with_capacity(text.len()), text);
        while let Some(colon) = rest.find(':') {
            let (before, after) = rest.split_at(colon + 1);
            out += before;
            rest = after;
            let key = before[..colon].trim_end().strip_suffix('"');
            if key.and_then(|key| key.rsplit_once('"')).is_some_and(|(_, key)| self.is_secret(key))
                && let Some(value) = after.trim_start().strip_prefix('"')
            {
                let mut is_escaped = false;
                let end = value.find(|character| {
                    let closes = character == '"' && !is_escaped;
                    is_escaped = character == '\\' && !is_escaped;
                    closes
                });
                out = out + &after[..after.len() - value.len()] + HIDDEN;
                rest = &value[end.unwrap_or(value.len())..];
            }
        }
        out + rest
    }

    fn is_secret(&self, key: &str) -> bool {
        let key = key.to_ascii_lowercase().replace(['_', '-'], "");
        SECRET_MEMBERS.contains(&&*key) || (self.hides_token && key == "token")
    }
}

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
        let has_room = self.start.items.len() < MAX_REEL_ITEMS && self.start.bytes < MAX_REEL_BYTES;
        let half = if has_room { &mut self.start } else { &mut self.end };
        half.items.push_back((item, bytes));
        half.bytes += bytes;
        let end = &mut self.end;
        while end.items.len() > MAX_REEL_ITEMS
            || (end.bytes > MAX_REEL_BYTES && end.items.len() > 1)
        {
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
