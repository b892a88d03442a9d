//! Collects a command's output in constant memory.

use std::{fmt, mem};

use super::collapse::Collapse;
use super::spill::Spill;
use super::terminal::Terminal;
use super::truncate::{fit_bytes, last_bytes};
use super::{Keep, Limit, Progress, RedactStream, Redactor, Spills, truncate_with};

/// Input passes through the stages in pieces of this size, which bounds memory and stays in cache.
const PIECE: usize = 64 * 1024;

/// Collects a command's output, of any length, in constant memory.
///
/// In order, it decodes UTF-8, strips terminal escapes and overwritten progress frames, redacts, spills,
/// collapses three or more identical lines, and keeps the head and the tail. How the input is split
/// makes no difference to the result.
///
/// ```
/// use agent_core::text::{Capture, Redactor};
///
/// let mut capture = Capture::new(30_000).redact(&Redactor::new());
/// capture.push(b"10%\r100%\n\x1b[32mok\x1b[0m\nok\nok\n");
/// assert_eq!(capture.finish().text, "100%\nok\n[... 2 identical lines collapsed ...]\n");
/// ```
///
/// # Blocking
///
/// With a [spill](Self::spill), [`push`](Self::push) and [`finish`](Self::finish) write to a file, so
/// call them from a thread that may block.
pub struct Capture {
    original_bytes: u64,
    terminal: Terminal,
    redaction: Option<RedactStream>,
    kept: Kept,
}

/// The result of a [`Capture`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Captured {
    /// The output, within the cap. If it was cut or was not UTF-8, a first line says so and gives its size.
    pub text: String,
    /// Whether the middle was cut out.
    pub truncated: bool,
    /// How many bytes were pushed.
    pub original_bytes: u64,
    /// Whether bytes that are not UTF-8 were replaced with U+FFFD.
    pub lossy: bool,
    /// Whether a secret has been masked, as opposed to a text that only spells out the mask.
    pub masked: bool,
    /// The path of the spill file, for [`Spills::open`].
    pub spill: Option<String>,
}

impl Capture {
    /// A capture whose text, header included, is at most `max_bytes` long.
    pub fn new(max_bytes: usize) -> Self {
        Self {
            original_bytes: 0,
            terminal: Terminal::default(),
            redaction: None,
            kept: Kept::new(max_bytes),
        }
    }

    /// Masks secrets, in the text and in the spill.
    #[must_use]
    pub fn redact(mut self, redactor: &Redactor) -> Self {
        self.redaction = Some(redactor.stream());
        self
    }

    /// Saves the whole output, stripped and redacted, to a file of `spills` once it passes 1 MB.
    #[must_use]
    pub fn spill(self, spills: &Spills) -> Self {
        self.spill_after(spills, 1_000_000)
    }

    /// Like [`spill`](Self::spill), with another threshold. Up to that many bytes wait in memory.
    #[must_use]
    pub fn spill_after(mut self, spills: &Spills, bytes: usize) -> Self {
        self.kept.spill = Some(Spill::new(spills.clone(), bytes));
        self
    }

    /// Also reports each line to `progress` as it comes, stripped and redacted.
    #[must_use]
    pub fn report_to(mut self, progress: &Progress) -> Self {
        self.kept.progress = progress.clone();
        self
    }

    /// Takes the next bytes of output.
    pub fn push(&mut self, bytes: &[u8]) {
        self.original_bytes += bytes.len() as u64;
        for piece in bytes.chunks(PIECE) {
            self.terminal.push(piece, |text| match &mut self.redaction {
                Some(stream) => stream.advance(text, true, |text| self.kept.push(text)),
                None => self.kept.push(text),
            });
        }
    }

    /// Gives the output since the last `take`, with its unfinished line, and goes on capturing.
    ///
    /// An ending that could still turn out to be a secret is held for the next. What follows is not reported, and
    /// has a spill file of its own.
    pub fn take(&mut self) -> Captured {
        let mut line = self.terminal.take_line();
        if let Some(stream) = &mut self.redaction {
            stream.push(&mem::take(&mut line), &mut line);
        }
        let mut taken = Self::new(self.kept.ends.cap);
        taken.kept.spill = self.kept.spill.as_ref().map(Spill::next);
        mem::swap(&mut taken.kept, &mut self.kept);
        mem::swap(&mut taken.original_bytes, &mut self.original_bytes);
        mem::swap(&mut taken.terminal.lossy, &mut self.terminal.lossy);
        taken.kept.push(&line);
        Captured {
            masked: self
                .redaction
                .as_ref()
                .is_some_and(RedactStream::has_masked),
            ..taken.finish()
        }
    }

    /// Ends the output and removes its spill, for an output that nobody may read.
    pub fn discard(self) {
        if let Some(spill) = self.kept.spill {
            spill.discard();
        }
    }

    /// Ends the output.
    pub fn finish(mut self) -> Captured {
        let last_line = self.terminal.finish();
        match &mut self.redaction {
            Some(stream) => stream.advance(last_line, false, |text| self.kept.push(text)),
            None => self.kept.push(last_line),
        }
        let Kept {
            spill,
            collapse,
            mut ends,
            total,
            ..
        } = self.kept;
        collapse.finish(&mut |text| ends.push(text));

        let original_bytes = self.original_bytes;
        let lossy = self.terminal.lossy;
        let (spill, spill_note) = spill.map(Spill::finish).unwrap_or_default();
        let mut header = String::new();
        if lossy || spill_note.is_some() || ends.overflowed {
            let lossy_note = if lossy {
                "; invalid UTF-8 was replaced"
            } else {
                ""
            };
            let spill_note = spill_note
                .map(|note| format!("; {note}"))
                .unwrap_or_default();
            header = format!("[output was {original_bytes} bytes{lossy_note}{spill_note}]\n");
        }
        let (text, truncated) = ends.under(&header, total);
        Captured {
            text,
            truncated,
            original_bytes,
            lossy,
            masked: self.redaction.is_some_and(|stream| stream.has_masked()),
            spill,
        }
    }
}

impl fmt::Debug for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capture")
            .field("original_bytes", &self.original_bytes)
            .finish_non_exhaustive()
    }
}

/// The stages that come after redaction.
struct Kept {
    spill: Option<Spill>,
    progress: Progress,
    collapse: Collapse,
    ends: Ends,
    /// The bytes so far, before collapsing.
    total: u64,
}

impl Kept {
    fn new(max_bytes: usize) -> Self {
        let ends = Ends {
            cap: max_bytes,
            head: String::new(),
            tail: String::new(),
            overflowed: false,
        };
        Self {
            spill: None,
            progress: Progress::default(),
            collapse: Collapse::default(),
            ends,
            total: 0,
        }
    }

    fn push(&mut self, text: &str) {
        if let Some(spill) = &mut self.spill {
            spill.push(text);
        }
        self.progress.report(text);
        self.total += text.len() as u64;
        if self.skip_to_tail(text).is_none() {
            self.collapse.push(text, &mut |text| self.ends.push(text));
        }
    }

    /// Once the head is full, lines that later ones push out of the tail need not be compared at all.
    fn skip_to_tail(&mut self, text: &str) -> Option<()> {
        if !self.ends.overflowed {
            return None;
        }
        let needed = self.ends.cap / 2;
        // The margin is for what collapses, and for the lines at either end.
        let end = Collapse::fresh_start(text, needed + needed / 8 + 512)?;
        let mut collapse = Collapse::default();
        let mut tail = String::with_capacity(end.len());
        collapse.push(end, &mut |text| tail.push_str(text));
        if tail.len() < needed {
            return None;
        }
        self.collapse = collapse;
        self.ends.tail = tail;
        Some(())
    }
}

/// The first `cap` bytes of a text, and enough of its end to fill half of that.
struct Ends {
    cap: usize,
    head: String,
    tail: String,
    overflowed: bool,
}

impl Ends {
    fn push(&mut self, text: &str) {
        if !self.overflowed {
            let room = self.cap - self.head.len();
            self.head.push_str(&text[..text.floor_char_boundary(room)]);
            self.overflowed = text.len() > room;
        }
        let needed = self.cap / 2;
        if text.len() >= needed {
            self.tail.clear();
        } else if self.tail.len() / 4 > needed {
            self.tail
                .drain(..self.tail.len() - last_bytes(&self.tail, needed).len());
        }
        self.tail.push_str(last_bytes(text, needed));
    }

    /// The text under `header`, all within the cap, and whether it had to be cut.
    fn under(self, header: &str, total: u64) -> (String, bool) {
        let header = truncate_with(header, Limit::Bytes(self.cap), Keep::Head, "…").text;
        let room = self.cap - header.len();
        let truncated = self.overflowed || self.head.len() > room;
        let body = if truncated {
            // Collapsing very short lines makes a text longer, and the marker must not say that more was kept.
            fit_bytes(
                &self.head,
                &self.tail,
                total.max(room as u64 + 1),
                room,
                Keep::Middle,
                None,
            )
        } else {
            self.head
        };
        (header.into_owned() + &body, truncated)
    }
}
