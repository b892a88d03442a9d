//! Cuts a body into frames, however the network has cut it into reads.

#[cfg(feature = "bedrock")]
mod binary;

use bytes::{Buf, Bytes, BytesMut};

const BOM: &[u8] = b"\xEF\xBB\xBF";
/// The kind of a body shows within this many bytes.
const MAX_HEAD_BYTES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Framing {
    /// The body is one frame.
    Whole,
    /// Newline-delimited JSON.
    Lines,
    /// Server-sent events.
    Events,
    /// AWS's event stream.
    #[cfg(feature = "bedrock")]
    Binary,
}

/// One event, line or body. It holds bytes and not text, since a read can end inside a character.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Frame {
    pub data: Bytes,
    /// It came as an event named `error`.
    pub is_error: bool,
}

pub(super) struct Frames {
    pub framing: Framing,
    /// Why no more frames can be read.
    pub damage: Option<&'static str>,
    unread: BytesMut,
    /// How much of `unread` is known to hold no line ending, so that a long line is scanned once.
    scanned: usize,
    /// The start of the body has shown whether it is framed as labelled.
    is_known: bool,
    started: bool,
    after_cr: bool,
    data: BytesMut,
    is_error: bool,
}

impl Frames {
    pub fn new(framing: Framing) -> Self {
        Self {
            framing,
            damage: None,
            unread: BytesMut::new(),
            scanned: 0,
            is_known: !matches!(framing, Framing::Whole | Framing::Events),
            started: false,
            after_cr: false,
            data: BytesMut::new(),
            is_error: false,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.unread.extend_from_slice(bytes);
        if !self.is_known {
            self.detect_framing();
        }
    }

    /// Corrects the framing by the start of the body, as gateways label events as JSON and a whole reply as events.
    fn detect_framing(&mut self) {
        let head = &self.unread[..self.unread.len().min(MAX_HEAD_BYTES)];
        let start = head.strip_prefix(BOM).unwrap_or(head).trim_ascii_start();
        let begins = |marks: &[&str]| marks.iter().any(|mark| start.starts_with(mark.as_bytes()));
        if begins(&["data:", "event:", "id:", "retry:", ":"]) {
            self.framing = Framing::Events;
        } else if self.framing == Framing::Events && begins(&["{\n", "{\r", "[{", "[\n", "[\r"]) {
            self.framing = Framing::Whole;
        } else if start.len() < "event:".len() && head.len() < MAX_HEAD_BYTES {
            return;
        }
        self.is_known = true;
    }

    /// The next frame that is known to be whole.
    pub fn next(&mut self) -> Option<Frame> {
        #[cfg(feature = "bedrock")]
        if self.framing == Framing::Binary {
            return binary::take(&mut self.unread)
                .inspect_err(|&damage| self.damage = Some(damage))
                .ok()?;
        }
        while let Some(line) = self.line() {
            if let Some(frame) = self.read_line(line) {
                return Some(frame);
            }
        }
        None
    }

    /// The frame that the end of the body left open, once [`next`](Self::next) has no more.
    pub fn rest(&mut self) -> Option<Frame> {
        self.is_known = true;
        if let Some(frame) = self.next() {
            return Some(frame);
        }
        #[cfg(feature = "bedrock")]
        if self.framing == Framing::Binary {
            self.damage = (!self.unread.is_empty()).then_some("its last frame is cut off");
            return None;
        }
        let line = self.unread.split().freeze();
        self.scanned = 0;
        self.read_line(line).or_else(|| self.dispatch())
    }

    fn line(&mut self) -> Option<Bytes> {
        if self.framing == Framing::Whole || !self.is_known || self.unread.is_empty() {
            return None;
        }
        if std::mem::take(&mut self.after_cr) && self.unread[0] == b'\n' {
            self.unread.advance(1);
        }
        let Some(offset) = memchr::memchr2(b'\n', b'\r', &self.unread[self.scanned..]) else {
            self.scanned = self.unread.len();
            return None;
        };
        let line = self
            .unread
            .split_to(std::mem::take(&mut self.scanned) + offset);
        self.after_cr = self.unread.get_u8() == b'\r';
        Some(line.freeze())
    }

    fn read_line(&mut self, mut line: Bytes) -> Option<Frame> {
        if !std::mem::replace(&mut self.started, true) && line.starts_with(BOM) {
            line.advance(BOM.len());
        }
        if self.framing != Framing::Events {
            return (!line.trim_ascii().is_empty()).then_some(Frame {
                data: line,
                is_error: false,
            });
        }
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data
                .extend_from_slice(data.strip_prefix(b" ").unwrap_or(data));
            self.data.extend_from_slice(b"\n");
        } else if let Some(name) = line.strip_prefix(b"event:") {
            self.is_error = name.trim_ascii() == b"error";
        } else if line.starts_with(b"{") {
            // Some servers fail by writing a bare error body into the stream.
            return Some(Frame {
                data: line,
                is_error: false,
            });
        } else if line.is_empty() {
            return self.dispatch();
        }
        None
    }

    fn dispatch(&mut self) -> Option<Frame> {
        let mut data = self.data.split().freeze();
        let is_error = std::mem::take(&mut self.is_error);
        data.truncate(data.len().saturating_sub(1));
        (!data.trim_ascii().is_empty()).then_some(Frame { data, is_error })
    }
}

#[cfg(test)]
mod tests;
