//! Writes a body as JSON without copying the long results and the images of its history.
//!
//! The serializer hands over each of those as the very slice that the history holds, so its address identifies it.
//! A slice that is not recognised is copied, which gives the same bytes.

use std::sync::Arc;
use std::{io, ptr};

use agent_core::message::Message;
use agent_core::provider::{ErrorKind, ProviderError};
use serde::Serialize;

use crate::model::http::{Payload, Pieces, Shared};

/// A shorter text is cheaper to copy than to share.
const LEAST_SHARED_BYTES: usize = 512;

/// A JSON object whose last field lists the history.
pub(super) struct Body<F, E> {
    /// The other fields, as an object.
    pub fields: F,
    pub list_name: &'static str,
    /// An entry that stands before the history.
    pub system: Option<E>,
    /// The last entries of the history.
    pub entries: Vec<E>,
}

impl<F: Serialize, E: Serialize> Body<F, E> {
    /// `prefix` holds the entries before [`entries`](Self::entries), which were made from `messages`.
    pub fn write(
        &self,
        prefix: Arc<Pieces>,
        messages: &[Message],
    ) -> Result<Payload, ProviderError> {
        let mut head = Pieces::default();
        serde_json::to_writer(&mut head.copied, &self.fields).map_err(unencodable)?;
        head.copied.pop_if(|last| *last == b'}');
        if head.copied != b"{" {
            head.copied.push(b',');
        }
        head.copied
            .extend(format!("\"{}\":[", self.list_name).bytes());
        append_entries(&mut head, self.system.as_slice(), &[])?;

        let mut tail = Pieces::default();
        append_entries(&mut tail, &self.entries, messages)?;
        let mut parts = [Arc::new(head), prefix, Arc::new(tail)];
        close_list(&mut parts);
        Ok(Payload::new(parts.into()))
    }
}

/// Ends the list and the object, in place of the comma after the last entry.
fn close_list(parts: &mut [Arc<Pieces>]) {
    if let Some(last) = parts.iter_mut().rfind(|part| !part.copied.is_empty()) {
        let copied = &mut Arc::make_mut(last).copied;
        copied.pop_if(|last| *last == b',');
        copied.extend(b"]}");
    }
}

/// Adds each entry and a comma. They must have been made from `messages`, or nothing is shared.
pub(super) fn append_entries(
    pieces: &mut Pieces,
    entries: &[impl Serialize],
    messages: &[Message],
) -> Result<(), ProviderError> {
    let mut writer = Writer::new(pieces, messages);
    for entry in entries {
        serde_json::to_writer(&mut writer, entry).map_err(unencodable)?;
        writer.pieces.copied.push(b',');
    }
    Ok(())
}

fn unencodable(error: serde_json::Error) -> ProviderError {
    let message = format!("cannot encode the request: {error}");
    ProviderError::new(ErrorKind::Permanent, message)
}

struct Writer<'a> {
    pieces: &'a mut Pieces,
    /// The long texts of the messages, in the order of their addresses.
    shared: Vec<(*const [u8], Shared)>,
}

impl<'a> Writer<'a> {
    fn new(pieces: &'a mut Pieces, messages: &[Message]) -> Self {
        let results = messages.iter().filter_map(|message| match message {
            Message::Tool(result) => Some(Shared::Result(result.clone())),
            _ => None,
        });
        let images = messages.iter().flat_map(Message::images);
        let texts = results.chain(images.cloned().map(Shared::Image));
        let mut shared = Vec::from_iter(texts.map(|text| (ptr::from_ref(text.as_bytes()), text)));
        shared.retain(|(slice, _)| slice.len() >= LEAST_SHARED_BYTES);
        shared.sort_unstable_by_key(|(slice, _)| slice.addr());
        Self { pieces, shared }
    }

    #[inline(never)]
    fn add_long(&mut self, bytes: &[u8]) {
        let address = bytes.as_ptr().addr();
        let index = self.shared.partition_point(|(it, _)| it.addr() < address);
        match self.shared.get(index) {
            Some((slice, text)) if ptr::eq(*slice, bytes) => self.pieces.insert(text.clone()),
            _ => self.pieces.copied.extend_from_slice(bytes),
        }
    }
}

impl io::Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    /// Most writes are a byte or two of punctuation, which inlining turns into plain stores.
    #[inline(always)]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match bytes.len() {
            ..LEAST_SHARED_BYTES => self.pieces.copied.extend_from_slice(bytes),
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
    use serde_json::{Value, json};

    use super::super::body::DataUrl;
    use super::*;

    #[test]
    fn long_results_and_images_are_not_copied() {
        let call = ToolCall::new("read", json!({}));
        let image = Image::new("image/png", &[7; 1000]);
        let text = "a line\n".repeat(100);
        let result = ToolResult::success(&call, &text).with_images(vec![image.clone()]);
        let entry = (result.model_json(), &text, DataUrl(&image), image.base64());
        let expected = json!({"model": "m", "list": [entry]}).to_string();
        let body = Body {
            fields: json!({"model": "m"}),
            list_name: "list",
            system: None,
            entries: vec![entry],
        };

        let history = [Message::Tool(result.clone())];
        let payload = body.write(Arc::default(), &history).unwrap();

        let pieces = Vec::from_iter(payload.pieces());
        assert_eq!(pieces.concat(), expected.as_bytes());
        let is_shared = |text: &str| pieces.iter().any(|piece| piece.as_ptr() == text.as_ptr());
        assert!(is_shared(result.model_json().get()));
        assert!(is_shared(image.base64()));
    }

    #[test]
    fn any_part_of_a_body_may_be_empty() {
        for parts in 0..16 {
            let part = |bit: u8| (parts & (1 << bit) != 0).then_some(bit);
            let fields = Value::from_iter(part(0).map(|value| ("field", value)));
            let mut prefix = Pieces::default();
            append_entries(&mut prefix, part(2).as_slice(), &[]).unwrap();
            let body = Body {
                fields: fields.clone(),
                list_name: "list",
                system: part(1),
                entries: Vec::from_iter(part(3)),
            };

            let payload = body.write(prefix.into(), &[]).unwrap();

            let mut expected = fields;
            expected["list"] = (1..=3).filter_map(part).collect();
            let written = Vec::from_iter(payload.pieces()).concat();
            assert_eq!(written, expected.to_string().as_bytes());
        }
    }
}
