//! Writes a body as JSON without copying the long results and the images of its history.
//!
//! The serializer hands over each of those as the very slice that the history holds, so its address identifies it.
//! A slice that is not recognised is copied, which gives the same bytes.

use std::io;

use agent_core::message::{Image, Message, ToolResult};
use agent_core::provider::{ErrorKind, ProviderError};
use bytes::Bytes;
use serde::Serialize;

use crate::model::http::Payload;

/// A shorter text is cheaper to copy than to share.
const LEAST_SHARED_BYTES: usize = 512;
/// About what is left of a message without its shared texts.
const USUAL_COPIED_BYTES: usize = 128;

/// `body` as JSON. It must have been made from `history`, or nothing is shared.
pub(super) fn write(body: &impl Serialize, history: &[Message]) -> Result<Payload, ProviderError> {
    let mut writer = Writer::new(history);
    serde_json::to_writer(&mut writer, body).map_err(|error| {
        ProviderError::new(
            ErrorKind::Permanent,
            format!("cannot encode the request: {error}"),
        )
    })?;
    Ok(Payload::new(writer.into_pieces()))
}

/// Keeps a text of the history alive while it is sent.
enum Shared {
    Result(ToolResult),
    Image(Image),
}

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Result(result) => result.model_json().get().as_bytes(),
            Self::Image(image) => image.base64().as_bytes(),
        }
    }
}

struct Writer {
    /// In the order of their addresses.
    shared: Vec<Bytes>,
    copied: Vec<u8>,
    /// Each shared text, and where it belongs among the copied bytes.
    insertions: Vec<(usize, Bytes)>,
}

impl Writer {
    fn new(history: &[Message]) -> Self {
        let results = history.iter().filter_map(|message| match message {
            Message::Tool(result) => Some(Shared::Result(result.clone())),
            _ => None,
        });
        let images = history.iter().flat_map(Message::images);
        let texts = results.chain(images.cloned().map(Shared::Image));
        let long = texts.filter(|text| text.as_ref().len() >= LEAST_SHARED_BYTES);
        let mut shared = Vec::from_iter(long.map(Bytes::from_owner));
        shared.sort_unstable_by_key(|text| text.as_ptr());
        Self {
            insertions: Vec::with_capacity(shared.len()),
            shared,
            copied: Vec::with_capacity(history.len() * USUAL_COPIED_BYTES),
        }
    }

    #[inline(never)]
    fn add_long(&mut self, bytes: &[u8]) {
        let index = self
            .shared
            .partition_point(|it| it.as_ptr() < bytes.as_ptr());
        match self
            .shared
            .get(index)
            .filter(|it| std::ptr::eq(&it[..], bytes))
        {
            Some(text) => self.insertions.push((self.copied.len(), text.clone())),
            None => self.copied.extend_from_slice(bytes),
        }
    }

    fn into_pieces(self) -> Vec<Bytes> {
        let mut rest = Bytes::from(self.copied);
        let mut pieces = Vec::with_capacity(2 * self.insertions.len() + 1);
        let mut start = 0;
        for (place, text) in self.insertions {
            pieces.push(rest.split_to(place - start));
            pieces.push(text);
            start = place;
        }
        pieces.push(rest);
        pieces
    }
}

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    /// Most writes are a byte or two of punctuation, which inlining turns into plain stores.
    #[inline(always)]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match bytes.len() {
            ..LEAST_SHARED_BYTES => self.copied.extend_from_slice(bytes),
            _ => self.add_long(bytes),
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use agent_core::message::ToolCall;

    use super::super::body::DataUrl;
    use super::*;

    #[test]
    fn long_results_and_images_are_not_copied() {
        let call = ToolCall::new("read", serde_json::json!({}));
        let image = Image::new("image/png", &[7; 1000]);
        let text = "a line\n".repeat(100);
        let result = ToolResult::success(&call, &text).with_images(vec![image.clone()]);
        let history = [Message::Tool(result.clone())];
        let body = (result.model_json(), &text, DataUrl(&image), image.base64());

        let payload = write(&body, &history).unwrap();

        let pieces = Vec::from_iter(payload.pieces().map(|piece| &piece[..]));
        assert_eq!(pieces.concat(), serde_json::to_vec(&body).unwrap());
        let is_shared = |text: &str| pieces.iter().any(|piece| piece.as_ptr() == text.as_ptr());
        assert!(is_shared(result.model_json().get()));
        assert!(is_shared(image.base64()));
    }
}
