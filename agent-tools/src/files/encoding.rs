//! Between a file's bytes and its text.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use agent_core::text::{RedactStream, Redactor};
use agent_core::tool::ToolError;
use encoding_rs::{CoderResult, Decoder, Encoding, UTF_8, UTF_16LE};

use super::error::Result;

pub(super) const BOM: char = '\u{FEFF}';
/// How much of a file decides whether it is text.
const SAMPLE_BYTES: usize = 8 * 1024;
/// It is more than a redactor looks back, so one chunk is context enough.
pub(super) const CHUNK_BYTES: u64 = 64 * 1024;
/// How much text goes to the redactor at once.
const DECODED_BYTES: usize = 8 * 1024;

/// Whether the file that begins with `head` has a NUL character early on.
pub(super) fn is_binary(head: &[u8]) -> bool {
    let head = &head[..head.len().min(SAMPLE_BYTES)];
    memchr::memchr(0, head).is_some() && UTF_8.decode(head).0.contains('\0')
}

/// The line of the first NUL, in a binary file that is otherwise text.
pub(super) fn stray_nul(head: &[u8]) -> Option<usize> {
    let before = &head[..memchr::memchr(0, head)?];
    let is_text = str::from_utf8(before).is_ok();
    is_text.then(|| memchr::memchr_iter(b'\n', before).count() + 1)
}

pub(super) fn encoding_of(head: &[u8]) -> &'static Encoding {
    Encoding::for_bom(head).map_or(UTF_8, |(encoding, _)| encoding)
}

/// Fills `chunk` from `offset`. It is short only at `end`, or at the end of the file.
pub(super) fn read_chunk(
    file: &File,
    offset: u64,
    end: u64,
    chunk: &mut Vec<u8>,
) -> io::Result<()> {
    chunk.resize(end.saturating_sub(offset).min(CHUNK_BYTES) as usize, 0);
    let mut filled = 0;
    while filled < chunk.len() {
        match file.read_at(&mut chunk[filled..], offset + filled as u64)? {
            0 => chunk.truncate(filled),
            read => filled += read,
        }
    }
    Ok(())
}

/// Some of a file's bytes as text without secrets, piece by piece and in constant memory.
pub(super) struct RedactedText<'a> {
    file: &'a File,
    unread: Range<u64>,
    chunk: Vec<u8>,
    decoder: Decoder,
    /// `None` after the last piece.
    redaction: Option<RedactStream>,
    /// A CR at the end of a piece is held back, so that no CRLF is split.
    has_pending_cr: bool,
    is_lossy: bool,
    has_masked: bool,
}

impl<'a> RedactedText<'a> {
    pub fn new(
        file: &'a File,
        bytes: Range<u64>,
        encoding: &'static Encoding,
        redactor: &Redactor,
    ) -> Self {
        Self {
            file,
            decoder: match bytes.start {
                0 => encoding.new_decoder_with_bom_removal(),
                _ => encoding.new_decoder_without_bom_handling(),
            },
            unread: bytes,
            chunk: Vec::new(),
            redaction: Some(redactor.stream()),
            has_pending_cr: false,
            is_lossy: false,
            has_masked: false,
        }
    }

    /// The next byte to be read.
    pub fn offset(&self) -> u64 {
        self.unread.start
    }

    /// Makes the next piece the last, with only what was held back.
    pub fn stop(&mut self) {
        self.unread.end = self.unread.start;
    }

    /// Whether undecodable bytes became U+FFFD.
    pub fn is_lossy(&self) -> bool {
        self.is_lossy
    }

    pub fn has_masked(&self) -> bool {
        self.has_masked
    }

    pub fn next_piece(&mut self) -> io::Result<Option<String>> {
        let Some(mut redaction) = self.redaction.take() else {
            return Ok(None);
        };
        read_chunk(
            self.file,
            self.unread.start,
            self.unread.end,
            &mut self.chunk,
        )?;
        self.unread.start += self.chunk.len() as u64;
        let is_last = self.chunk.is_empty();

        let mut piece = String::from(if self.has_pending_cr { "\r" } else { "" });
        piece.reserve(self.chunk.len());
        self.decode_chunk(is_last, |text| redaction.push(text, &mut piece));
        if is_last {
            redaction.flush(&mut piece);
        }
        self.has_masked = redaction.has_masked();
        if is_last {
            return Ok(Some(piece));
        }
        self.has_pending_cr = piece.ends_with('\r');
        piece.truncate(piece.len() - usize::from(self.has_pending_cr));
        self.redaction = Some(redaction);
        Ok(Some(piece))
    }

    /// Decodes a little at a time, because larger buffers cost each read its page faults.
    fn decode_chunk(&mut self, is_last: bool, mut on_text: impl FnMut(&str)) {
        let mut text = String::with_capacity(DECODED_BYTES);
        let mut rest = self.chunk.as_slice();
        loop {
            let (result, read, is_lossy) = self.decoder.decode_to_string(rest, &mut text, is_last);
            self.is_lossy |= is_lossy;
            on_text(&text);
            if result == CoderResult::InputEmpty {
                return;
            }
            rest = &rest[read..];
            text.clear();
        }
    }
}

/// The text of a whole file, to show and never to save.
pub(super) fn lossy_text(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// A text file opened for change. Encoding it again gives back every byte that was not edited.
pub(super) struct Document {
    bom: Vec<u8>,
    encoding: &'static Encoding,
    /// UTF-8 for a UTF-16 file. For any other, the file's own bytes, valid or not.
    pub body: Vec<u8>,
}

impl Document {
    pub fn open(path: &Path, bytes: &[u8]) -> Result<Self> {
        if is_binary(bytes) {
            let cause = stray_nul(bytes).map(|line| format!(" (line {line} has a NUL byte)"));
            let text = format!(
                "{path:?} is binary{}, so it has no text to edit. Use a command, or write the whole file.",
                cause.unwrap_or_default()
            );
            return Err(ToolError::new("binary_file", text));
        }
        let (encoding, bom_length) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let (bom, body) = bytes.split_at(bom_length);
        let body = if encoding == UTF_8 {
            body.to_vec()
        } else {
            let text = encoding.decode_without_bom_handling_and_without_replacement(body);
            let damaged = || {
                format!("{path:?} is damaged UTF-16 and cannot be saved intact. Repair it first.")
            };
            text.ok_or_else(|| ToolError::new("unsupported_encoding", damaged()))?
                .into_owned()
                .into_bytes()
        };
        Ok(Self {
            bom: bom.into(),
            encoding,
            body,
        })
    }

    pub fn has_bom(&self) -> bool {
        !self.bom.is_empty()
    }

    pub fn is_utf16(&self) -> bool {
        self.encoding != UTF_8
    }

    pub fn into_bytes(self) -> Vec<u8> {
        if !self.is_utf16() {
            return [self.bom, self.body].concat();
        }
        let order = if self.encoding == UTF_16LE {
            u16::to_le_bytes
        } else {
            u16::to_be_bytes
        };
        self.bom
            .into_iter()
            .chain(
                String::from_utf8_lossy(&self.body)
                    .encode_utf16()
                    .flat_map(order),
            )
            .collect()
    }
}
