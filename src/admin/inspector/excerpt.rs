//! The start of a body, and the hiding of what is secret in it.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::mapping::Secrets;
use crate::task::Json;

pub(super) const HIDDEN: &str = "[hidden]";

const MAX_SHOWN: usize = 64 << 10;

/// Kept beyond what is shown, so that a secret which the cut would split is still recognised.
const MARGIN: usize = 16 << 10;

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
