//! Makes any history acceptable to a strict server.

use std::borrow::Cow;
use std::collections::HashSet;

use agent_core::message::{AssistantMessage, Message, ToolCall, ToolResult, UserMessage, paired};

const USER_FILLER: &str = "Go on.";
const ASSISTANT_FILLER: &str = "I have the results.";

/// Where servers differ in the order that they take.
pub(super) struct Order<'a> {
    /// A user message may come straight after a result.
    pub user_may_follow_result: bool,
    /// Whether a turn is one that the server paused. It goes back as it is, and the next turn continues it.
    pub is_paused: Box<dyn Fn(&AssistantMessage) -> bool + 'a>,
}

/// Repairs `messages` so that the user speaks first, roles alternate, no message is empty, no two calls share an id,
/// and each call has one result right after its turn.
///
/// What is added depends only on what comes before it, so a growing history keeps its cached prefix.
pub(super) fn acceptable<'a>(
    messages: Cow<'a, [Message]>,
    order: &Order<'_>,
) -> Cow<'a, [Message]> {
    if is_acceptable(None, &messages, order) {
        return messages;
    }
    let mut repaired: Vec<Message> = Vec::with_capacity(messages.len());
    for message in with_unique_ids(paired(messages.into_owned())) {
        if is_blank(&message, order) {
            continue;
        }
        match (repaired.last_mut(), message) {
            (Some(Message::User(first)), Message::User(second)) => join(first, second),
            (last, message) => {
                let between = between(last.as_deref(), &message, order);
                repaired.extend(between.into_iter().chain([message]));
            }
        }
    }
    if repaired.is_empty() {
        repaired.push(Message::user(USER_FILLER));
    }
    repaired.into()
}

/// Whether nothing needs repair. That is the usual case, so this copies nothing.
///
/// `messages` may be only what a run has added after `last`. A run never reuses a call id, so the earlier ids are not needed.
pub(super) fn is_acceptable<'a>(
    mut last: Option<&'a Message>,
    messages: &'a [Message],
    order: &Order<'_>,
) -> bool {
    let mut open = [].iter();
    let mut ids = HashSet::with_capacity(messages.len());
    for message in messages {
        let is_in_place = match (message, open.next()) {
            (Message::Tool(result), Some(ToolCall { id, .. })) => {
                id == result.call_id() && ids.insert(id)
            }
            (Message::Tool(_), None) | (_, Some(_)) => false,
            (Message::User(_), None) => !matches!(last, Some(&Message::User(_))),
            _ => true,
        };
        if !is_in_place || is_blank(message, order) || between(last, message, order).is_some() {
            return false;
        }
        if let Message::Assistant(turn) = message {
            open = turn.calls.iter();
        }
        last = Some(message);
    }
    last.is_some() && open.next().is_none()
}

fn is_blank(message: &Message, order: &Order<'_>) -> bool {
    match message {
        Message::User(user) => user.images.is_empty() && user.text.trim().is_empty(),
        Message::Assistant(turn) => {
            turn.calls.is_empty() && turn.text.trim().is_empty() && !(order.is_paused)(turn)
        }
        _ => false,
    }
}

/// What has to stand between two messages.
fn between(last: Option<&Message>, next: &Message, order: &Order<'_>) -> Option<Message> {
    match (last, next) {
        (Some(Message::Assistant(turn)), Message::Assistant(_)) if (order.is_paused)(turn) => None,
        (None | Some(Message::Assistant(_)), Message::Assistant(_)) => {
            Some(Message::user(USER_FILLER))
        }
        (Some(Message::Tool(_)), Message::User(_)) if !order.user_may_follow_result => Some(
            Message::Assistant(AssistantMessage::new(ASSISTANT_FILLER, Vec::new())),
        ),
        _ => None,
    }
}

fn join(first: &mut UserMessage, second: UserMessage) {
    if !first.text.is_empty() && !second.text.is_empty() {
        first.text.push_str("\n\n");
    }
    first.text.push_str(&second.text);
    first.images.extend(second.images);
}

/// Renames each call of a paired history whose id came before, and its result with it.
fn with_unique_ids(mut messages: Vec<Message>) -> Vec<Message> {
    let mut ids = HashSet::new();
    for index in 0..messages.len() {
        let [Message::Assistant(turn), results @ ..] = &mut messages[index..] else {
            continue;
        };
        for (position, (call, result)) in turn.calls.iter_mut().zip(results).enumerate() {
            while !ids.insert(call.id.clone()) {
                call.id = format!("{}_{index}_{position}", call.id).into();
            }
            if let Message::Tool(result) = result
                && *result.call_id() != call.id
            {
                let renamed = match result.error() {
                    Some(code) => ToolResult::failure(call, code.clone(), result.text()),
                    None => ToolResult::success(call, result.text()),
                };
                *result = renamed.with_images(result.images().to_vec());
            }
        }
    }
    messages
}
