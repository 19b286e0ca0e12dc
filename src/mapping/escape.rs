//! Keeps a value from meaning anything to the syntax around it.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

use super::code::{is_one_operand, last_filter};
use super::value::Value;
use crate::task::Text;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What can never stand in a URL, whoever wrote it.
pub(super) const NOT_IN_URL: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'`')
    .add(b'{')
    .add(b'}')
    .add(b'\\')
    .add(b'^')
    .add(b'|');

/// Where a printed value lands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// A string that is escaped as a whole later, or needs none.
    Text,
    /// One segment of a path. Many servers decode `%2F` before they choose a route, so it can
    /// hold no slash.
    Path,
    PathEncodingSlashes,
    PathKeepingSlashes,
    Form,
    Header,
    Xml,
    /// Outside the quotes of a JSON text.
    Json,
    JsonString,
}

impl Place {
    /// The place that follows this literal text.
    pub(super) fn after(self, literal: &str) -> Self {
        let has_open_quote =
            || literal.replace("\\\\", "").replace("\\\"", "").matches('"').count() % 2 == 1;
        match self {
            Self::Json if has_open_quote() => Self::JsonString,
            Self::JsonString if has_open_quote() => Self::Json,
            Self::Path if literal.contains('?') => Self::Form,
            _ => self,
        }
    }

    /// As the last filter of the expression `code` changes it.
    pub(super) fn asked_by(self, code: &str) -> Self {
        match (last_filter(code), self) {
            ("safe", _) | ("tojson", Self::Json) if is_one_operand(code) => Self::Text,
            ("encode_slashes", Self::Path) => Self::PathEncodingSlashes,
            ("keep_slashes", Self::Path) => Self::PathKeepingSlashes,
            _ => self,
        }
    }

    /// The error says what the value holds that the place cannot.
    pub(super) fn print(self, value: &Value, out: &mut String) -> Result<(), &'static str> {
        if self == Self::Json {
            return Self::Text.escape(&value.to_json_string(), out);
        }
        self.escape(&value.to_text().unwrap_or_default().as_str(), out)
    }

    pub(super) fn escape(self, text: &str, out: &mut String) -> Result<(), &'static str> {
        match self {
            Self::Text => out.push_str(text),
            // These would change which path it is, however they were spelled.
            Self::Path | Self::PathEncodingSlashes if matches!(text, "" | "." | "..") => {
                return Err("is empty, `.` or `..`, which cannot be a segment of a path");
            }
            Self::Path if text.contains('/') => {
                return Err(
                    "holds a slash, which could add a segment to the path; a mapping can allow that with `| encode_slashes` or `| keep_slashes`",
                );
            }
            Self::Path | Self::PathEncodingSlashes | Self::Form => {
                out.extend(utf8_percent_encode(text, RESERVED))
            }
            Self::PathKeepingSlashes => {
                out.extend(utf8_percent_encode(text, &const { RESERVED.remove(b'/') }))
            }
            Self::Header if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                out.push_str(text)
            }
            Self::Header => out.extend(utf8_percent_encode(text, &const { CONTROLS.add(b'%') })),
            Self::Json | Self::JsonString => {
                out.push_str(&String::from_utf8_lossy(Text::from(text).escaped()))
            }
            Self::Xml => {
                for character in text.chars() {
                    match character {
                        '<' => out.push_str("&lt;"),
                        '>' => out.push_str("&gt;"),
                        '&' => out.push_str("&amp;"),
                        '"' => out.push_str("&quot;"),
                        '\'' => out.push_str("&apos;"),
                        // A parser would change these, in an attribute if not everywhere.
                        '\t' => out.push_str("&#9;"),
                        '\n' => out.push_str("&#10;"),
                        '\r' => out.push_str("&#13;"),
                        '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => {
                            return Err("holds a control character, which XML cannot carry");
                        }
                        other => out.push(other),
                    }
                }
            }
        }
        Ok(())
    }
}
