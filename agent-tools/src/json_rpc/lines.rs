//! Messages on a byte stream, one to a line.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use super::buffer::{MessageBuffer, RawMessage, without_bom};

const READ_BYTES: usize = 64 << 10;

/// Passes over blank lines, and takes a last line without its line break.
pub(crate) struct Lines<R> {
    reader: BufReader<R>,
    line: MessageBuffer,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R, max_bytes: usize) -> Self {
        Self {
            reader: BufReader::with_capacity(READ_BYTES, reader),
            line: MessageBuffer::new(max_bytes),
        }
    }

    /// The next message, or `None` at the end of the input. Dropping the future loses nothing.
    pub async fn next(&mut self) -> io::Result<Option<RawMessage>> {
        loop {
            let bytes = self.reader.fill_buf().await?;
            if bytes.is_empty() {
                return Ok(self.end_line());
            }
            let line_break = memchr::memchr(b'\n', bytes);
            let length = line_break.unwrap_or(bytes.len());
            self.line.push(&bytes[..length]);
            self.reader.consume(length);
            if line_break.is_some() {
                self.reader.consume(1);
                if let Some(message) = self.end_line() {
                    return Ok(Some(message));
                }
            }
        }
    }

    fn end_line(&mut self) -> Option<RawMessage> {
        match self.line.take() {
            RawMessage::Whole(line) if without_bom(&line).trim_ascii().is_empty() => None,
            message => Some(message),
        }
    }
}
