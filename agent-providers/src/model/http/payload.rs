//! The body of a request, in pieces that it shares with the history.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};

/// The bytes of a request that are still to be sent. A clone shares them.
#[derive(Clone)]
pub(in crate::model) struct Payload {
    pieces: VecDeque<Bytes>,
    bytes: usize,
}

impl Payload {
    pub fn new(pieces: Vec<Bytes>) -> Self {
        Self {
            bytes: pieces.iter().map(Bytes::len).sum(),
            pieces: pieces.into(),
        }
    }

    #[cfg(any(test, feature = "sigv4"))]
    pub fn pieces(&self) -> impl Iterator<Item = &Bytes> {
        self.pieces.iter()
    }
}

impl http_body::Body for Payload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let piece = self.pieces.pop_front();
        self.bytes -= piece.as_ref().map_or(0, Bytes::len);
        Poll::Ready(piece.map(Frame::data).map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.bytes == 0
    }

    /// It is exact, so the request has a `Content-Length`.
    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes as u64)
    }
}
