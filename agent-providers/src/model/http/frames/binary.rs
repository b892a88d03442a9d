//! AWS's event stream. Each frame becomes JSON: `{EVENT: PAYLOAD}`, or `{"error": …}`.

use bytes::{Buf, BytesMut};
use serde_json::{Value, json};

use super::Frame;

/// Two lengths and their checksum.
const PRELUDE_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;
/// Far above any event of a model's, and within what the format allows.
const MAX_FRAME_BYTES: usize = 16 << 20;
const STRING: u8 = 7;

/// Takes the first frame off `unread`, if all of it has come.
pub(super) fn take(unread: &mut BytesMut) -> Result<Option<Frame>, &'static str> {
    let Some(mut prelude) = unread.get(..PRELUDE_BYTES) else {
        return Ok(None);
    };
    checked(prelude).ok_or("the checksum of a frame's length is wrong")?;
    let total = prelude.get_u32() as usize;
    let header_bytes = prelude.get_u32() as usize;
    if total > MAX_FRAME_BYTES {
        return Err("a frame is over the limit of 16 MiB");
    }
    if total < header_bytes.saturating_add(PRELUDE_BYTES + CHECKSUM_BYTES) {
        return Err("a frame is shorter than its parts");
    }
    let Some(frame) = unread.get(..total) else {
        return Ok(None);
    };
    let content = checked(frame).ok_or("the checksum of a frame is wrong")?;
    let (headers, payload) = content[PRELUDE_BYTES..].split_at(header_bytes);
    let data = as_json(
        &strings_in(headers).ok_or("a frame's headers are malformed")?,
        payload,
    );
    unread.advance(total);
    Ok(Some(Frame {
        data: data.into(),
        is_error: false,
    }))
}

/// `bytes` without the checksum at their end, if that is right.
fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (content, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(content) == u32::from_be_bytes(*checksum)).then_some(content)
}

/// The names and values of the headers that are strings.
fn strings_in(mut headers: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    let mut strings = Vec::new();
    while let Ok(name_bytes) = headers.try_get_u8() {
        let name = headers.split_off(..usize::from(name_bytes))?;
        let kind = headers.try_get_u8().ok()?;
        let value_bytes = match kind {
            0 | 1 => 0,
            2 => 1,
            3 => 2,
            4 => 4,
            5 | 8 => 8,
            6 | STRING => headers.try_get_u16().ok()?.into(),
            9 => 16,
            _ => return None,
        };
        let value = headers.split_off(..value_bytes)?;
        strings.extend((kind == STRING).then_some((name, value)));
    }
    Some(strings)
}

fn as_json(headers: &[(&[u8], &[u8])], payload: &[u8]) -> Vec<u8> {
    let header = |wanted: &str| {
        let (_, value) = headers
            .iter()
            .find(|(name, _)| *name == wanted.as_bytes())?;
        Some(String::from_utf8_lossy(value))
    };
    let error = match header(":message-type").as_deref() {
        Some("error") => {
            json!({"type": header(":error-code"), "message": header(":error-message")})
        }
        Some("exception") => {
            let body: Value = serde_json::from_slice(payload).unwrap_or_default();
            let message = ["originalMessage", "message", "Message"]
                .into_iter()
                .find_map(|name| body[name].as_str());
            let message = message.map_or_else(|| String::from_utf8_lossy(payload), Into::into);
            json!({"type": header(":exception-type"), "message": message})
        }
        _ => {
            let start = format!("{{{}:", json!(header(":event-type").unwrap_or_default()));
            return [
                start.as_bytes(),
                if payload.is_empty() { b"{}" } else { payload },
                b"}",
            ]
            .concat();
        }
    };
    json!({"type": "error", "error": error})
        .to_string()
        .into_bytes()
}
