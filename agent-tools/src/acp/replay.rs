//! Shows a stored conversation to the editor again.

use agent_client_protocol::v1::schema::{ContentBlock, ContentChunk, ImageContent, SessionUpdate};
use agent_core::Conversation;
use agent_core::conversation::ConversationError;
use agent_core::event::Event;
use agent_core::message::{AssistantMessage, Message, ToolResult, UserMessage};

use super::calls::Key;
use super::editor::chunk;
use super::watcher::Watcher;
use crate::coding::TodoList;

pub(super) async fn replay(
    conversation: &Conversation,
    watcher: &Watcher,
) -> Result<(), ConversationError> {
    for task in conversation.tasks() {
        for message in conversation.transcript(task.id).await? {
            watcher.editor.peer.backlog.until_short().await;
            match message {
                Message::User(user) if !user.is_note => show_user(watcher, &user),
                Message::Assistant(turn) => show_turn(watcher, turn),
                Message::Tool(result) => show_result(watcher, &result),
                _ => {}
            }
        }
        watcher.calls.abandon_all();
    }
    let plan = TodoList::of(&conversation.tool_state().await?);
    if !plan.items.is_empty() {
        watcher.editor.show_plan(&plan);
    }
    Ok(())
}

fn show_user(Watcher { editor, .. }: &Watcher, user: &UserMessage) {
    if !user.text.is_empty() {
        let text = editor.redactor.redact(&user.text);
        editor.update(SessionUpdate::UserMessageChunk(chunk(text)));
    }
    for image in &user.images {
        let image = ContentBlock::Image(ImageContent::new(image.base64(), image.media_type()));
        editor.update(SessionUpdate::UserMessageChunk(ContentChunk::new(image)));
    }
}

fn show_turn(watcher: &Watcher, turn: AssistantMessage) {
    let editor = &watcher.editor;
    if !turn.reasoning.is_empty() {
        editor.think(editor.redactor.redact(&turn.reasoning));
    }
    if !turn.text.is_empty() {
        editor.say(editor.redactor.redact(&turn.text));
    }
    for call in turn.calls {
        let look = watcher
            .look
            .of_arguments(&call.name, call.arguments.to_value());
        let key = Key {
            parent: None,
            id: call.id,
        };
        watcher.calls.show(key, look);
    }
}

fn show_result(watcher: &Watcher, result: &ToolResult) {
    let exit_code = result.exit_code();
    let is_ok = result.error().is_none() && exit_code.is_none_or(|code| code == 0);
    let id = result.call_id().as_str();
    let redactor = &watcher.editor.redactor;
    let event = Event::tool_result(redactor, id, is_ok, exit_code, &result.model_text());
    watcher.show_event(event, None);
}
