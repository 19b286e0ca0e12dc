use std::borrow::Cow;

use super::escape::Place;
use crate::task::{Part, Pause};

/// Shorter values would hide ordinary words and numbers.
const LEAST_LENGTH: usize = 8;

/// Values that must not appear in a failure, a log or a page.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// The longest first, so that a secret which holds another is hidden whole.
    spellings: Vec<String>,
}

impl Secrets {
    /// Whether a header or a query parameter of this name carries a secret.
    pub fn is_credential(name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        has(&["auth", "key", "token", "secret", "cookie", "passw", "signature", "sekuire-session"])
            && !has(&["-authenticate", "ratelimit"])
    }

    pub fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        if secret.chars().count() < LEAST_LENGTH {
            return;
        }
        // An agent that repeats the request repeats it as it was escaped.
        for place in [Place::Text, Place::JsonString, Place::Form, Place::Xml] {
            let mut spelling = String::new();
            if place.escape(secret, &mut spelling).is_ok() && !self.spellings.contains(&spelling) {
                self.spellings.push(spelling);
            }
        }
        self.spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
        if let Some((_, credential)) = secret.split_once(' ').filter(|(scheme, _)| {
            ["bearer", "basic", "token"].contains(&&*scheme.to_ascii_lowercase())
        }) {
            self.add(credential);
        }
    }

    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.spellings.iter().fold(Cow::Borrowed(text), |text, secret| {
            if text.contains(secret) { text.replace(secret, "[hidden]").into() } else { text }
        })
    }

    /// A question reaches the platform as a failure, and `sign_in` often passes on a 401.
    pub fn scrub_pause(&self, mut pause: Pause) -> Pause {
        if let Cow::Owned(clean) = self.scrub(&Part::prose_of(&pause.question).as_str()) {
            pause.question = vec![Part::text(clean)];
        }
        pause
    }
}
