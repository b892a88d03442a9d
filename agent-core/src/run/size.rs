//! About how many bytes the parts of a request take.

use serde_json::Value;

use crate::message::{Message, ToolCall};
use crate::tool::ToolSpec;

pub(super) const BYTES_AROUND_A_MESSAGE: usize = 16;
/// Its id stands in both the call and the result, each within the protocol's own fields.
const BYTES_AROUND_A_CALL: usize = 120;
const BYTES_AN_IMAGE_COUNTS_AS: usize = 4000;

pub(super) fn size(messages: &[Message]) -> usize {
    messages.iter().map(message_size).sum()
}

pub(super) fn message_size(message: &Message) -> usize {
    BYTES_AROUND_A_MESSAGE
        + match message {
            Message::User(user) => user.text.len() + user.images.len() * BYTES_AN_IMAGE_COUNTS_AS,
            Message::Tool(result) => result.text().len(),
            Message::Assistant(turn) => {
                turn.text.len()
                    + turn.reasoning.len()
                    + turn.calls.iter().map(call_size).sum::<usize>()
            }
        }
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
