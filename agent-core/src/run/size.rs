//! About how many bytes the parts of a request take.

use serde::Serialize;
use serde_json::Value;

use crate::message::{Image, Message, ToolCall};
use crate::provider::Rate;
use crate::tool::ToolSpec;

pub(super) const BYTES_AROUND_A_MESSAGE: usize = 16;
/// Its id stands in both the call and the result, each within the protocol's own fields.
const BYTES_AROUND_A_CALL: usize = 120;
/// About a token for 750 pixels, up to the size to which most servers scale an image down.
const PIXELS_THAT_COUNT_AS_A_BYTE: u64 = 250;
const FEWEST_BYTES_OF_AN_IMAGE: u64 = 750;
const MOST_BYTES_OF_AN_IMAGE: u64 = 4800;
/// Models that bill by the pixel make a token of a square that is at least this wide.
const PATCH_SIDE: u32 = 28;
/// Models that bill by the image, or by a few tiles, take no more than this.
const MOST_TOKENS_OF_TILES: u64 = 6500;

pub(super) fn size(messages: &[Message]) -> usize {
    messages.iter().map(message_size).sum()
}

pub(super) fn message_size(message: &Message) -> usize {
    BYTES_AROUND_A_MESSAGE
        + images_size(message.images())
        + match message {
            Message::User(user) => user.text.len(),
            Message::Tool(result) => result.text_bytes(),
            Message::Assistant(turn) => {
                turn.text.len()
                    + turn.reasoning.len()
                    + turn.calls.iter().map(call_size).sum::<usize>()
            }
        }
}

/// The bytes of text that take about as many tokens as `images`.
pub(super) fn images_size(images: &[Image]) -> usize {
    images.iter().map(image_size).sum()
}

pub(super) fn image_size(image: &Image) -> usize {
    let pixels = image.dimensions().map_or(u64::MAX, |(width, height)| {
        u64::from(width) * u64::from(height)
    });
    let bytes = pixels / PIXELS_THAT_COUNT_AS_A_BYTE;
    bytes.clamp(FEWEST_BYTES_OF_AN_IMAGE, MOST_BYTES_OF_AN_IMAGE) as usize
}

/// How many tokens the images of `messages` can be billed as, beyond one for each byte of their size.
pub(super) fn uncounted_image_tokens(messages: &[Message], rates: &[Rate]) -> u64 {
    let stated = rates.iter().filter_map(|rate| rate.image_tokens);
    let least = stated.fold(MOST_TOKENS_OF_TILES, u64::max);
    let surcharge = |image: &Image| {
        let (width, height) = image.dimensions().unwrap_or_default();
        let patches =
            u64::from(width.div_ceil(PATCH_SIDE)) * u64::from(height.div_ceil(PATCH_SIDE));
        patches.max(least) - image_size(image) as u64
    };
    let images = messages.iter().flat_map(Message::images);
    images.map(surcharge).fold(0, u64::saturating_add)
}

/// The bytes of the model's turns that their size leaves out: encrypted reasoning, and the digits and escapes of
/// arguments.
pub(super) fn uncounted_turn_bytes(messages: &[Message]) -> usize {
    let surcharge = |message: &Message| {
        let Message::Assistant(turn) = message else {
            return 0;
        };
        let of_call =
            |call: &ToolCall| written_size(&call.arguments).saturating_sub(call_size(call));
        let of_calls: usize = turn.calls.iter().map(of_call).sum();
        of_calls + turn.opaque.as_ref().map_or(0, |it| written_size(it.data()))
    };
    messages.iter().map(surcharge).sum()
}

fn written_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

pub(super) fn call_size(call: &ToolCall) -> usize {
    let arguments = call.arguments.as_object().into_iter().flatten();
    BYTES_AROUND_A_CALL + call.name.len() + arguments.map(field_size).sum::<usize>()
}

pub(super) fn tool_size(tool: &ToolSpec) -> usize {
    tool.name.len() + tool.description.len() + json_size(&tool.parameters)
}

fn field_size((name, value): (&String, &Value)) -> usize {
    name.len() + json_size(value)
}

/// About the length of `value` as JSON, without writing it.
fn json_size(value: &Value) -> usize {
    4 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(json_size).sum(),
        Value::Object(fields) => fields.iter().map(field_size).sum(),
        _ => 0,
    }
}
