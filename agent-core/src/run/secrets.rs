//! Keeps registered secrets out of a run, and so out of its requests, its journal and its outcome.
//!
//! Only what the host registered is masked. A text that merely looks like a key may be meant as it stands.

use std::io;

use serde_json::Value;

use super::calls::CallState;
use super::{Run, Status};
use crate::message::{Arguments, AssistantMessage, CallId, Message, ToolCall, ToolResult};
use crate::provider::ProviderError;
use crate::text::Redactor;
use crate::tool::ToolSpec;

#[derive(Debug, Clone, Default)]
pub(super) struct Secrets {
    pub redactor: Redactor,
    /// How many were registered when the whole run was last masked.
    masked: usize,
    /// The tools of the open request, if any of them needed a mask.
    masked_tools: Option<Vec<ToolSpec>>,
}

impl Run {
    pub(crate) fn redactor(&self) -> &Redactor {
        &self.secrets.redactor
    }

    /// Masks the whole run, unless no secret has been registered since that was last done.
    pub(super) fn mask_secrets(&mut self) {
        let registered = self.secrets.redactor.registered();
        if self.secrets.masked == registered {
            return;
        }
        self.secrets.masked = registered;
        let Self {
            setup,
            history,
            progress,
            calls,
            tool_state,
            secrets,
            ..
        } = self;
        let redactor = &secrets.redactor;
        let texts = setup
            .system
            .iter_mut()
            .chain(&mut setup.settings.model)
            .chain(&mut progress.models)
            .chain([&mut progress.summary_guidance]);
        redactor.mask_registered_in_each(texts);
        if let Some(Status::ProviderError(error)) = &mut progress.status {
            secrets.mask_error(error);
        }
        tool_state.edit_each(|value| redactor.mask_registered_in_json(value));
        calls.edit_each(|state| match state {
            CallState::Denied { reason, .. } => redactor.mask_registered(reason),
            other => other
                .request_mut()
                .is_some_and(|request| request.mask(redactor)),
        });
        let mut masked_calls = Vec::new();
        history.edit_each(|message| secrets.mask_message(message, &mut masked_calls));
        self.refuse_masked(masked_calls);
        self.mask_sub_agents();
    }

    /// Masks the whole run again, after the host has added text to it.
    pub(super) fn remasked(mut self) -> Self {
        self.secrets.masked = 0;
        self.mask_secrets();
        self
    }

    /// A call must not run with a mask in place of what the model wrote.
    pub(super) fn refuse_masked(&mut self, mut ids: Vec<CallId>) {
        ids.retain(|id| {
            self.is_open(id) && !matches!(self.calls.get(id), Some(CallState::Started(_)))
        });
        for id in ids {
            self.calls.set(id, Some(CallState::HeldSecret));
        }
    }
}

impl Secrets {
    pub(super) fn of(redactor: &Redactor) -> Self {
        Self {
            redactor: redactor.clone(),
            ..Self::default()
        }
    }

    pub(super) fn are_in(&self, text: &str) -> bool {
        self.redactor.holds_registered(text.as_bytes())
    }

    pub(super) fn masked(&self, mut text: String) -> String {
        self.redactor.mask_registered(&mut text);
        text
    }

    pub(super) fn masked_error(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), self.masked(error.to_string()))
    }

    pub(super) fn mask_error(&self, error: &mut ProviderError) {
        self.redactor
            .mask_registered_in_each(error.request_id.iter_mut().chain([&mut error.message]));
    }

    /// Returns whether the message changed, and adds the calls that did to `masked_calls`.
    pub(super) fn mask_message(
        &self,
        message: &mut Message,
        masked_calls: &mut Vec<CallId>,
    ) -> bool {
        match message {
            Message::User(user) => self.redactor.mask_registered(&mut user.text),
            Message::Assistant(turn) => self.mask_turn(turn, masked_calls),
            Message::Tool(result) => self.mask_result(result),
        }
    }

    /// Returns whether the turn changed, and adds the calls that did to `masked_calls`.
    pub(super) fn mask_turn(
        &self,
        turn: &mut AssistantMessage,
        masked_calls: &mut Vec<CallId>,
    ) -> bool {
        let mut is_changed = self
            .redactor
            .mask_registered_in_each([&mut turn.text, &mut turn.reasoning]);
        for call in &mut turn.calls {
            if self.mask_call(call) {
                masked_calls.push(call.id.clone());
                is_changed = true;
            }
        }
        is_changed |= turn
            .opaque
            .as_ref()
            .is_some_and(|opaque| self.are_in_json(opaque.data()));
        if is_changed {
            // It may repeat the secret, and what it signs is no longer there.
            turn.opaque = None;
        }
        is_changed
    }

    fn mask_call(&self, call: &mut ToolCall) -> bool {
        let in_arguments = match &mut call.arguments {
            Arguments::Object(fields) => self.redactor.mask_registered_in_object(fields),
            Arguments::Malformed(text) => self.redactor.mask_registered(text),
        };
        self.redactor.mask_registered(&mut call.name) || in_arguments
    }

    pub(super) fn mask_result(&self, result: &mut ToolResult) -> bool {
        let text = result.peek_text();
        let is_found = self.are_in(result.name()) || self.are_in(&text);
        if is_found {
            let name = self.masked(result.name().to_owned());
            let text = self.masked(text.into_owned());
            *result = result.with_name_and_text(name, text);
        }
        is_found
    }

    /// A server that lends its tools may write its own token into their descriptions.
    pub(super) fn masked_tools<'a>(&'a mut self, tools: &'a [ToolSpec]) -> &'a [ToolSpec] {
        let holds_one =
            |tool: &ToolSpec| self.are_in(&tool.description) || self.are_in_json(&tool.parameters);
        if self.masked == 0 || !tools.iter().any(holds_one) {
            return tools;
        }
        let tools = self.masked_tools.insert(tools.to_vec());
        for tool in &mut *tools {
            self.redactor.mask_registered(&mut tool.description);
            self.redactor.mask_registered_in_json(&mut tool.parameters);
        }
        tools
    }

    pub(super) fn are_in_json(&self, value: &Value) -> bool {
        self.redactor.holds_registered_in_json(value)
    }
}
