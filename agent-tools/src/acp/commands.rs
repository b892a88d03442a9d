//! The prompts that are commands to the session, and not messages to the model.

use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, SessionUpdate,
    UnstructuredCommandInput,
};
use agent_core::Conversation;
use agent_core::checkpoint::Restoration;
use agent_core::conversation::ConversationError;
use agent_core::message::UserMessage;

use super::editor::{Editor, fenced};
use crate::coding::TodoList;

pub(super) enum Command {
    Send(UserMessage),
    Undo,
    Redo,
    Compact(String),
    Cost,
}

impl Command {
    pub fn parse(message: UserMessage) -> Self {
        let text = message.text.trim();
        match text.split_once(char::is_whitespace).unwrap_or((text, "")) {
            _ if !message.images.is_empty() => Self::Send(message),
            ("/undo", "") => Self::Undo,
            ("/redo", "") => Self::Redo,
            ("/compact", guidance) => Self::Compact(guidance.trim().into()),
            ("/cost", "") => Self::Cost,
            _ => Self::Send(message),
        }
    }
}

pub(super) fn announce(editor: &Editor) {
    let guidance = UnstructuredCommandInput::new("what the summary should keep");
    let commands = vec![
        AvailableCommand::new(
            "undo",
            "Take back the last task's messages and file changes",
        ),
        AvailableCommand::new("redo", "Take back that undo"),
        AvailableCommand::new("compact", "Replace the history with a summary")
            .input(AvailableCommandInput::Unstructured(guidance)),
        AvailableCommand::new("cost", "Show what the session has cost"),
    ];
    let commands = AvailableCommandsUpdate::new(commands);
    editor.update(SessionUpdate::AvailableCommandsUpdate(commands));
}

pub(super) async fn undo(chat: &Conversation, editor: &Editor) -> Result<(), ConversationError> {
    let task = chat.tasks().pop();
    let task = task.ok_or(ConversationError::NothingToDo("no task to undo"))?;
    let files = chat.rewind(task.id).await?;
    report(chat, editor, "Undid the last task.", &files).await
}

pub(super) async fn redo(chat: &Conversation, editor: &Editor) -> Result<(), ConversationError> {
    let files = chat.undo_rewind().await?;
    report(chat, editor, "Took back the undo.", &files).await
}

async fn report(
    chat: &Conversation,
    editor: &Editor,
    summary: &str,
    files: &Restoration,
) -> Result<(), ConversationError> {
    let files = fenced(&editor.sanitize(&files.to_string()));
    editor.say(format!("{summary}\n\n{files}"));
    editor.show_plan(&TodoList::of(&chat.tool_state().await?));
    Ok(())
}

pub(super) async fn cost(chat: &Conversation, editor: &Editor) -> Result<(), ConversationError> {
    let cost = chat.cost().await?;
    let tokens = cost.usage.total_tokens();
    editor.say(match (cost.is_incomplete, cost.usd) {
        (false, usd) => format!("${usd:.4}, {tokens} tokens"),
        (true, 0.0) => format!("Cost unknown, {tokens} tokens"),
        (true, usd) => format!("At least ${usd:.4}, {tokens} tokens"),
    });
    Ok(())
}
