//! Decides the calls that wait: by the mode, or by asking the user.

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, ToolCall,
};
use agent_core::conversation::ConversationError;
use agent_core::text::{Keep, Limit, truncate};
use agent_core::tool::Effect;
use agent_core::toolbox::ApprovalRequest;
use agent_core::{CancellationToken, Conversation};

use super::calls::Key;
use super::mode::Mode;
use super::presenter::Presenter;
use super::render::code;
use crate::permissions::{Permissions, Remembered, Rule};

const ONCE: &str = "allow_once";
const ALWAYS: &str = "allow_always";
const REJECT: &str = "reject_once";
/// As for a preview.
const MAX_ARGUMENTS: Limit = Limit::Bytes(1 << 20);

pub(super) struct Approver<'a> {
    pub conversation: &'a Conversation,
    pub permissions: Option<&'a Permissions>,
    pub presenter: &'a Presenter,
}

enum Choice {
    Once,
    Always,
    Deny(&'static str),
    Cancel,
}

impl Approver<'_> {
    /// Decides each call that waits, unless the prompt is cancelled first.
    pub async fn decide(&self, cancel: &CancellationToken) -> Result<(), ConversationError> {
        let chat = self.conversation;
        let at_first: Remembered = chat.remembered(Remembered::KEY).await?.unwrap_or_default();
        let mut remembered = at_first.clone();
        for request in chat.waiting().await? {
            let id = &request.call.id;
            let mode = self.presenter.mode();
            if self.is_approved_by(mode, &request, &at_first).await {
                chat.approve_as(id, format!("mode {}", mode.id())).await?;
                continue;
            }
            // An "always" for an earlier call of the turn may cover this one.
            if self.is_settled_by(&remembered, &request, &at_first).await {
                chat.approve(id).await?;
                continue;
            }
            let offer = match self.permissions {
                Some(permissions) => permissions.offer(&request, &remembered).await,
                None => Vec::new(),
            };
            let choice = cancel.run_until_cancelled(self.ask(&request, &offer)).await;
            match choice.unwrap_or(Choice::Cancel) {
                Choice::Once => chat.approve(id).await?,
                Choice::Always => {
                    remembered.extend(offer);
                    chat.remember(Remembered::KEY, &remembered).await?;
                    chat.approve(id).await?;
                }
                Choice::Deny(reason) => chat.deny(id, reason).await?,
                Choice::Cancel => {
                    cancel.cancel();
                    break;
                }
            }
        }
        Ok(())
    }

    async fn is_approved_by(
        &self,
        mode: Mode,
        request: &ApprovalRequest,
        remembered: &Remembered,
    ) -> bool {
        match (mode, self.permissions) {
            (Mode::AllowAll, _) => true,
            (Mode::AcceptEdits, None) => is_edit(request),
            (Mode::AcceptEdits, Some(_)) => {
                // A remembered rule outweighs no `ask` rule but for the very file that it names.
                let mut with_edits = remembered.clone();
                with_edits.extend(Rule::write("**"));
                is_edit(request) && self.is_settled_by(&with_edits, request, remembered).await
            }
            (Mode::Ask | Mode::ReadOnly, _) => false,
        }
    }

    async fn is_settled_by(
        &self,
        now: &Remembered,
        request: &ApprovalRequest,
        before: &Remembered,
    ) -> bool {
        match self.permissions {
            Some(permissions) => permissions.settles(request, before, now).await,
            None => false,
        }
    }

    async fn ask(&self, request: &ApprovalRequest, offer: &[Rule]) -> Choice {
        const UNANSWERED: Choice = Choice::Deny("It needs approval, and the editor gave none.");
        let Presenter { editor, calls, .. } = self.presenter;
        let Some(call) = calls.wait(key(request), self.render(request).await) else {
            return UNANSWERED;
        };
        let outcome = editor.ask(call, self.options(offer)).await;
        match outcome {
            Ok(RequestPermissionOutcome::Cancelled) => Choice::Cancel,
            Ok(RequestPermissionOutcome::Selected(selected)) => match &*selected.option_id.0 {
                ONCE => Choice::Once,
                ALWAYS if !offer.is_empty() => Choice::Always,
                REJECT => Choice::Deny("The user refused."),
                _ => UNANSWERED,
            },
            _ => UNANSWERED,
        }
    }

    /// The whole call, from the request that the approval is held to.
    async fn render(&self, request: &ApprovalRequest) -> ToolCall {
        let Presenter {
            editor, renderer, ..
        } = self.presenter;
        let ApprovalRequest {
            call,
            effects,
            preview,
            reason,
            ..
        } = request;
        let arguments = call.arguments.to_value();
        let view = renderer.of_prepared(&call.name, arguments.clone(), effects, preview.as_ref());
        let mut view = view.await;
        if view.content.is_empty() {
            let arguments = editor.sanitize(&format!("{arguments:#}"));
            let arguments = truncate(&arguments, MAX_ARGUMENTS, Keep::Middle).text;
            view.content.push(code(&arguments));
        }
        view.content.push(code(&editor.sanitize(reason)));
        view
    }

    fn options(&self, offer: &[Rule]) -> Vec<PermissionOption> {
        let mut options = vec![PermissionOption::new(
            ONCE,
            "Allow",
            PermissionOptionKind::AllowOnce,
        )];
        if !offer.is_empty() {
            let rules: Vec<_> = offer.iter().map(Rule::to_string).collect();
            let name = self
                .presenter
                .editor
                .sanitize(&format!("Always allow {}", rules.join(", ")));
            options.push(PermissionOption::new(
                ALWAYS,
                name,
                PermissionOptionKind::AllowAlways,
            ));
        }
        options.push(PermissionOption::new(
            REJECT,
            "Reject",
            PermissionOptionKind::RejectOnce,
        ));
        options
    }
}

fn is_edit(request: &ApprovalRequest) -> bool {
    let is_write = |effect: &Effect| matches!(effect, Effect::Write(_));
    !request.effects.is_empty() && request.effects.iter().all(is_write)
}

/// Each sub-agent that a request has come through has added `@` and its run's id to the call's.
fn key(request: &ApprovalRequest) -> Key {
    let parts = request.nested_under.len() + 1;
    let id = request.call.id.as_str().rsplitn(parts, '@').last();
    Key {
        parent: request.nested_under.last().cloned(),
        id: id.unwrap_or_default().into(),
    }
}
