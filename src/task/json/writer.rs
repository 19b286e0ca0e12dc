use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::string::needs_escapes;

/// From this size on, text is referred to instead of copied.
const SHARED_SIZE: usize = 16 * 1024;

/// Writes compact JSON, splicing in [`super::Json`] and [`super::Text`] as they are.
///
/// serde_json cannot do this: it checks a raw value again before it will write it.
pub struct Writer {
    finished: Vec<Bytes>,
    buffer: Vec<u8>,
}

/// The inside of an object that is being written.
pub struct Members<'a> {
    out: &'a mut Writer,
    started: bool,
}

pub trait ToJson {
    fn write(&self, out: &mut Writer);

    fn to_bytes(&self) -> Bytes {
        let mut out = Writer::default();
        self.write(&mut out);
        out.into_bytes()
    }
}

impl Writer {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { finished: Vec::new(), buffer: Vec::with_capacity(capacity) }
    }

    pub fn object(&mut self, members: impl FnOnce(&mut Members<'_>)) {
        self.buffer.push(b'{');
        members(&mut Members { out: self, started: false });
        self.buffer.push(b'}');
    }

    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        self.buffer.push(b'[');
        for (position, item) in items.into_iter().enumerate() {
            if position > 0 {
                self.buffer.push(b',');
            }
            write(self, item);
        }
        self.buffer.push(b']');
    }

    /// Adds bytes unchanged: punctuation, or the framing around a document.
    pub fn raw(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub fn serialize(&mut self, value: &(impl serde::Serialize + ?Sized)) {
        // Only a map with keys that are not strings can fail, and no caller has one.
        let _ = serde_json::to_writer(&mut self.buffer, value);
    }

    /// The number of bytes written so far.
    pub fn size(&self) -> usize {
        self.buffer.len() + self.finished.iter().map(Bytes::len).sum::<usize>()
    }

    /// The output in order, for a vectored write.
    pub fn into_pieces(mut self) -> Vec<Bytes> {
        self.finished.push(self.buffer.into());
        self.finished
    }

    /// The output as one buffer that refers to no other.
    pub fn into_bytes(self) -> Bytes {
        match self.finished.is_empty() {
            true => self.buffer.into(),
            false => self.into_pieces().concat().into(),
        }
    }

    /// Like [`Self::raw`], but a large range is not copied.
    pub fn shared(&mut self, source: &Bytes, range: Range<usize>) {
        if range.len() < SHARED_SIZE {
            return self.raw(&source[range]);
        }
        self.finished.push(std::mem::take(&mut self.buffer).into());
        self.finished.push(source.slice(range));
    }
}

impl Default for Writer {
    fn default() -> Self {
        Self::with_capacity(1024)
    }
}

impl Members<'_> {
    /// Starts a member with a fixed name that needs no escaping; write its value to the result.
    #[inline]
    pub fn key(&mut self, name: &'static str) -> &mut Writer {
        self.separate();
        self.out.buffer.push(b'"');
        self.out.raw(name.as_bytes());
        self.out.raw(b"\":");
        self.out
    }

    #[inline]
    pub fn field(&mut self, name: &'static str, value: &(impl ToJson + ?Sized)) -> &mut Self {
        value.write(self.key(name));
        self
    }

    /// Leaves the member out when there is no value.
    pub fn optional(
        &mut self,
        name: &'static str,
        value: Option<&(impl ToJson + ?Sized)>,
    ) -> &mut Self {
        match value {
            Some(value) => self.field(name, value),
            None => self,
        }
    }

    /// A member with any name.
    pub fn entry(&mut self, name: &str, value: &(impl ToJson + ?Sized)) {
        self.separate();
        name.write(self.out);
        self.out.buffer.push(b':');
        value.write(self.out);
    }

    fn separate(&mut self) {
        if std::mem::replace(&mut self.started, true) {
            self.out.buffer.push(b',');
        }
    }
}

macro_rules! written_by_serde {
    ($($kind:ty),*) => {$(
        impl ToJson for $kind {
            fn write(&self, out: &mut Writer) {
                out.serialize(self);
            }
        }
    )*};
}

impl ToJson for str {
    fn write(&self, out: &mut Writer) {
        if needs_escapes(self.as_bytes()) {
            return out.serialize(self);
        }
        out.buffer.push(b'"');
        out.raw(self.as_bytes());
        out.buffer.push(b'"');
    }
}

impl ToJson for String {
    fn write(&self, out: &mut Writer) {
        self.as_str().write(out);
    }
}

written_by_serde!(bool, u16, u64, i64, usize, serde_json::Value);

impl<T: ToJson> ToJson for [T] {
    fn write(&self, out: &mut Writer) {
        out.list(self, |out, item| item.write(out));
    }
}

impl<T: ToJson + ?Sized> ToJson for &T {
    fn write(&self, out: &mut Writer) {
        (**self).write(out);
    }
}

impl<T: ToJson + ?Sized> ToJson for Arc<T> {
    fn write(&self, out: &mut Writer) {
        (**self).write(out);
    }
}
