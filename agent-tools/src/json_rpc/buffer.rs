//! One message as it arrives, within a limit on its size.

use std::mem;

use super::envelope::Envelope;

/// A message that has not been parsed yet.
pub(crate) enum RawMessage {
    Whole(Vec<u8>),
    TooLarge { envelope: Envelope, limit: usize },
}

pub(crate) struct MessageBuffer {
    limit: usize,
    bytes: Vec<u8>,
    /// All that is kept once the message is too large.
    overflow: Option<Envelope>,
}

impl MessageBuffer {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            bytes: Vec::new(),
            overflow: None,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if !self.is_too_large() && bytes.len() <= self.limit - self.bytes.len() {
            return self.bytes.extend_from_slice(bytes);
        }
        let envelope = self.overflow.get_or_insert_default();
        envelope.push(&mem::take(&mut self.bytes));
        envelope.push(bytes);
    }

    pub fn is_too_large(&self) -> bool {
        self.overflow.is_some()
    }

    /// Ends the message, and leaves the buffer empty for the next.
    pub fn take(&mut self) -> RawMessage {
        match self.overflow.take() {
            None => RawMessage::Whole(mem::take(&mut self.bytes)),
            Some(envelope) => RawMessage::TooLarge {
                envelope: envelope.finish(),
                limit: self.limit,
            },
        }
    }
}

pub(super) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes)
}
