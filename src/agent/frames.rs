//! Cuts a stream into frames: server-sent events, or one JSON value a line.

use bytes::{Buf, Bytes, BytesMut};

use crate::mapping::Frame;

/// Gives the same frames however the stream is split into reads.
pub struct Decoder {
    is_sse: bool,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    /// The last line ended in CR, so a LF that follows belongs to it.
    after_return: bool,
    is_first_line: bool,
    is_finished: bool,
    event: Option<Bytes>,
    data: Option<BytesMut>,
}

impl Decoder {
    pub fn sse() -> Self {
        Self { is_sse: true, ..Self::ndjson() }
    }

    pub fn ndjson() -> Self {
        Self {
            is_sse: false,
            buffer: BytesMut::new(),
            searched: 0,
            after_return: false,
            is_first_line: true,
            is_finished: false,
            event: None,
            data: None,
        }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    /// The stream has closed cleanly. Servers often leave out the line ends after the last frame.
    pub fn finish(&mut self) {
        self.is_finished = true;
    }

    /// Whether a frame has begun and lacks its line ends, once the whole ones have been taken.
    pub fn is_mid_frame(&self) -> bool {
        self.data.is_some() || self.event.is_some() || !self.buffer.trim_ascii().is_empty()
    }

    /// The bytes that are held for a frame that is not yet whole.
    pub fn held(&self) -> usize {
        self.buffer.len()
            + self.data.as_ref().map_or(0, BytesMut::len)
            + self.event.as_ref().map_or(0, Bytes::len)
    }

    /// The next whole frame; its `text` is left to the caller, who knows the charset.
    pub fn next_frame(&mut self) -> Option<Frame> {
        while let Some(line) = self.line() {
            if !self.is_sse && !line.trim_ascii().is_empty() {
                return Some(Frame { bytes: line.freeze(), ..Frame::default() });
            }
            if self.is_sse
                && let Some(frame) = self.field(line)
            {
                return Some(frame);
            }
        }
        self.is_finished.then(|| self.dispatch())?
    }

    fn line(&mut self) -> Option<BytesMut> {
        if !self.buffer.is_empty()
            && std::mem::take(&mut self.after_return)
            && self.buffer[0] == b'\n'
        {
            self.buffer.advance(1);
        }
        let mut line = match memchr::memchr2(b'\n', b'\r', &self.buffer[self.searched..]) {
            Some(found) => {
                let line = self.buffer.split_to(self.searched + found);
                self.after_return = self.buffer.get_u8() == b'\r';
                line
            }
            None if self.is_finished && !self.buffer.is_empty() => self.buffer.split(),
            None => {
                self.searched = self.buffer.len();
                return None;
            }
        };
        self.searched = 0;
        if std::mem::take(&mut self.is_first_line) && line.starts_with("\u{feff}".as_bytes()) {
            line.advance(3);
        }
        Some(line)
    }

    fn field(&mut self, mut line: BytesMut) -> Option<Frame> {
        if line.is_empty() {
            return self.dispatch();
        }
        let name_length = line.iter().position(|&byte| byte == b':').unwrap_or(line.len());
        let (is_data, is_event) =
            (&line[..name_length] == b"data", &line[..name_length] == b"event");
        line.advance(
            (name_length + 1 + usize::from(line.get(name_length + 1) == Some(&b' ')))
                .min(line.len()),
        );
        match &mut self.data {
            Some(data) if is_data => {
                data.extend_from_slice(b"\n");
                data.extend_from_slice(&line);
            }
            None if is_data => self.data = Some(line),
            _ if is_event => self.event = Some(line.freeze()),
            _ => {}
        }
        None
    }

    /// Unlike in a browser, an event with a name and no data counts: LangServe ends with one.
    fn dispatch(&mut self) -> Option<Frame> {
        let (event, data) = (self.event.take().filter(|name| !name.is_empty()), self.data.take());
        (event.is_some() || data.is_some()).then(|| Frame {
            event: event.or(Some("message".into())),
            bytes: data.unwrap_or_default().freeze(),
            ..Frame::default()
        })
    }
}
