//! Cuts a byte stream into records, holding at most one unfinished record of bounded size.

const BOM: &[u8] = b"\xEF\xBB\xBF";
/// What the buffer shrinks to after a large record.
const KEPT_CAPACITY: usize = 256 << 10;

pub(super) enum Record<'a> {
    /// Trimmed, and never empty.
    Bytes(&'a [u8]),
    Oversized,
}

/// A record is a line. With `documents`, a line of just `{` opens one that runs to the next unindented line.
#[derive(Debug)]
pub(super) struct Records {
    pub limit: usize,
    documents: bool,
    /// The unfinished record, or nothing once that is over the limit.
    held: Vec<u8>,
    unfinished: u64,
    /// Where the last line of `held` begins.
    line_start: usize,
}

impl Records {
    pub fn new(limit: usize, documents: bool) -> Self {
        Self { limit, documents, held: Vec::new(), unfinished: 0, line_start: 0 }
    }

    /// How many of the bytes pushed so far belong to a record that has not ended.
    pub fn unfinished(&self) -> u64 {
        self.unfinished
    }

    pub fn push(&mut self, mut bytes: &[u8], is_last: bool, mut each: impl FnMut(Record<'_>)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            let line;
            (line, bytes) = bytes.split_at(end + 1);
            if self.unfinished == 0 && line.len() <= self.limit && !self.is_document(line) {
                deliver(line, &mut each);
                continue;
            }
            self.hold(line);
            if self.is_document(&self.held)
                && (self.line_start == 0 || self.held[self.line_start].is_ascii_whitespace())
            {
                self.line_start = self.held.len();
            } else {
                self.release(&mut each);
            }
        }
        self.hold(bytes);
        // Writers of whole documents put no line break after the closing brace.
        if is_last || (self.is_document(&self.held) && self.held.ends_with(b"\n}")) {
            self.release(&mut each);
        }
    }

    fn is_document(&self, bytes: &[u8]) -> bool {
        self.documents && matches!(without_bom(bytes), [b'{', b'\n', ..] | [b'{', b'\r', b'\n', ..])
    }

    fn hold(&mut self, bytes: &[u8]) {
        self.unfinished += bytes.len() as u64;
        if self.unfinished <= self.limit as u64 {
            self.held.extend_from_slice(bytes);
        } else {
            self.held = Vec::new();
        }
    }

    fn release(&mut self, each: &mut impl FnMut(Record<'_>)) {
        if self.unfinished > self.limit as u64 {
            each(Record::Oversized)
        } else {
            deliver(&self.held, each)
        }
        self.held.clear();
        self.held.shrink_to(KEPT_CAPACITY);
        (self.unfinished, self.line_start) = (0, 0);
    }
}

fn deliver(record: &[u8], each: &mut impl FnMut(Record<'_>)) {
    let record = without_bom(record).trim_ascii();
    if !record.is_empty() {
        each(Record::Bytes(record));
    }
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM).unwrap_or(bytes)
}
