use std::sync::Arc;
use std::time::Duration;
use std::{future, io};

use tokio::io::{AsyncWrite, AsyncWriteExt};

/// A scripted answer: what to send, at what pace, and how it ends. Clones share the body.
#[derive(Debug, Clone)]
pub struct Response {
    status: u16,
    headers: Vec<(String, String)>,
    pieces: Arc<[Vec<u8>]>,
    chunked: bool,
    delay: Duration,
    pause: Duration,
    ending: Ending,
}

#[derive(Debug, Clone, PartialEq)]
enum Ending {
    Complete,
    Repeat(Arc<[u8]>),
    Stall,
    Drop,
    DropBeforeHead,
}

impl Response {
    /// An empty response with this status.
    pub fn new(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            pieces: Arc::default(),
            chunked: false,
            delay: Duration::ZERO,
            pause: Duration::ZERO,
            ending: Ending::Complete,
        }
    }

    /// A 200 with this content type and body.
    pub fn ok(content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self::new(200)
            .header("content-type", content_type)
            .body(body)
    }

    /// A 200 of `text/plain`.
    pub fn text(body: impl Into<Vec<u8>>) -> Self {
        Self::ok("text/plain", body)
    }

    /// A 200 of `application/json`.
    pub fn json(body: &serde_json::Value) -> Self {
        Self::ok("application/json", body.to_string())
    }

    /// A redirect to `location`.
    pub fn redirect(status: u16, location: &str) -> Self {
        Self::new(status).header("location", location)
    }

    /// Closes the connection without sending a byte.
    pub fn hang_up() -> Self {
        Self {
            ending: Ending::DropBeforeHead,
            ..Self::new(200)
        }
    }

    /// Never sends a byte, and keeps the connection open.
    pub fn silence() -> Self {
        Self::new(200).delay(Duration::MAX)
    }

    /// Replaces the status.
    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// Adds a header. A `content-length` given here replaces the server's own framing, and may lie.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }

    /// Sends this body whole, with its length.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self {
            pieces: [body.into()].into(),
            ..self
        }
    }

    /// Sends a chunked body, one write for each piece.
    pub fn chunks(self, pieces: impl IntoIterator<Item: Into<Vec<u8>>>) -> Self {
        let pieces = pieces.into_iter().map(Into::into).collect();
        Self {
            pieces,
            chunked: true,
            ..self
        }
    }

    /// Cuts the body given so far into chunks of `size` bytes, one write each.
    pub fn split(self, size: usize) -> Self {
        let body = self.pieces.concat();
        self.chunks(body.chunks(size))
    }

    /// Waits this long before the head.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Waits this long after each chunk.
    pub fn trickle(self, pause: Duration) -> Self {
        Self {
            pause,
            chunked: true,
            ..self
        }
    }

    /// After the body, repeats `piece` until the client hangs up.
    pub fn endless(self, piece: impl Into<Vec<u8>>) -> Self {
        Self {
            ending: Ending::Repeat(piece.into().into()),
            chunked: true,
            ..self
        }
    }

    /// After the body, goes quiet without ending it.
    pub fn then_stall(self) -> Self {
        Self {
            ending: Ending::Stall,
            chunked: true,
            ..self
        }
    }

    /// After the body, closes the connection without ending it.
    pub fn then_drop(self) -> Self {
        Self {
            ending: Ending::Drop,
            chunked: true,
            ..self
        }
    }

    /// Returns whether the connection can serve another request.
    pub(crate) async fn write(&self, output: &mut (impl AsyncWrite + Unpin)) -> io::Result<bool> {
        wait(self.delay).await;
        if self.ending == Ending::DropBeforeHead {
            return Ok(false);
        }
        let own_length = self
            .headers
            .iter()
            .any(|(name, _)| name == "content-length");
        let mut head = format!("HTTP/1.1 {} Scripted\r\n", self.status);
        head.extend(
            self.headers
                .iter()
                .map(|(name, value)| format!("{name}: {value}\r\n")),
        );
        head += &match (own_length, self.chunked) {
            (true, _) => "\r\n".into(),
            (false, true) => "transfer-encoding: chunked\r\n\r\n".into(),
            (false, false) => format!(
                "content-length: {}\r\n\r\n",
                self.pieces.first().map_or(0, Vec::len)
            ),
        };
        if !self.chunked {
            send(
                output,
                &[
                    head.as_bytes(),
                    self.pieces.first().map_or(&[], Vec::as_slice),
                ],
            )
            .await?;
            return Ok(true);
        }
        send(output, &[head.as_bytes()]).await?;
        // An empty chunk would end the body.
        for piece in self.pieces.iter().filter(|piece| !piece.is_empty()) {
            self.write_piece(output, piece, !own_length).await?;
        }
        match &self.ending {
            Ending::Complete if own_length => Ok(true),
            Ending::Complete => send(output, &[b"0\r\n\r\n"]).await.map(|()| true),
            Ending::Repeat(piece) => loop {
                self.write_piece(output, piece, !own_length).await?;
            },
            Ending::Stall => future::pending().await,
            Ending::Drop | Ending::DropBeforeHead => Ok(false),
        }
    }

    async fn write_piece(
        &self,
        output: &mut (impl AsyncWrite + Unpin),
        piece: &[u8],
        framed: bool,
    ) -> io::Result<()> {
        if framed {
            send(
                output,
                &[format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"],
            )
            .await?;
        } else {
            send(output, &[piece]).await?;
        }
        wait(self.pause).await;
        Ok(())
    }
}

async fn send(output: &mut (impl AsyncWrite + Unpin), parts: &[&[u8]]) -> io::Result<()> {
    output.write_all(&parts.concat()).await?;
    output.flush().await
}

/// Even a zero sleep lasts until the timer's next tick, which would show in benchmarks.
async fn wait(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}
