use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use serde::de::{Deserializer, Visitor};

use super::{ToJson, Writer};

/// Keys and ids are below this length, where setting up serde_json costs more than the decoding.
const SHORT: usize = 64;

/// Text, held as the JSON string that spells it and decoded only when somebody looks inside.
/// Cloning copies nothing.
#[derive(Clone)]
pub struct Text {
    quoted: Bytes,
}

impl Text {
    pub fn as_str(&self) -> Cow<'_, str> {
        decode(&self.quoted)
    }

    pub fn is_empty(&self) -> bool {
        self.escaped().is_empty()
    }

    /// The bytes between the quotes. Those of two texts can be put end to end.
    pub fn escaped(&self) -> &[u8] {
        self.quoted.get(1..self.quoted.len().saturating_sub(1)).unwrap_or_default()
    }

    /// The texts end to end, with `separator` between them.
    pub fn join<'a>(texts: impl IntoIterator<Item = &'a Self>, separator: &str) -> Self {
        let mut texts = texts.into_iter().peekable();
        let Some(first) = texts.next() else {
            return Self::default();
        };
        if texts.peek().is_none() {
            return first.clone();
        }
        let separator = Self::from(separator);
        let mut quoted = [b"\"", first.escaped()].concat();
        for text in texts {
            quoted.extend_from_slice(separator.escaped());
            quoted.extend_from_slice(text.escaped());
        }
        quoted.push(b'"');
        Self::from_quoted(quoted.into())
    }

    /// What follows `earlier`, if this text starts with it.
    pub fn after(&self, earlier: &Self) -> Option<Self> {
        match self.escaped().strip_prefix(earlier.escaped()) {
            Some(rest) => Some(Self::from_escaped(rest)),
            // One character can be escaped in several ways.
            None => self.as_str().strip_prefix(&*earlier.as_str()).map(Self::from),
        }
    }

    /// A copy that does not keep the rest of its document in memory.
    pub fn detached(&self) -> Self {
        Self::from_quoted(Bytes::copy_from_slice(&self.quoted))
    }

    /// The inverse of [`Self::escaped`], for whole texts put end to end.
    pub(crate) fn from_escaped(escaped: &[u8]) -> Self {
        Self::from_quoted([b"\"", escaped, b"\""].concat().into())
    }

    pub(super) fn from_quoted(quoted: Bytes) -> Self {
        Self { quoted }
    }
}

impl Default for Text {
    fn default() -> Self {
        Self::from_quoted("\"\"".into())
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        let mut out = Writer::with_capacity(text.len() + 2);
        text.write(&mut out);
        Self::from_quoted(out.into_bytes())
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl ToJson for Text {
    fn write(&self, out: &mut Writer) {
        out.shared(&self.quoted, 0..self.quoted.len());
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.as_str())
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// Half a surrogate pair, which JavaScript writes when it cuts a string, becomes U+FFFD.
pub(super) fn decode(quoted: &[u8]) -> Cow<'_, str> {
    struct Lossy;

    impl<'de> Visitor<'de> for Lossy {
        type Value = Cow<'de, str>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
            Ok(simdutf8::basic::from_utf8(bytes)
                .map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed))
        }

        fn visit_bytes<E: serde::de::Error>(self, bytes: &[u8]) -> Result<Self::Value, E> {
            Self.visit_borrowed_bytes(bytes).map(|text| text.into_owned().into())
        }
    }

    let inside = quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default();
    if inside.len() < SHORT
        && !inside.contains(&b'\\')
        && let Ok(plain) = std::str::from_utf8(inside)
    {
        return plain.into();
    }
    // The string was checked when its document was indexed, or written by us.
    serde_json::Deserializer::from_slice(quoted).deserialize_bytes(Lossy).unwrap_or_default()
}
