//! Finds where each value of a document starts and ends, in one pass of serde_json.

use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::JsonError;

/// A value or a key, in document order.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub(super) start: u32,
    pub(super) end: u32,
    /// The position of the first node that is not inside this one.
    pub(super) next: u32,
}

impl Node {
    pub(super) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

pub(super) struct Bounds {
    pub(super) depth: usize,
    pub(super) values: usize,
}

/// The nodes, and whether any key has an escape in it.
pub(super) fn build(source: &[u8], bounds: Bounds) -> Result<(Vec<Node>, bool), JsonError> {
    if u32::try_from(source.len()).is_err() {
        return Err(JsonError("more than 4 GiB".into()));
    }
    let text = simdutf8::compat::from_utf8(source)
        .map_err(|error| JsonError(format!("not UTF-8 at byte {}", error.valid_up_to())))?;
    let nodes = Vec::with_capacity((source.len() / 6).min(48) + 1);
    let mut indexer =
        Indexer { source, cursor: 0, depth: 0, nodes, has_escaped_keys: false, bounds };
    let mut reader = serde_json::Deserializer::from_str(text);
    indexer
        .deserialize(&mut reader)
        .and_then(|()| reader.end())
        .map_err(|error| JsonError(error.to_string()))?;
    Ok((indexer.nodes, indexer.has_escaped_keys))
}

/// serde_json does all the checking. The cursor only follows it, to see whether the next value
/// is a container, to be entered, or a scalar, to be skipped without decoding.
struct Indexer<'a> {
    source: &'a [u8],
    cursor: usize,
    depth: usize,
    nodes: Vec<Node>,
    has_escaped_keys: bool,
    bounds: Bounds,
}

impl Indexer<'_> {
    fn peek(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\t' | b'\r' | b'\n' | b',' | b':') = self.source.get(self.cursor) {
            self.cursor += 1;
        }
        self.source.get(self.cursor).copied()
    }

    fn scalar(&mut self, value: &RawValue) {
        self.peek();
        let start = self.cursor;
        self.cursor += value.get().len();
        self.nodes.push(Node {
            start: start as u32,
            end: self.cursor as u32,
            next: self.nodes.len() as u32 + 1,
        });
    }

    fn container<E: Error>(
        &mut self,
        contents: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.depth == self.bounds.depth {
            return Err(E::custom(format_args!(
                "nested more than {} levels deep",
                self.bounds.depth
            )));
        }
        let (position, start) = (self.nodes.len(), self.cursor as u32);
        self.nodes.push(Node { start, end: start, next: 0 });
        self.cursor += 1;
        self.depth += 1;
        contents(self)?;
        self.depth -= 1;
        self.peek();
        self.cursor += 1;
        self.nodes[position] =
            Node { start, end: self.cursor as u32, next: self.nodes.len() as u32 };
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Indexer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        if self.nodes.len() >= self.bounds.values {
            return Err(Error::custom(format_args!(
                "more than {} keys and values",
                self.bounds.values
            )));
        }
        match self.peek() {
            Some(b'{') => reader.deserialize_map(self),
            Some(b'[') => reader.deserialize_seq(self),
            _ => <&RawValue>::deserialize(reader).map(|value| self.scalar(value)),
        }
    }
}

impl<'de> Visitor<'de> for &mut Indexer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        self.container(|indexer| {
            while let Some(key) = members.next_key::<&RawValue>()? {
                indexer.scalar(key);
                indexer.has_escaped_keys |= key.get().as_bytes().contains(&b'\\');
                members.next_value_seed(&mut *indexer)?;
            }
            Ok(())
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.container(|indexer| {
            while items.next_element_seed(&mut *indexer)?.is_some() {}
            Ok(())
        })
    }
}
