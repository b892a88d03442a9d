//! Shows the editor what the agent does, from its updates and from the path of its calls.

use std::sync::{Arc, Mutex};

use agent_core::Update;
use agent_core::event::{Event, EventKind};
use agent_core::message::CallId;
use agent_core::tool::{ToolError, ToolOutput};
use agent_core::toolbox::{Policy, Proposal, Verdict};
use async_trait::async_trait;

use super::calls::{Calls, Key};
use super::editor::Editor;
use super::mode::Mode;
use super::render::CallRenderer;
use crate::coding::TodoList;
use crate::lock::lock;

const READ_ONLY: &str = "The user has put this session in read-only mode, so nothing can be changed or run. Say what \
                         you would do.";

/// It is a policy because only a policy sees the effects and the preview of a call that nobody is asked about.
#[derive(Clone)]
pub(super) struct Presenter {
    pub editor: Editor,
    pub renderer: CallRenderer,
    pub calls: Arc<Calls>,
    mode: Arc<Mutex<Mode>>,
}

impl Presenter {
    pub fn new(editor: Editor, renderer: CallRenderer, mode: Mode) -> Self {
        Self {
            calls: Arc::new(Calls::new(editor.clone())),
            editor,
            renderer,
            mode: Arc::new(Mutex::new(mode)),
        }
    }

    pub fn mode(&self) -> Mode {
        *lock(&self.mode)
    }

    pub fn set_mode(&self, mode: Mode) {
        *lock(&self.mode) = mode;
    }

    /// `parent` is the call of the sub-agent that the update comes from. Only its calls are shown, and not its words.
    pub fn show(&self, update: Update, parent: Option<CallId>) {
        match update {
            Update::Text(text) if parent.is_none() => self.editor.say(text),
            Update::Reasoning(text) if parent.is_none() => self.editor.think(text),
            // The protocol cannot take text back.
            Update::Discard if parent.is_none() => {
                self.editor.say("\n\n[that reply broke off]\n\n")
            }
            Update::Progress { call_id: id, text } => {
                self.calls.add_progress(&Key { parent, id }, &text)
            }
            Update::Event(event) => self.show_event(event, parent),
            Update::Nested { call_id, update } => self.show(*update, Some(call_id)),
            _ => {}
        }
    }

    pub fn show_event(&self, event: Event, parent: Option<CallId>) {
        let key = |id: String| Key {
            parent,
            id: id.into(),
        };
        match event.into_kind() {
            EventKind::ToolCall {
                call_id,
                tool_name,
                input,
                ..
            } => {
                let view = || self.renderer.of_arguments(&tool_name, input);
                self.calls.start(key(call_id), view);
            }
            EventKind::ToolResult {
                call_id,
                ok,
                output,
                ..
            } => self.calls.finish(&key(call_id), ok, &output),
            EventKind::Error {
                message,
                fatal: false,
                ..
            } => self.editor.warn(&message),
            _ => {}
        }
    }
}

#[async_trait]
impl Policy for Presenter {
    async fn review(&self, call: &Proposal<'_>) -> Verdict {
        // Each call of a sub-agent comes here by itself.
        let is_harmless = call.tool.read_only || call.tool.is_sub_agent();
        if self.mode() == Mode::ReadOnly && !is_harmless {
            return Verdict::Deny(READ_ONLY.into());
        }
        if let Some(id) = call.context.call_id() {
            let key = Key {
                parent: call.context.parent_call_id().cloned(),
                id: id.clone(),
            };
            let prepared = call.preparation;
            let arguments = prepared.arguments.clone().into();
            let preview = prepared.preview.as_ref();
            let view =
                self.renderer
                    .of_prepared(&call.tool.name, arguments, &prepared.effects, preview);
            self.calls.show(key, view.await);
        }
        Verdict::Pass
    }

    async fn amend(&self, call: &Proposal<'_>, result: &mut Result<ToolOutput, ToolError>) {
        let is_own = call.context.parent_call_id().is_none();
        if call.tool.name == "write_todos" && is_own && result.is_ok() {
            self.editor.show_plan(&TodoList::of(call.context.state()));
        }
    }
}
