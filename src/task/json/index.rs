//! Finds where each value of a document starts and ends, in one pass of jiter, which checks the
//! syntax without decoding anything.

use std::ops::Range;

use jiter::{Jiter, JiterError, LinePosition, Peek};

use super::{JsonError, string};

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

/// Two Bloom filters of a document's keys, since most that are asked for are optional and absent.
#[derive(Clone, Copy, Default)]
pub(super) struct Keys {
    shapes: u64,
    bytes: u64,
}

impl Keys {
    pub(super) fn may_include(self, key: &str) -> bool {
        self.may_have_escapes() || self.shapes & Self::shape(key.as_bytes()) != 0
    }

    pub(super) fn may_have_byte(self, byte: u8) -> bool {
        self.bytes & (bit(byte.into()) | bit(b'\\'.into())) != 0
    }

    /// Almost never, and then a key is found by its length and bytes alone.
    pub(super) fn may_have_escapes(self) -> bool {
        self.may_have_byte(b'\\')
    }

    fn add(&mut self, key: &[u8]) {
        self.shapes |= Self::shape(key);
        self.bytes = key.iter().fold(self.bytes, |bytes, &byte| bytes | bit(byte.into()));
    }

    fn shape(key: &[u8]) -> u64 {
        bit(key.len() + 5 * usize::from(key.first().copied().unwrap_or_default()))
    }
}

fn bit(number: usize) -> u64 {
    1 << (number % 64)
}

pub(super) struct Bounds {
    pub(super) depth: usize,
    pub(super) values: usize,
}

pub(super) fn build(source: &[u8], bounds: Bounds) -> Result<(Vec<Node>, Keys), JsonError> {
    if u32::try_from(source.len()).is_err() {
        return Err(JsonError("more than 4 GiB".into()));
    }
    simdutf8::compat::from_utf8(source)
        .map_err(|error| JsonError(format!("not UTF-8 at byte {}", error.valid_up_to())))?;
    let nodes = Vec::with_capacity((source.len() / 6).min(48) + 1);
    let mut indexer = Indexer {
        source,
        reader: Jiter::new(source),
        offset: 0,
        nodes,
        keys: Keys::default(),
        bounds,
    };
    let Err(stop) = indexer.document() else {
        return Ok((indexer.nodes, indexer.keys));
    };
    let (problem, at) = match stop {
        Stop::Syntax(error) => (error.error_type.to_string(), indexer.offset + error.index),
        Stop::TooDeep => {
            (format!("nested more than {} levels deep", indexer.bounds.depth), indexer.cursor())
        }
        Stop::TooMany => {
            (format!("more than {} keys and values", indexer.bounds.values), indexer.cursor())
        }
    };
    Err(JsonError(format!("{problem} at {}", LinePosition::find(source, at))))
}

struct Indexer<'a> {
    source: &'a [u8],
    reader: Jiter<'a>,
    /// Where in the source the reader began.
    offset: usize,
    nodes: Vec<Node>,
    keys: Keys,
    bounds: Bounds,
}

enum Stop {
    Syntax(JiterError),
    TooDeep,
    TooMany,
}

impl Indexer<'_> {
    fn document(&mut self) -> Result<(), Stop> {
        let first = self.reader.peek()?;
        self.value(first, 0)?;
        Ok(self.reader.finish()?)
    }

    fn value(&mut self, first: Peek, depth: usize) -> Result<(), Stop> {
        let (position, start) = (self.nodes.len(), self.cursor());
        if position >= self.bounds.values {
            return Err(Stop::TooMany);
        }
        self.nodes.push(Node { start: start as u32, end: 0, next: 0 });
        match first {
            Peek::String => self.string(start)?,
            Peek::Object | Peek::Array if depth == self.bounds.depth => return Err(Stop::TooDeep),
            Peek::Object => self.members(depth + 1)?,
            Peek::Array => {
                let mut item = self.reader.known_array()?;
                while let Some(first) = item {
                    self.value(first, depth + 1)?;
                    item = self.reader.array_step()?;
                }
            }
            _ => self.reader.known_skip(first)?,
        }
        (self.nodes[position].end, self.nodes[position].next) =
            (self.cursor() as u32, self.nodes.len() as u32);
        Ok(())
    }

    fn members(&mut self, depth: usize) -> Result<(), Stop> {
        let mut found = self.reader.next_object_bytes()?;
        while let Some(key) = found {
            // The key is a slice of the source, between its quotes.
            let inside = key.as_ptr().addr() - self.source.as_ptr().addr();
            let next = self.nodes.len() as u32 + 1;
            self.nodes.push(Node {
                start: inside as u32 - 1,
                end: (inside + key.len()) as u32 + 1,
                next,
            });
            self.keys.add(key);
            let first = self.reader.peek()?;
            self.value(first, depth)?;
            found = self.reader.next_key_bytes()?;
        }
        Ok(())
    }

    fn string(&mut self, start: usize) -> Result<(), Stop> {
        match string::length(&self.source[start..]) {
            Some(length) => {
                self.offset = start + length;
                self.reader = Jiter::new(&self.source[self.offset..]);
            }
            // jiter says what is wrong with it.
            None => _ = self.reader.known_bytes()?,
        }
        Ok(())
    }

    fn cursor(&self) -> usize {
        self.offset + self.reader.current_index()
    }
}

impl From<JiterError> for Stop {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}
