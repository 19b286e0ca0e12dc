use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use http::HeaderMap;
use http::header::CONTENT_TYPE;

/// A `Content-Type`, which may be missing.
#[derive(Clone, Copy, Debug)]
pub struct MediaType<'a>(pub &'a str);

impl<'a> MediaType<'a> {
    pub fn of(headers: &'a HeaderMap) -> Self {
        Self(headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default())
    }

    /// The type without its parameters.
    pub fn essence(self) -> &'a str {
        self.split().0.trim_ascii()
    }

    pub fn is(self, essence: &str) -> bool {
        self.essence().eq_ignore_ascii_case(essence)
    }

    /// Whether the subtype is `syntax`, or ends in `+syntax`.
    pub fn has_syntax(self, syntax: &str) -> bool {
        self.essence()
            .rsplit(['/', '+'])
            .next()
            .is_some_and(|last| last.eq_ignore_ascii_case(syntax))
    }

    /// Brings text in the declared charset, or the one that its BOM names, to UTF-8 without a BOM.
    /// What claims to be UTF-8 is left for its reader to check.
    pub fn decode(self, bytes: Bytes) -> Bytes {
        to_utf8(bytes, self.charset())
    }

    /// XML may name its charset in its declaration instead.
    pub fn decode_xml(self, bytes: Bytes) -> Bytes {
        let declaration =
            bytes.strip_prefix(b"<?xml").and_then(|rest| rest.split(|&byte| byte == b'>').next());
        let mut words = declaration
            .unwrap_or_default()
            .split(|byte| b"\"'= ".contains(byte))
            .filter(|word| !word.is_empty());
        let declared = words
            .find(|word| word == b"encoding")
            .and_then(|_| Encoding::for_label_no_replacement(words.next()?));
        // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
        to_utf8(bytes.clone(), self.charset().or(declared.map(Encoding::output_encoding)))
    }

    fn split(self) -> (&'a str, Option<&'a str>) {
        match self.0.bytes().position(|byte| byte == b';') {
            Some(at) => (&self.0[..at], Some(&self.0[at + 1..])),
            None => (self.0, None),
        }
    }

    fn charset(self) -> Option<&'static Encoding> {
        let mut parameters =
            self.split().1?.split(';').filter_map(|parameter| parameter.split_once('='));
        let (_, label) =
            parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
        Encoding::for_label_no_replacement(label.trim().trim_matches('"').as_bytes())
    }
}

fn to_utf8(bytes: Bytes, declared: Option<&'static Encoding>) -> Bytes {
    let (encoding, bom) = Encoding::for_bom(&bytes).unwrap_or((declared.unwrap_or(UTF_8), 0));
    if encoding == UTF_8 {
        return if bom == 0 { bytes } else { bytes.slice(bom..) };
    }
    match encoding.decode_without_bom_handling(&bytes[bom..]).0 {
        Cow::Borrowed(_) => bytes.slice(bom..),
        Cow::Owned(text) => text.into(),
    }
}
