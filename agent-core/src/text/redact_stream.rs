//! Redaction of a text that arrives in pieces.

use std::fmt;
use std::ops::Range;

use super::redact::{Redactor, write_masked};
use super::shapes;

/// Redacts a text that arrives in pieces. However it is split, the output equals [`Redactor::redact`]'s.
///
/// It holds back only an ending that could still turn out to be a secret: at most the length of the
/// longest registered value, or about 16 KiB.
pub struct RedactStream {
    redactor: Redactor,
    /// A little text that is already written, as context, and then all that is not.
    held: String,
    written: usize,
    /// The secrets in `held` that reach past `written`.
    spans: Vec<Range<usize>>,
    has_masked: bool,
}

impl Redactor {
    /// Starts redacting a text that arrives in pieces.
    pub fn stream(&self) -> RedactStream {
        RedactStream {
            redactor: self.clone(),
            held: String::new(),
            written: 0,
            spans: Vec::new(),
            has_masked: false,
        }
    }
}

impl RedactStream {
    /// Takes the next piece, and appends to `out` all that is now safe to show.
    pub fn push(&mut self, text: &str, out: &mut String) {
        self.held.push_str(text);
        self.write(true, out);
        let done = self
            .held
            .floor_char_boundary(self.written.saturating_sub(shapes::LOOK_BEHIND));
        self.spans.retain(|span| span.end > self.written);
        for span in &mut self.spans {
            *span = span.start.saturating_sub(done)..span.end - done;
        }
        self.held.drain(..done);
        self.written -= done;
    }

    /// Ends the text, and appends the rest to `out`.
    pub fn finish(mut self, out: &mut String) {
        self.flush(out);
    }

    /// Like [`finish`](Self::finish), but keeps the stream to ask [`has_masked`](Self::has_masked).
    pub fn flush(&mut self, out: &mut String) {
        self.write(false, out);
    }

    /// Whether a secret has been found, as opposed to a text that only spells out the mask.
    pub fn has_masked(&self) -> bool {
        self.has_masked
    }

    fn write(&mut self, more: bool, out: &mut String) {
        let decided = self
            .redactor
            .find(&self.held, self.written, more, &mut self.spans);
        write_masked(&self.held, self.written..decided, &self.spans, out);
        self.has_masked |= !self.spans.is_empty();
        self.written = decided;
    }
}

impl fmt::Debug for RedactStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedactStream").finish_non_exhaustive()
    }
}
