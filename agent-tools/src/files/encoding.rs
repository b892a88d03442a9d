//! Between a file's bytes and its text.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

use agent_core::tool::ToolError;
use encoding_rs::{CoderResult, Encoding, UTF_8, UTF_16LE};

use super::call::Result;

/// How much of a file decides whether it is text.
const SAMPLE_BYTES: usize = 8 * 1024;
const CHUNK_BYTES: u64 = 64 * 1024;

/// Whether the file that begins with `head` has a NUL character early on.
pub(super) fn is_binary(head: &[u8]) -> bool {
    let head = &head[..head.len().min(SAMPLE_BYTES)];
    memchr::memchr(0, head).is_some() && UTF_8.decode(head).0.contains('\0')
}

/// What [`stream`] found a file to be.
#[derive(PartialEq)]
pub(super) enum Content {
    Text,
    /// Text in which undecodable bytes became U+FFFD.
    LossyText,
    Binary,
}

/// Hands over a file piece by piece, as bytes and as text, in constant memory. A binary file yields none.
pub(super) fn stream(
    mut file: impl Read,
    mut take: impl FnMut(&[u8], &str),
) -> io::Result<Content> {
    let (mut bytes, mut text) = (
        Vec::new(),
        String::with_capacity(3 * CHUNK_BYTES as usize + 16),
    );
    let (mut decoder, mut content) = (UTF_8.new_decoder(), Content::Text);
    file.by_ref().take(CHUNK_BYTES).read_to_end(&mut bytes)?;
    if is_binary(&bytes) {
        return Ok(Content::Binary);
    }
    loop {
        let (result, _, lossy) = decoder.decode_to_string(&bytes, &mut text, bytes.is_empty());
        debug_assert_eq!(
            result,
            CoderResult::InputEmpty,
            "a byte decodes to three at most"
        );
        if lossy {
            content = Content::LossyText;
        }
        take(&bytes, &text);
        if bytes.is_empty() {
            return Ok(content);
        }
        bytes.clear();
        text.clear();
        file.by_ref().take(CHUNK_BYTES).read_to_end(&mut bytes)?;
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
            return Err(ToolError::new(
                "binary_file",
                format!("{path:?} is binary, so it has no text to edit."),
            ));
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
