use std::sync::Arc;

use super::{Code, Failure, Json, Text, ToJson, Writer, new_id};

/// A part takes far more memory than the few bytes that can spell it.
const MAX_PARTS: usize = 10_000;

#[derive(Clone, Debug)]
pub struct Message {
    pub id: String,
    pub role: Role,
    pub parts: Vec<Part>,
    pub metadata: Option<Json>,
    /// Lists of strings that are kept only to be shown in the task's history.
    pub extensions: Option<Json>,
    pub references: Option<Json>,
}

impl Message {
    pub fn new(id: String, role: Role, parts: Vec<Part>) -> Self {
        Self { id, role, parts, metadata: None, extensions: None, references: None }
    }

    pub fn from_agent(parts: Vec<Part>) -> Self {
        Self::new(new_id(), Role::Agent, parts)
    }

    /// The text parts, joined by newlines.
    pub fn text(&self) -> Text {
        Part::text_of(&self.parts)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    User,
    Agent,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub content: Content,
    pub name: Option<Text>,
    pub media_type: Option<Text>,
    pub metadata: Option<Json>,
}

#[derive(Clone, Debug)]
pub enum Content {
    Text(Text),
    Data(Json),
    /// A file's content, in standard base64.
    Bytes(Text),
    /// Where a file is. The sidecar never fetches it.
    Url(Text),
}

impl Content {
    /// Checks base64 and brings its unpadded, wrapped and URL-safe spellings to the standard one.
    pub fn base64(text: Text) -> Option<Self> {
        let is_digit = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'+') | (byte == b'/');
        let is_standard = |bytes: &[u8]| {
            let digits = bytes.strip_suffix(b"==").or(bytes.strip_suffix(b"=")).unwrap_or(bytes);
            // Without an early exit the loop is vectorised.
            bytes.len().is_multiple_of(4)
                && digits.iter().fold(true, |valid, &byte| valid & is_digit(byte))
        };
        if is_standard(text.escaped()) {
            return Some(Self::Bytes(text));
        }
        let mut standard: String = text.as_str().split_ascii_whitespace().collect();
        standard = standard.replace('-', "+").replace('_', "/");
        standard.extend(std::iter::repeat_n('=', standard.len().wrapping_neg() % 4));
        is_standard(standard.as_bytes()).then(|| Self::Bytes(standard.into()))
    }
}

impl Part {
    pub fn text(text: impl Into<Text>) -> Self {
        Content::Text(text.into()).into()
    }

    pub fn data(data: Json) -> Self {
        Content::Data(data).into()
    }

    /// Reads a file in the form that templates see: `{name, media_type}` with `bytes` or `url`.
    pub fn file(file: &Json) -> Option<Self> {
        let text = |key| file.get(key)?.as_text();
        let content = match text("bytes") {
            Some(bytes) => Content::base64(bytes)?,
            None => Content::Url(text("url").filter(|url| !url.is_empty())?),
        };
        Some(Self { content, name: text("name"), media_type: text("media_type"), metadata: None })
    }

    /// Gathers a caller's parts, and stops reading at the limit.
    pub fn gather(
        parts: impl Iterator<Item = Result<Self, Failure>>,
    ) -> Result<Vec<Self>, Failure> {
        // Most messages have one.
        let mut gathered = Vec::with_capacity(1);
        for part in parts {
            if gathered.len() == MAX_PARTS {
                let message = format!("a message can have at most {MAX_PARTS} parts");
                return Err(Failure::new(Code::PayloadTooLarge, message));
            }
            gathered.push(part?);
        }
        Ok(gathered)
    }

    pub fn as_text(&self) -> Option<&Text> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_data(&self) -> Option<&Json> {
        match &self.content {
            Content::Data(data) => Some(data),
            _ => None,
        }
    }

    pub fn is_file(&self) -> bool {
        matches!(self.content, Content::Bytes(_) | Content::Url(_))
    }

    /// The text among `parts`, joined by newlines.
    pub fn text_of(parts: &[Self]) -> Text {
        Text::join(parts.iter().filter_map(Self::as_text), "\n")
    }

    /// The text and the data among `parts`, for a reader that takes only text.
    pub fn prose_of(parts: &[Self]) -> Text {
        let prose = |part: &Self| {
            part.as_text().cloned().or_else(|| Some(part.as_data()?.to_string().into()))
        };
        Text::join(&parts.iter().filter_map(prose).collect::<Vec<_>>(), "\n")
    }
}

impl From<Content> for Part {
    fn from(content: Content) -> Self {
        Self { content, name: None, media_type: None, metadata: None }
    }
}

/// The form that templates see and that the store keeps.
impl ToJson for Part {
    fn write(&self, out: &mut Writer) {
        out.object(|part| {
            part.optional("name", self.name.as_ref())
                .optional("media_type", self.media_type.as_ref());
            match &self.content {
                Content::Text(text) => part.field("text", text),
                Content::Data(data) => part.field("data", data),
                Content::Bytes(bytes) => part.field("bytes", bytes),
                Content::Url(url) => part.field("url", url),
            };
            part.optional("metadata", self.metadata.as_ref());
        });
    }
}

/// What one turn produced. Streamed text is its first part.
#[derive(Clone, Debug)]
pub struct Artifact {
    pub id: Arc<str>,
    pub parts: Vec<Part>,
}
