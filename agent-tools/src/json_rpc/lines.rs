//! Messages on a byte stream, one to a line.

use std::io;

use agent_core::message::JsonObject;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use super::message::{Refusal, parse, without_bom};

const BUFFER_BYTES: usize = 64 << 10;
/// How much of an oversized line's end is searched for its id.
const TAIL_BYTES: usize = 512;

/// Takes byte order marks, CRLF, blank lines and a last line without its line break.
pub(crate) struct Lines<R> {
    reader: BufReader<R>,
    max_bytes: usize,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R, max_bytes: usize) -> Self {
        Self {
            reader: BufReader::with_capacity(BUFFER_BYTES, reader),
            max_bytes,
        }
    }

    /// The next message, or `None` at the end of the input. Dropping the future loses part of a line.
    pub async fn next(&mut self) -> io::Result<Option<Result<JsonObject, Refusal>>> {
        loop {
            let mut line = Vec::new();
            let most = self.max_bytes.saturating_add(1);
            if self.read_line(&mut line, most).await? == 0 {
                return Ok(None);
            }
            if line.len() > self.max_bytes && !line.ends_with(b"\n") {
                let tail = self.skip_rest_of(&line).await?;
                return Ok(Some(Err(Refusal::too_large(&line, &tail, self.max_bytes))));
            }
            if !without_bom(&line).trim_ascii().is_empty() {
                return Ok(Some(parse(&line)));
            }
        }
    }

    /// Returns the last bytes of the line.
    async fn skip_rest_of(&mut self, head: &[u8]) -> io::Result<Vec<u8>> {
        let mut tail = head[head.len().saturating_sub(TAIL_BYTES)..].to_vec();
        while !tail.ends_with(b"\n") && self.read_line(&mut tail, BUFFER_BYTES).await? > 0 {
            tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
        }
        Ok(tail)
    }

    async fn read_line(&mut self, line: &mut Vec<u8>, most: usize) -> io::Result<usize> {
        let mut bounded = (&mut self.reader).take(most as u64);
        bounded.read_until(b'\n', line).await
    }
}
