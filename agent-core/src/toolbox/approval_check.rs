//! What a person is shown of a call, and whether their approval still covers it when it is to run.

use std::sync::Arc;
use std::time::SystemTime;

use super::Toolbox;
use super::approval::{ApprovalRequest, Asker, Granted, Terms};
use super::call::CallData;
use super::lookup::changed;
use super::prepare::MAX_PREVIEW_BYTES;
use crate::audit::Decider;
use crate::message::{Arguments, ErrorCode, ToolCall};
use crate::tool::ToolError;

impl Toolbox {
    pub(super) fn request(
        &self,
        call: &CallData,
        reason: String,
        asked_by: Asker,
    ) -> Result<ApprovalRequest, ToolError> {
        let preparation: Arc<_> = call.prepared()?;
        let mut request = ApprovalRequest {
            call: as_prepared(call)?,
            reason,
            effects: preparation.effects.clone(),
            preview: preparation.preview.clone(),
            expires_at: self
                .approval_expiry
                .and_then(|expiry| SystemTime::now().checked_add(expiry)),
            nested_under: Vec::new(),
            terms: Box::new(Terms {
                scope: call.origin.scope.clone(),
                basis: preparation.basis.clone(),
                revision: call.revision.clone(),
                asked_by,
                is_overtaken: false,
            }),
        };
        request.mask(&self.redactor);
        Ok(request)
    }

    /// Checks `call` against what was approved. Returns `false` if the person must be asked again.
    pub(super) fn check_approval(
        &self,
        Granted { request, person }: &Granted,
        call: &mut CallData,
    ) -> Result<bool, ToolError> {
        if request.terms.revision != call.revision {
            return Err(changed());
        }
        let decider = Some(Decider::Person {
            name: person.clone(),
        });
        let approved = request.shown();
        let now = self
            .request(call, String::new(), request.terms.asked_by)?
            .shown();
        // The lines that were cut from a preview cannot be compared.
        let is_whole = now
            .preview
            .as_ref()
            .is_some_and(|it| it.as_str().len() < MAX_PREVIEW_BYTES / 2);
        let still_holds = match request.terms.asked_by {
            Asker::Unknown if call.is_rewritten => return Ok(false),
            Asker::Unknown => true,
            _ if approved.agrees_with(&now) => true,
            _ if !request.terms.is_overtaken => false,
            _ if is_whole && approved.makes_same_change(&now) => true,
            _ => return Ok(false),
        };
        call.decided_by = decider;
        call.expires_at = request.expires_at;
        check_expiry(call)?;
        if still_holds { Ok(true) } else { Err(stale()) }
    }
}

pub(super) fn as_prepared(call: &CallData) -> Result<ToolCall, ToolError> {
    Ok(ToolCall {
        id: call.call.id.clone(),
        name: call.call.name.clone(),
        arguments: Arguments::Object(call.prepared()?.arguments.clone()),
    })
}

pub(super) fn check_expiry(call: &CallData) -> Result<(), ToolError> {
    if call
        .expires_at
        .is_some_and(|expiry| SystemTime::now() > expiry)
    {
        let text =
            "The approval for this call has expired, so it did not run. Call again to ask anew.";
        return Err(ToolError::new(ErrorCode::APPROVAL_EXPIRED, text));
    }
    Ok(())
}

pub(super) fn stale() -> ToolError {
    let text = "What this call would touch has changed since it was reviewed, so it did not run. Look again, and \
                then repeat it if it is still right.";
    ToolError::new(ErrorCode::STALE_APPROVAL, text)
}
