//! Writes a body as JSON without copying the long results and the images of its history.
//!
//! The serializer hands over each of those as the very slice that the history holds, so its address identifies it.
//! A slice that is not recognised is copied, which gives the same bytes.

use std::{io, ptr};

use agent_core::message::Message;
use agent_core::provider::{ErrorKind, ProviderError};
use serde::Serialize;

use crate::model::http::{Payload, Shared};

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
    Ok(Payload::new(writer.copied, writer.insertions))
}

struct Writer {
    /// The long texts of the history, in the order of their addresses.
    shared: Vec<(*const [u8], Shared)>,
    copied: Vec<u8>,
    insertions: Vec<(usize, Shared)>,
}

impl Writer {
    fn new(history: &[Message]) -> Self {
        let results = history.iter().filter_map(|message| match message {
            Message::Tool(result) => Some(Shared::Result(result.clone())),
            _ => None,
        });
        let images = history.iter().flat_map(Message::images);
        let texts = results.chain(images.cloned().map(Shared::Image));
        let mut shared = Vec::from_iter(texts.map(|text| (ptr::from_ref(text.as_bytes()), text)));
        shared.retain(|(slice, _)| slice.len() >= LEAST_SHARED_BYTES);
        shared.sort_unstable_by_key(|(slice, _)| slice.addr());
        Self {
            insertions: Vec::with_capacity(shared.len()),
            shared,
            copied: Vec::with_capacity(history.len() * USUAL_COPIED_BYTES),
        }
    }

    #[inline(never)]
    fn add_long(&mut self, bytes: &[u8]) {
        let address = bytes.as_ptr().addr();
        let index = self.shared.partition_point(|(it, _)| it.addr() < address);
        match self.shared.get(index) {
            Some((slice, text)) if ptr::eq(*slice, bytes) => {
                self.insertions.push((self.copied.len(), text.clone()));
            }
            _ => self.copied.extend_from_slice(bytes),
        }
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
    use agent_core::message::{Image, ToolCall, ToolResult};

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

        let pieces = Vec::from_iter(payload.pieces());
        assert_eq!(pieces.concat(), serde_json::to_vec(&body).unwrap());
        let is_shared = |text: &str| pieces.iter().any(|piece| piece.as_ptr() == text.as_ptr());
        assert!(is_shared(result.model_json().get()));
        assert!(is_shared(image.base64()));
    }
}
