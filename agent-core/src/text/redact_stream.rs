//! Redaction of a text that arrives in pieces.

use std::borrow::Cow;
use std::ops::Range;
use std::{fmt, mem};

use super::redact::{Redactor, masked};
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
        self.advance(text, true, |shown| out.push_str(shown));
    }

    /// Ends the text, and appends the rest to `out`.
    pub fn finish(mut self, out: &mut String) {
        self.flush(out);
    }

    /// Like [`finish`](Self::finish), but keeps the stream to ask [`has_masked`](Self::has_masked).
    pub fn flush(&mut self, out: &mut String) {
        self.advance("", false, |shown| out.push_str(shown));
    }

    /// Whether a secret has been found, as opposed to a text that only spells out the mask.
    pub fn has_masked(&self) -> bool {
        self.has_masked
    }

    /// Takes the next piece, and gives `out` all that is decided, which is everything unless `more` may follow.
    ///
    /// Whole lines that hold no secret pass through without being copied.
    pub(super) fn advance(&mut self, piece: &str, more: bool, out: impl FnOnce(&str)) {
        let text = match self.held.is_empty() {
            true => Cow::Borrowed(piece),
            false => Cow::Owned(mem::take(&mut self.held) + piece),
        };
        let decided = self
            .redactor
            .find(&text, self.written, more, &mut self.spans);
        self.has_masked |= !self.spans.is_empty();
        out(&masked(&text, self.written..decided, &self.spans));
        self.hold(&text, decided);
    }

    /// Keeps what the next piece needs of `text`, which is written up to `written`.
    fn hold(&mut self, text: &str, written: usize) {
        self.spans.retain(|span| span.end > written);
        // The start of a line reads like the start of a text, so it needs no context.
        let start = match self.spans.is_empty() && text[..written].ends_with('\n') {
            true => written,
            false => text.floor_char_boundary(written.saturating_sub(shapes::LOOK_BEHIND)),
        };
        for span in &mut self.spans {
            *span = span.start.saturating_sub(start)..span.end - start;
        }
        self.held = text[start..].to_owned();
        self.written = written - start;
    }
}

impl fmt::Debug for RedactStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedactStream").finish_non_exhaustive()
    }
}
