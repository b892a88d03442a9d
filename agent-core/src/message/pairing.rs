//! The rule that every call has exactly one result, right after its turn.

use std::collections::HashMap;

use super::{ErrorCode, Message, ToolResult};

/// `messages` with each turn followed by one result for each of its calls, in order, and with no other results.
///
/// A call that has none gets one that says so.
pub fn paired(messages: Vec<Message>) -> Vec<Message> {
    let mut unclaimed = HashMap::new();
    let mut reversed = Vec::with_capacity(messages.len());
    for message in messages.into_iter().rev() {
        match &message {
            Message::Tool(result) => {
                unclaimed.insert(result.call_id().clone(), result.clone());
                continue;
            }
            Message::Assistant(turn) => reversed.extend(turn.calls.iter().rev().map(|call| {
                let lost = || {
                    ToolResult::failure(call, ErrorCode::UNKNOWN_OUTCOME, "No result was recorded.")
                };
                Message::Tool(unclaimed.remove(&call.id).unwrap_or_else(lost))
            })),
            Message::User(_) => {}
        }
        reversed.push(message);
    }
    reversed.reverse();
    reversed
}
