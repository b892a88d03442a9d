//! The calls that the editor is showing, and the updates that keep it current.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use agent_client_protocol::v1::schema::{
    SessionUpdate, ToolCall, ToolCallContent, ToolCallId, ToolCallStatus, ToolCallUpdate,
    ToolCallUpdateFields,
};
use agent_core::event::MAX_PAYLOAD_BYTES;
use agent_core::message::CallId;
use agent_core::text::{Keep, Limit, truncate};

use super::editor::Editor;
use super::render::code;
use crate::lock::lock;

/// Each update replaces the last, so it carries only the end of what a call has reported.
const SHOWN_PROGRESS: Limit = Limit::Bytes(16 << 10);

/// Names a call within one task. A sub-agent may use the same ids as its parent.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub parent: Option<CallId>,
    pub id: CallId,
}

pub(super) struct Calls {
    editor: Editor,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: HashMap<Key, Open>,
    /// After an undo or a compaction a model may repeat an id, and the editor would rewrite the earlier call.
    used_ids: HashSet<ToolCallId>,
}

struct Open {
    shown: ToolCall,
    progress: String,
    has_new_progress: bool,
}

impl Calls {
    pub fn new(editor: Editor) -> Self {
        Self {
            editor,
            state: Mutex::default(),
        }
    }

    /// Shows a call as `view` has it, whether or not it is shown already. Its status stays.
    pub fn show(&self, key: Key, view: ToolCall) {
        let mut state = lock(&self.state);
        let Some(open) = state.open.get_mut(&key) else {
            return self.announce(&mut state, key, view);
        };
        let old = &open.shown;
        let fields = ToolCallUpdateFields::new()
            .title(if_changed(&old.title, view.title))
            .locations(if_changed(&old.locations, view.locations))
            .content(if_changed(&old.content, view.content))
            .raw_input(if_changed(&old.raw_input, view.raw_input).flatten());
        self.change(open, fields);
    }

    /// Shows a call as waiting, and gives all of it for the question.
    pub fn wait(&self, key: Key, view: ToolCall) -> Option<ToolCallUpdate> {
        self.show(key.clone(), view);
        let mut state = lock(&self.state);
        let open = state.open.get_mut(&key)?;
        self.set_status(open, ToolCallStatus::Pending);
        Some(open.shown.clone().into())
    }

    /// Shows a call as running. `view` is for one that is not shown yet.
    pub fn start(&self, key: Key, view: impl FnOnce() -> ToolCall) {
        let mut state = lock(&self.state);
        match state.open.get_mut(&key) {
            Some(open) => self.set_status(open, ToolCallStatus::InProgress),
            None => self.announce(&mut state, key, view().status(ToolCallStatus::InProgress)),
        }
    }

    pub fn add_progress(&self, key: &Key, text: &str) {
        if let Some(open) = lock(&self.state).open.get_mut(key) {
            open.progress += text;
            open.has_new_progress = true;
        }
    }

    /// An editor that is behind is passed over, since a later update replaces this one.
    pub fn show_progress(&self) {
        if self.editor.peer.backlog.is_high() {
            return;
        }
        for open in lock(&self.state).open.values_mut() {
            if std::mem::take(&mut open.has_new_progress) {
                let content = vec![code(&end_of(&open.progress))];
                self.change(open, ToolCallUpdateFields::new().content(content));
            }
        }
    }

    /// Ends a call with `output`, which an event may have cut.
    pub fn finish(&self, key: &Key, is_ok: bool, output: &str) {
        let Some(mut open) = lock(&self.state).open.remove(key) else {
            return;
        };
        let is_diff = |content: &ToolCallContent| matches!(content, ToolCallContent::Diff(_));
        let content = if is_ok && open.shown.content.iter().any(is_diff) {
            open.shown.content.clone()
        } else if open.progress.len() > MAX_PAYLOAD_BYTES {
            // An event keeps the start, and a long command has what matters at the end.
            let first_line = output.lines().next().unwrap_or_default();
            vec![code(first_line), code(&end_of(&open.progress))]
        } else {
            vec![code(output)]
        };
        let status = match is_ok {
            true => ToolCallStatus::Completed,
            false => ToolCallStatus::Failed,
        };
        self.change(
            &mut open,
            ToolCallUpdateFields::new().status(status).content(content),
        );
    }

    /// Ends the calls that a task has left without a result.
    pub fn abandon_all(&self) {
        for (_, mut open) in lock(&self.state).open.drain() {
            self.set_status(&mut open, ToolCallStatus::Failed);
        }
    }

    fn announce(&self, state: &mut State, key: Key, mut call: ToolCall) {
        let wanted = self.editor.sanitize(key.id.as_str());
        call.tool_call_id = ToolCallId::new(wanted.as_str());
        let mut number = state.used_ids.len();
        while !state.used_ids.insert(call.tool_call_id.clone()) {
            call.tool_call_id = ToolCallId::new(format!("{wanted}#{number}"));
            number += 1;
        }
        self.editor.update(SessionUpdate::ToolCall(call.clone()));
        let open = Open {
            shown: call,
            progress: String::new(),
            has_new_progress: false,
        };
        state.open.insert(key, open);
    }

    fn set_status(&self, open: &mut Open, status: ToolCallStatus) {
        let status = if_changed(&open.shown.status, status);
        self.change(open, ToolCallUpdateFields::new().status(status));
    }

    fn change(&self, open: &mut Open, fields: ToolCallUpdateFields) {
        if fields != ToolCallUpdateFields::new() {
            open.shown.update(fields.clone());
            let update = ToolCallUpdate::new(open.shown.tool_call_id.clone(), fields);
            self.editor.update(SessionUpdate::ToolCallUpdate(update));
        }
    }
}

fn if_changed<T: PartialEq>(old: &T, new: T) -> Option<T> {
    (*old != new).then_some(new)
}

fn end_of(progress: &str) -> std::borrow::Cow<'_, str> {
    truncate(progress, SHOWN_PROGRESS, Keep::Tail).text
}
