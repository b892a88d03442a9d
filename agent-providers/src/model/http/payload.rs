//! The body of a request, which shares its long texts with the history.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use agent_core::message::{Image, ToolResult};
use bytes::Bytes;
use http_body::{Frame, SizeHint};

/// Joining pieces costs less than sending each. A frame lives only until it is written.
const FRAME_BYTES: usize = 512 << 10;

/// A text of the history, which this keeps alive.
#[derive(Clone)]
pub(in crate::model) enum Shared {
    Result(ToolResult),
    Image(Image),
}

impl Shared {
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Result(result) => result.model_json().get().as_bytes(),
            Self::Image(image) => image.base64().as_bytes(),
        }
    }
}

/// Bytes with shared texts among them.
#[derive(Clone, Default)]
pub(in crate::model) struct Pieces {
    pub copied: Vec<u8>,
    /// Each shared text, and where it belongs among the copied bytes.
    insertions: Vec<(usize, Shared)>,
    shared_bytes: usize,
}

impl Pieces {
    /// Adds `text` after the bytes so far.
    pub fn insert(&mut self, text: Shared) {
        self.shared_bytes += text.as_bytes().len();
        self.insertions.push((self.copied.len(), text));
    }

    fn len(&self) -> usize {
        self.copied.len() + self.shared_bytes
    }

    /// Copied and shared pieces alternate. The first and the last are copied, and may be empty.
    fn get(&self, index: usize) -> Option<&[u8]> {
        let insertion = self.insertions.get(index / 2);
        if index % 2 == 1 {
            return insertion.map(|(_, text)| text.as_bytes());
        }
        let start = match index {
            0 => 0,
            _ => self.insertions.get(index / 2 - 1)?.0,
        };
        let end = insertion.map_or(self.copied.len(), |(place, _)| *place);
        Some(&self.copied[start..end])
    }
}

/// The bytes of a request that are still to be sent. A clone shares them.
#[derive(Clone)]
pub(in crate::model) struct Payload {
    parts: VecDeque<Arc<Pieces>>,
    /// In the first of the parts.
    next_piece: usize,
    sent_of_piece: usize,
    unsent: usize,
}

impl Payload {
    pub fn new(parts: VecDeque<Arc<Pieces>>) -> Self {
        Self {
            unsent: parts.iter().map(|part| part.len()).sum(),
            parts,
            next_piece: 0,
            sent_of_piece: 0,
        }
    }

    /// The whole body, in order. None of it may have been sent.
    #[cfg(any(test, feature = "sigv4"))]
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let parts = self.parts.iter();
        parts.flat_map(|part| (0..).map_while(|index| part.get(index)))
    }

    fn next_frame(&mut self) -> Option<Vec<u8>> {
        if self.unsent == 0 {
            return None;
        }
        let length = self.unsent.min(FRAME_BYTES);
        // With few sizes the allocator reuses a frame, where it would map new pages for each longer history.
        let mut frame = Vec::with_capacity(length.next_power_of_two());
        while frame.len() < length {
            let Some(piece) = self.parts.front()?.get(self.next_piece) else {
                self.parts.pop_front();
                self.next_piece = 0;
                continue;
            };
            let rest = &piece[self.sent_of_piece..];
            let room = length - frame.len();
            if rest.len() > room {
                frame.extend_from_slice(&rest[..room]);
                self.sent_of_piece += room;
            } else {
                frame.extend_from_slice(rest);
                self.next_piece += 1;
                self.sent_of_piece = 0;
            }
        }
        self.unsent -= length;
        Some(frame)
    }
}

impl http_body::Body for Payload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let frame = self.next_frame().map(Bytes::from);
        Poll::Ready(frame.map(Frame::data).map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.unsent == 0
    }

    /// It is exact, so the request has a `Content-Length`.
    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.unsent as u64)
    }
}

#[cfg(test)]
mod tests {
    use agent_core::message::ToolCall;

    use super::*;

    #[test]
    fn frames_spell_the_body_wherever_one_ends() {
        let call = ToolCall::new("read", serde_json::json!({}));
        let near_a_frame = FRAME_BYTES - 12..FRAME_BYTES + 2;
        for length in near_a_frame.chain([0, 3 * FRAME_BYTES]) {
            let text = String::from_iter(('a'..='w').cycle().take(length));
            let shared = Shared::Result(ToolResult::success(&call, &text));
            let part = |copied: &[&str]| {
                let mut pieces = Pieces::default();
                for before in copied {
                    pieces.copied.extend(before.bytes());
                    pieces.insert(shared.clone());
                }
                Arc::new(pieces)
            };
            let parts = [part(&["", "123"]), part(&[]), part(&["", "4567"])];
            let mut payload = Payload::new(parts.into());

            let expected = format!(r#""{text}"123"{text}""{text}"4567"{text}""#);
            assert_eq!(payload.unsent, expected.len());
            let frames = Vec::from_iter(std::iter::from_fn(|| payload.next_frame()));
            assert!(frames.iter().all(|frame| frame.len() <= FRAME_BYTES));
            assert!(frames.concat() == expected.as_bytes(), "{length}");
        }
    }
}
