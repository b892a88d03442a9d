//! Shows a stored conversation to the editor again.

use agent_client_protocol::v1::schema::{ContentBlock, ContentChunk, ImageContent, SessionUpdate};
use agent_core::Conversation;
use agent_core::conversation::ConversationError;
use agent_core::event::Event;
use agent_core::message::{AssistantMessage, Message, ToolResult, UserMessage};

use super::calls::Key;
use super::editor::chunk;
use super::presenter::Presenter;
use crate::coding::TodoList;

pub(super) async fn replay(
    conversation: &Conversation,
    presenter: &Presenter,
) -> Result<(), ConversationError> {
    for task in conversation.tasks() {
        for message in conversation.transcript(task.id).await? {
            presenter.editor.peer.backlog.wait_until_low().await;
            match message {
                Message::User(user) if !user.is_note => show_user(presenter, &user),
                Message::Assistant(turn) => show_turn(presenter, turn),
                Message::Tool(result) => show_result(presenter, &result),
                _ => {}
            }
        }
        presenter.calls.abandon_all();
    }
    let plan = TodoList::of(&conversation.tool_state().await?);
    if !plan.items.is_empty() {
        presenter.editor.show_plan(&plan);
    }
    Ok(())
}

fn show_user(Presenter { editor, .. }: &Presenter, user: &UserMessage) {
    if !user.text.is_empty() {
        let text = editor.redactor.redact(&user.text);
        editor.update(SessionUpdate::UserMessageChunk(chunk(text)));
    }
    for image in &user.images {
        let image = ContentBlock::Image(ImageContent::new(image.base64(), image.media_type()));
        editor.update(SessionUpdate::UserMessageChunk(ContentChunk::new(image)));
    }
}

fn show_turn(presenter: &Presenter, turn: AssistantMessage) {
    let editor = &presenter.editor;
    if !turn.reasoning.is_empty() {
        editor.think(editor.redactor.redact(&turn.reasoning));
    }
    if !turn.text.is_empty() {
        editor.say(editor.redactor.redact(&turn.text));
    }
    for call in turn.calls {
        let view = presenter
            .renderer
            .of_arguments(&call.name, call.arguments.to_value());
        let key = Key {
            parent: None,
            id: call.id,
        };
        presenter.calls.show(key, view);
    }
}

fn show_result(presenter: &Presenter, result: &ToolResult) {
    let exit_code = result.exit_code();
    let is_ok = result.error().is_none() && exit_code.is_none_or(|code| code == 0);
    let id = result.call_id().as_str();
    let redactor = &presenter.editor.redactor;
    let event = Event::tool_result(redactor, id, is_ok, exit_code, &result.model_text());
    presenter.show_event(event, None);
}
