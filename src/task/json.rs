//! JSON that is checked once and then passed on as it came.
//!
//! A [`Json`] is a position in the original bytes, so large text is never unescaped and
//! escaped again on its way through, and numbers keep their digits.

mod index;
mod string;
mod text;
mod writer;

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use twox_hash::XxHash3_128;

use self::index::{Bounds, Keys, Node};
pub use self::text::Text;
pub use self::writer::{Members, ToJson, Writer};

/// The deepest nesting accepted from a caller or an agent.
pub const MAX_DEPTH: usize = 100;

/// Bounds the index, which is up to six times the size of a document of tiny values.
const MAX_VALUES: usize = 4_000_000;

/// One value of a checked JSON document. Cloning copies no text.
#[derive(Clone)]
pub struct Json {
    document: Arc<Document>,
    position: u32,
}

struct Document {
    source: Bytes,
    nodes: Vec<Node>,
    keys: Keys,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    Text,
    List,
    Object,
}

/// Why some bytes are not acceptable JSON, and where.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct JsonError(String);

impl Json {
    /// Checks UTF-8 text from outside.
    pub fn parse(source: Bytes) -> Result<Self, JsonError> {
        let bounds = Bounds { depth: MAX_DEPTH, values: MAX_VALUES };
        Self::within(source, bounds)
    }

    /// Reads what a [`Writer`] wrote, which may wrap outside values in a few more levels.
    pub fn parse_own(source: Bytes) -> Result<Self, JsonError> {
        let bounds = Bounds { depth: MAX_DEPTH + 24, values: usize::MAX };
        Self::within(source, bounds)
    }

    pub fn of(value: &(impl ToJson + ?Sized)) -> Result<Self, JsonError> {
        Self::build(|out| value.write(out))
    }

    pub fn build(write: impl FnOnce(&mut Writer)) -> Result<Self, JsonError> {
        // Most are an id or a saved value, and are kept for as long as their task.
        let mut out = Writer::with_capacity(64);
        write(&mut out);
        Self::parse_own(out.into_bytes())
    }

    pub fn empty_object() -> Self {
        static EMPTY: LazyLock<Json> = LazyLock::new(|| Json::leaf("{}"));
        EMPTY.clone()
    }

    pub fn empty_list() -> Self {
        static EMPTY: LazyLock<Json> = LazyLock::new(|| Json::leaf("[]"));
        EMPTY.clone()
    }

    pub fn kind(&self) -> Kind {
        match self.source().first() {
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::List,
            Some(b'"') => Kind::Text,
            Some(b't' | b'f') => Kind::Bool,
            Some(b'n') => Kind::Null,
            _ => Kind::Number,
        }
    }

    /// The value exactly as it was spelled.
    pub fn source(&self) -> &[u8] {
        self.document.source(self.position)
    }

    /// A member of an object. Of repeated keys the last counts, as in JavaScript and Python.
    #[inline]
    pub fn get(&self, key: &str) -> Option<Self> {
        self.document.keys.may_include(key).then(|| self.find(key))?
    }

    /// False if no key in the document has this byte.
    pub fn keys_may_have(&self, byte: u8) -> bool {
        self.document.keys.may_have_byte(byte)
    }

    fn find(&self, key: &str) -> Option<Self> {
        let Document { source, nodes, keys } = &*self.document;
        if keys.may_have_escapes() {
            return self.entries().filter(|(name, _)| name == key).last().map(|(_, value)| value);
        }
        let (mut at, mut found) = (self.position as usize + 1, None);
        let inside =
            &nodes[..if self.kind() == Kind::Object { self.node().next as usize } else { 0 }];
        while let Some([name, value]) = inside.get(at..at + 2) {
            if (name.end - name.start) as usize == key.len() + 2
                && source[name.start as usize + 1..].starts_with(key.as_bytes())
            {
                found = Some(at as u32 + 1);
            }
            at = value.next as usize;
        }
        found.map(|at| self.at(at))
    }

    /// A member of an object, where null means absent.
    #[inline]
    pub fn field(&self, key: &str) -> Option<Self> {
        self.get(key).filter(|value| value.kind() != Kind::Null)
    }

    /// An item of a list; negative positions count from the end.
    pub fn item(&self, position: i64) -> Option<Self> {
        let position = match usize::try_from(position) {
            Ok(position) => position,
            Err(_) => self
                .children(Kind::List)
                .count()
                .checked_sub(usize::try_from(position.unsigned_abs()).ok()?)?,
        };
        self.children(Kind::List).nth(position).map(|at| self.at(at))
    }

    /// The items of a list; none for any other value.
    pub fn items(&self) -> impl Iterator<Item = Self> + '_ {
        self.children(Kind::List).map(|at| self.at(at))
    }

    /// The members of an object; none for any other value.
    pub fn entries(&self) -> impl Iterator<Item = (Cow<'_, str>, Self)> + '_ {
        // Each value follows its key.
        self.children(Kind::Object)
            .step_by(2)
            .map(|at| (text::decode(self.document.source(at)), self.at(at + 1)))
    }

    /// Whether this is `{}` or `[]`.
    pub fn is_empty_container(&self) -> bool {
        matches!(self.kind(), Kind::List | Kind::Object) && self.node().next == self.position + 1
    }

    pub fn as_text(&self) -> Option<Text> {
        (self.kind() == Kind::Text).then(|| Text::from_quoted(self.bytes()))
    }

    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        (self.kind() == Kind::Text).then(|| text::decode(self.source()))
    }

    /// A string's content, or a number's digits: how people write ids.
    pub fn as_id(&self) -> Option<Cow<'_, str>> {
        match self.kind() {
            Kind::Number => Some(String::from_utf8_lossy(self.source())),
            _ => self.as_str(),
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        (self.kind() == Kind::Bool).then(|| self.source() == b"true")
    }

    /// Reads the value into a serde type, unescaping it on the way.
    pub fn to<T: serde::de::DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(self.source())
    }

    /// The memory that the document's index takes, beyond its text.
    pub fn index_size(&self) -> usize {
        self.document.nodes.capacity() * size_of::<Node>()
    }

    /// A digest that ignores white space and the order of keys. Not for secrets.
    pub fn fingerprint(&self) -> u128 {
        self.document.fingerprint(self.position)
    }

    fn within(source: Bytes, bounds: Bounds) -> Result<Self, JsonError> {
        let (nodes, keys) = index::build(&source, bounds)?;
        Ok(Self { document: Arc::new(Document { source, nodes, keys }), position: 0 })
    }

    fn leaf(source: &'static str) -> Self {
        let nodes = vec![Node { start: 0, end: source.len() as u32, next: 1 }];
        Self {
            document: Arc::new(Document { source: source.into(), nodes, keys: Keys::default() }),
            position: 0,
        }
    }

    fn at(&self, position: u32) -> Self {
        Self { document: self.document.clone(), position }
    }

    fn node(&self) -> Node {
        self.document.nodes[self.position as usize]
    }

    fn bytes(&self) -> Bytes {
        self.document.source.slice(self.node().range())
    }

    fn children(&self, kind: Kind) -> impl Iterator<Item = u32> + '_ {
        let wanted = self.kind() == kind;
        self.document.children(self.position).take_while(move |_| wanted)
    }
}

impl Document {
    // Positions come only from `nodes`, whose ranges come only from `source`.
    fn source(&self, position: u32) -> &[u8] {
        &self.source[self.nodes[position as usize].range()]
    }

    fn children(&self, parent: u32) -> impl Iterator<Item = u32> + '_ {
        let end = self.nodes[parent as usize].next;
        let inside = move |at: u32| (at < end).then_some(at);
        std::iter::successors(inside(parent + 1), move |&at| inside(self.nodes[at as usize].next))
    }

    fn fingerprint(&self, position: u32) -> u128 {
        let pair = |first: u128, second: u128| {
            XxHash3_128::oneshot([first.to_le_bytes(), second.to_le_bytes()].as_flattened())
        };
        let source = self.source(position);
        let children = self.children(position);
        match source.first() {
            Some(b'[') => children.fold(1, |sum, at| pair(sum, self.fingerprint(at))),
            Some(b'{') => children.step_by(2).fold(2, |sum, at| {
                sum.wrapping_add(pair(self.fingerprint(at), self.fingerprint(at + 1)))
            }),
            _ => XxHash3_128::oneshot(source),
        }
    }
}

/// Always on one line, so that the result fits in a frame of a stream.
impl ToJson for Json {
    fn write(&self, out: &mut Writer) {
        let kind = self.kind();
        let on_one_line = !matches!(kind, Kind::List | Kind::Object)
            || memchr::memchr2(b'\n', b'\r', self.source()).is_none();
        match kind {
            _ if on_one_line => out.shared(&self.document.source, self.node().range()),
            Kind::List => out.list(self.items(), |out, item| item.write(out)),
            _ => out.object(|members| {
                for (key, value) in self.entries() {
                    members.entry(&key, &value);
                }
            }),
        }
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.to_bytes()))
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
