//! Cuts a byte stream into records, holding at most one unfinished record of bounded size.

const BOM: &[u8] = b"\xEF\xBB\xBF";
/// What the buffer shrinks to after a large record.
const KEPT_CAPACITY: usize = 256 << 10;

pub(crate) enum Record<'a> {
    /// Trimmed, and never empty.
    Bytes(&'a [u8]),
    Oversized,
}

/// A record is a line. With `documents`, a line of just `{` opens one that runs to the next unindented text.
#[derive(Debug)]
pub(crate) struct Records {
    pub limit: usize,
    documents: bool,
    /// The unfinished record, or nothing once that is over the limit.
    held: Vec<u8>,
    unfinished: u64,
    place: Place,
}

/// Where in its record the next byte is.
#[derive(Debug, PartialEq)]
enum Place {
    FirstLine,
    /// At the start of a later line of a document.
    Margin,
    Indented,
}

impl Records {
    pub fn new(limit: usize, documents: bool) -> Self {
        Self {
            limit,
            documents,
            held: Vec::new(),
            unfinished: 0,
            place: Place::FirstLine,
        }
    }

    /// How many of the bytes pushed so far belong to a record that has not ended.
    pub fn unfinished(&self) -> u64 {
        self.unfinished
    }

    pub fn push(&mut self, mut bytes: &[u8], is_last: bool, mut each: impl FnMut(Record<'_>)) {
        while let Some(first) = bytes.first() {
            if self.place == Place::Margin && first.is_ascii_whitespace() {
                self.place = Place::Indented;
            } else if self.place == Place::Margin {
                // No line break need follow the closing brace. Any other text means that it never came.
                if let Some(rest) = bytes.strip_prefix(b"}") {
                    self.hold(b"}");
                    bytes = rest;
                }
                self.release(&mut each);
            }
            let Some(end) = memchr::memchr(b'\n', bytes) else {
                break;
            };
            let (line, rest) = bytes.split_at(end + 1);
            bytes = rest;
            if self.unfinished == 0 && line.len() <= self.limit && !self.opens_document(line) {
                deliver(line, &mut each);
                continue;
            }
            self.hold(line);
            if self.place == Place::Indented || self.opens_document(&self.held) {
                self.place = Place::Margin;
            } else {
                self.release(&mut each);
            }
        }
        self.hold(bytes);
        if is_last {
            self.release(&mut each);
        }
    }

    fn opens_document(&self, line: &[u8]) -> bool {
        self.documents && without_bom(line).trim_ascii_end() == b"{"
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
        self.unfinished = 0;
        self.place = Place::FirstLine;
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
