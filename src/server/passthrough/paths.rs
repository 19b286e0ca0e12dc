//! Which paths are passed through.
//!
//! Servers differ in how they decode and tidy a path. So nothing is tidied here: a path must start
//! with a prefix letter for letter, and hold nothing that any reading could take as a step up.

use percent_encoding::percent_decode_str;

/// Each proxy or framework on the way may decode once.
const MAX_DECODINGS: usize = 4;

/// With the characters that Unicode normalization or Windows turns into them.
const DOTS: [char; 5] = ['.', '\u{2024}', '\u{fe52}', '\u{ff0e}', '\u{3002}'];
const TWO_DOTS: [char; 2] = ['\u{2025}', '\u{fe30}'];
const SLASHES: [char; 7] = ['/', '\\', '\u{2044}', '\u{2215}', '\u{fe68}', '\u{ff0f}', '\u{ff3c}'];

/// Whole segments from the root, with no slash at the end.
#[derive(Clone, Debug)]
pub struct Prefix(String);

impl Prefix {
    /// Takes `/v1`, `/v1/`, `/v1/*` and `/v1/**` alike.
    pub fn new(written: &str) -> Option<Self> {
        let bare =
            ["/**", "/*"].iter().find_map(|end| written.strip_suffix(end)).unwrap_or(written);
        let is_literal = bare.chars().all(|c| c.is_ascii_graphic() && !"*?#{}".contains(c));
        (written.starts_with('/') && is_literal && is_plain(bare))
            .then(|| Self(bare.trim_end_matches('/').to_owned()))
    }

    pub(super) fn covers(&self, path: &str) -> bool {
        let rest = path.strip_prefix(&self.0).filter(|_| path.starts_with('/'));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

pub(super) fn is_plain(path: &str) -> bool {
    let mut path = path.to_owned();
    for _ in 0..MAX_DECODINGS {
        // Bytes that are not UTF-8 may be an overlong dot.
        let Ok(decoded) = percent_decode_str(&path).decode_utf8() else { return false };
        if decoded == path {
            return !path.contains(char::is_control)
                && !has_wide_escape(&path)
                && !path.split(SLASHES).any(steps_up);
        }
        path = decoded.into_owned();
    }
    false
}

/// Only the start counts, since servers drop endings such as `;x`, spaces and further dots.
fn steps_up(segment: &str) -> bool {
    let mut letters = segment.chars().filter(|letter| !letter.is_whitespace());
    letters.next().is_some_and(|first| {
        TWO_DOTS.contains(&first)
            || (DOTS.contains(&first) && letters.next().is_some_and(|next| DOTS.contains(&next)))
    })
}

/// `%u002e`, which some servers decode.
fn has_wide_escape(path: &str) -> bool {
    path.as_bytes().windows(6).any(|escape| {
        matches!(escape, [b'%', b'u' | b'U', digits @ ..] if digits.iter().all(u8::is_ascii_hexdigit))
    })
}
