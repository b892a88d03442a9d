//! An index of a file's lines. It takes one quick pass to build, and then any page can be read without the rest.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use sha2::{Digest, Sha256};

use super::encoding::{CHUNK_BYTES, encoding_of, is_binary, read_chunk};
use super::fingerprint::{Fingerprint, changed_at};
use super::seen::Position;
use crate::lock::lock;

/// A larger file has its marks further apart, which keeps memory constant.
const MOST_MARKS: u64 = 4096;
const MOST_KEPT: usize = 16;

/// How much text comes before some byte.
#[derive(Clone, Copy, Default)]
struct Mark {
    breaks: usize,
    chars: usize,
}

pub(super) struct LineIndex {
    pub encoding: &'static Encoding,
    pub size: u64,
    pub lines: usize,
    /// Only for a file that is small enough to be changed.
    pub fingerprint: Option<Fingerprint>,
    stride: u64,
    /// One for each multiple of `stride`.
    marks: Vec<Mark>,
    total: Mark,
    /// A byte near the end of the last page, and where the redacted text had got to. It is a mark inside a line.
    bookmark: Mutex<Option<(u64, Position)>>,
}

/// Where to begin reading. It is early enough to see the start of any secret that reaches into the page.
pub(super) struct SeekPoint {
    pub offset: u64,
    /// The text up to this byte is only context, and `at` is the position after it.
    pub context_end: u64,
    pub at: Position,
}

impl LineIndex {
    /// `None` for a binary file.
    fn new(
        file: &File,
        size: u64,
        hashes: bool,
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<Option<Self>> {
        let mut chunk = Vec::new();
        read_chunk(file, 0, size, &mut chunk)?;
        if is_binary(&chunk) {
            return Ok(None);
        }
        let encoding = encoding_of(&chunk);
        let bom_bytes = Encoding::for_bom(&chunk).map_or(0, |(_, bytes)| bytes as u64);
        let stride = (size / MOST_MARKS + 1).next_multiple_of(CHUNK_BYTES);
        let mut hasher = Sha256::new();
        let mut marks = Vec::new();
        let mut total = Mark::default();
        let mut offset = 0;
        let mut is_ended = true;
        while !chunk.is_empty() {
            if offset % stride == 0 {
                marks.push(total);
            }
            if hashes {
                hasher.update(&chunk);
            }
            is_ended = total.advance(&chunk, encoding);
            offset += chunk.len() as u64;
            if !is_wanted() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            read_chunk(file, offset, size, &mut chunk)?;
        }
        Ok(Some(Self {
            encoding,
            size: offset,
            lines: total.breaks + usize::from(!is_ended && offset > bom_bytes),
            fingerprint: hashes.then(|| hasher.finalize().into()),
            stride,
            marks,
            total,
            bookmark: Mutex::default(),
        }))
    }

    pub fn seek_point(&self, start: Position) -> SeekPoint {
        if let Some((offset, at)) = *lock(&self.bookmark)
            && at.line == start.line
            && at.column <= start.column
        {
            return SeekPoint {
                offset: offset.saturating_sub(CHUNK_BYTES),
                context_end: offset,
                at,
            };
        }
        let earlier = self.marks.partition_point(|it| it.breaks + 1 < start.line);
        let mark = earlier.saturating_sub(2);
        SeekPoint {
            offset: mark as u64 * self.stride,
            context_end: 0,
            at: Position::start_of(self.marks.get(mark).map_or(1, |it| it.breaks + 1)),
        }
    }

    pub fn set_bookmark(&self, offset: u64, at: Position) {
        *lock(&self.bookmark) = Some((offset, at));
    }

    /// The characters from `offset` to the end, if there is a mark there.
    pub fn chars_from(&self, offset: u64) -> Option<usize> {
        let mark = self.marks.get((offset / self.stride) as usize)?;
        offset
            .is_multiple_of(self.stride)
            .then(|| self.total.chars - mark.chars)
    }
}

impl Mark {
    /// Counts `bytes` without decoding them, and returns whether they end a line. A CR counts as no character.
    fn advance(&mut self, bytes: &[u8], encoding: &'static Encoding) -> bool {
        if encoding != UTF_8 {
            let decode = match encoding == UTF_16LE {
                true => u16::from_le_bytes,
                false => u16::from_be_bytes,
            };
            let mut units = bytes.as_chunks().0.iter().map(|pair| decode(*pair));
            let is_shown = |unit: &u16| !matches!(unit, 0x0D | 0xDC00..=0xDFFF);
            self.breaks += units.clone().filter(|unit| *unit == 0x0A).count();
            self.chars += units.clone().filter(is_shown).count();
            return units.next_back() == Some(0x0A);
        }
        // Sums that fit in a byte compile to vector instructions.
        let is_first_byte = |byte: &u8| u8::from(!(0x80..0xC0).contains(byte));
        let first_bytes = |piece: &[u8]| usize::from(piece.iter().map(is_first_byte).sum::<u8>());
        self.chars += match bytes.is_ascii() {
            true => bytes.len(),
            false => bytes.chunks(224).map(first_bytes).sum(),
        };
        self.chars -= memchr::memchr_iter(b'\r', bytes).count();
        self.breaks += memchr::memchr_iter(b'\n', bytes).count();
        bytes.ends_with(b"\n")
    }
}

/// A file's device, inode, size and time of change.
type Stamp = (u64, u64, u64, SystemTime);

/// The indexes of the latest large files, so that paging through one scans it only once.
#[derive(Default)]
pub(super) struct LineIndexCache(Mutex<VecDeque<(Stamp, Arc<LineIndex>)>>);

impl LineIndexCache {
    /// `None` for a binary file. One of up to `hashed_bytes` gets a fingerprint.
    pub fn of(
        &self,
        file: &File,
        hashed_bytes: usize,
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<Option<Arc<LineIndex>>> {
        let metadata = file.metadata()?;
        let size = metadata.len();
        let changed = changed_at(&metadata);
        let stamp = (metadata.dev(), metadata.ino(), size, changed);
        if let Some((_, index)) = lock(&self.0).iter().find(|(kept, _)| *kept == stamp) {
            return Ok(Some(index.clone()));
        }
        // A second change within one tick of the file system's clock would leave the stamp as it is.
        let tick = Duration::from_millis(if metadata.ctime_nsec() == 0 { 2000 } else { 20 });
        let is_settled = changed.elapsed().is_ok_and(|age| age > tick);
        let index =
            LineIndex::new(file, size, size <= hashed_bytes as u64, is_wanted)?.map(Arc::new);
        if let Some(index) = index.clone().filter(|_| is_settled && size > CHUNK_BYTES) {
            let mut kept = lock(&self.0);
            kept.push_front((stamp, index));
            kept.truncate(MOST_KEPT);
        }
        Ok(index)
    }
}
