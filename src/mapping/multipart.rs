//! Writes `multipart/form-data` (RFC 7578).

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;

use super::value::Value;
use crate::task::{Content, Failure, Part, Text};

pub(super) struct Multipart {
    /// Random, so that no caller can write it.
    boundary: String,
    pieces: Vec<Bytes>,
}

impl Multipart {
    pub(super) fn new() -> Self {
        Self { boundary: format!("{:032x}", rand::random::<u128>()), pieces: Vec::new() }
    }

    pub(super) fn field(&mut self, name: &str, text: &Text) {
        self.part(name, "", text.to_string().into());
    }

    /// A file that has only a URL is sent as that URL, in a plain field.
    pub(super) fn file(&mut self, name: &str, file: &Value) -> Result<(), Failure> {
        let not_a_file = || {
            Failure::invalid_request(format!(
                "the field {name} needs a file: `bytes` in base64, or `url`"
            ))
        };
        let file = Part::file(&file.to_json()?).ok_or_else(not_a_file)?;
        let bytes = match &file.content {
            Content::Url(url) => {
                self.field(name, url);
                return Ok(());
            }
            Content::Bytes(bytes) => {
                BASE64_STANDARD.decode(bytes.escaped()).map_err(|_| not_a_file())?
            }
            Content::Text(_) | Content::Data(_) => return Err(not_a_file()),
        };
        let filename = file.name.map_or_else(|| "file".to_owned(), |name| quoted(&name.as_str()));
        let media_type = file
            .media_type
            .and_then(|given| given.as_str().parse().ok())
            .unwrap_or(mime::APPLICATION_OCTET_STREAM);
        self.part(
            name,
            &format!("; filename=\"{filename}\"\r\nContent-Type: {media_type}"),
            bytes.into(),
        );
        Ok(())
    }

    /// The content type and the body.
    pub(super) fn finish(mut self) -> (String, Vec<Bytes>) {
        self.pieces.push(format!("--{}--\r\n", self.boundary).into());
        (format!("multipart/form-data; boundary={}", self.boundary), self.pieces)
    }

    fn part(&mut self, name: &str, more_head: &str, content: Bytes) {
        let head = format!(
            "--{}\r\nContent-Disposition: form-data; name=\"{}\"{more_head}\r\n\r\n",
            self.boundary,
            quoted(name)
        );
        self.pieces.extend([head.into(), content, "\r\n".into()]);
    }
}

/// As browsers do it, and the backslash too, which some servers read as an escape.
fn quoted(name: &str) -> String {
    let escape = |c: char| {
        if c == '"' || c == '\\' || c.is_ascii_control() {
            format!("%{:02X}", c as u8)
        } else {
            c.to_string()
        }
    };
    name.chars().map(escape).collect()
}
