//! Keeps a value from meaning anything to the syntax around it.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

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
    Path,
    Form,
    Header,
    Xml,
    /// Between the quotes of a JSON string.
    Json,
}

impl Place {
    /// The error says what the text holds that the place cannot.
    pub(super) fn escape(self, text: &str, out: &mut String) -> Result<(), &'static str> {
        match self {
            Self::Text => out.push_str(text),
            // These would change which path it is, however they were spelled.
            Self::Path if matches!(text, "" | "." | "..") => {
                return Err("is empty, `.` or `..`, which cannot be a segment of a path");
            }
            Self::Path | Self::Form => out.extend(utf8_percent_encode(text, RESERVED)),
            Self::Header if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                out.push_str(text)
            }
            Self::Header => out.extend(utf8_percent_encode(text, &const { CONTROLS.add(b'%') })),
            Self::Json => out.push_str(&String::from_utf8_lossy(Text::from(text).escaped())),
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

    /// For a value from the config, which may stand for several segments of a path, or none.
    pub(super) fn escape_setting(self, text: &str, out: &mut String) -> Result<(), &'static str> {
        if self != Self::Path {
            return self.escape(text, out);
        }
        out.extend(utf8_percent_encode(text, &const { RESERVED.remove(b'/') }));
        Ok(())
    }
}
