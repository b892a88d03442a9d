//! The first stage: finding out what a call would do.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Toolbox;
use super::call::{CallData, PendingCall, PreparedCall, ReviewState};
use super::cancel::unless_cancelled;
use super::lookup::check_guess;
use crate::message::{Arguments, ErrorCode, JsonObject};
use crate::panic::catch_panic;
use crate::scope;
use crate::text::{Keep, Limit, printable, truncate};
use crate::tool::{Preparation, ToolContext, ToolError, ToolState};

pub(super) const MAX_PREVIEW_BYTES: usize = 1 << 20;

impl Toolbox {
    /// Has the tool say what the call would do. Nothing is changed, and nothing is recorded.
    pub async fn prepare(&self, call: PendingCall, cancel: &CancellationToken) -> PreparedCall {
        self.prepare_for(call, true, cancel).await
    }

    pub(super) async fn prepare_for(
        &self,
        call: PendingCall,
        wants_preview: bool,
        cancel: &CancellationToken,
    ) -> PreparedCall {
        let mut call = call.pending;
        if let Some(left) = call.time_left.take() {
            call.origin.deadline = SystemTime::now().checked_add(left);
            call.stop_at = Instant::now().checked_add(left);
        }
        if call.origin.session_id.is_none() {
            call.origin.session_id = self.session_id.clone();
        }
        // Even a call that is refused already is prepared, so that its audit record reads like any other.
        let is_refused = matches!(call.review_state, ReviewState::Refused(_));
        call.is_previewed = wants_preview && !is_refused;
        let arguments = call.call.arguments.clone();
        let outcome = match self.check_scope(&mut call) {
            Ok(()) => self.prepare_with(&mut call, arguments, cancel).await,
            wrong_scope => wrong_scope,
        };
        if let Err(error) = outcome
            && !is_refused
            && !call.is_ahead()
        {
            call.review_state = ReviewState::Refused(error);
        }
        PreparedCall { prepared: call }
    }

    /// Gives `call` the preparation of `arguments`, in place of any that it has.
    pub(super) async fn prepare_with(
        &self,
        call: &mut CallData,
        arguments: Arguments,
        cancel: &CancellationToken,
    ) -> Result<(), ToolError> {
        if !self.sources().is_empty() && call.refusal().is_none() {
            unless_cancelled(cancel, Box::pin(self.wait_for(&call.call.name))).await?;
        }
        let tool = self.tool_for(call)?;
        let arguments = well_formed(arguments)?;
        if call.revision.is_none() && tool.spec().revision.is_some() {
            if call.origin.run_id.is_some() && !call.is_resumed() {
                check_guess(&arguments, tool.spec())?;
            }
            call.revision = tool.spec().revision.clone();
        }
        let cx = self.context(call, cancel);
        let _stop_work_on_other_threads = cx.cancellation.clone().drop_guard();
        let attempt = catch_panic(async { tool.executor().prepare(arguments, cx).await });
        let mut preparation = unless_cancelled(cancel, attempt)
            .await?
            .map_err(crashed)??;
        if let Some(preview) = &mut preparation.preview {
            let text = preview.text_mut();
            let shown = printable(&self.redactor.redact(text)).into_owned();
            *text = truncate(&shown, Limit::Bytes(MAX_PREVIEW_BYTES), Keep::Middle)
                .text
                .into_owned();
        }
        let arguments = serde_json::Value::Object(preparation.arguments).into();
        let arguments = well_formed(arguments)?;
        call.preparation = Some(Arc::new(Preparation {
            arguments,
            ..preparation
        }));
        Ok(())
    }

    pub(super) fn check_scope(&self, call: &mut CallData) -> Result<(), ToolError> {
        scope::bind(&mut call.origin.scope, self.scope.as_ref()).map_err(|_| {
            ToolError::new(
                ErrorCode::WRONG_SCOPE,
                "This call belongs to another workspace, and did not run.",
            )
        })
    }

    pub(super) fn context(&self, call: &CallData, cancel: &CancellationToken) -> ToolContext {
        ToolContext {
            redactor: self.redactor.clone(),
            spills: self.spills.clone(),
            // A child, so that a tool cannot cancel the run.
            cancellation: cancel.child_token(),
            call_id: Some(call.call.id.clone()),
            parent_call_id: self.parent.as_ref().map(|parent| parent.call_id.clone()),
            origin: call.origin.clone(),
            values: self.values.clone(),
            restrictions: call.restrictions.clone(),
            progress: Default::default(),
            state: ToolState::new(call.state.clone()),
            skips_preview: !call.is_previewed,
            reviewed: None,
        }
    }
}

pub(super) fn crashed(panic: String) -> ToolError {
    ToolError::new(
        ErrorCode::TOOL_EXCEPTION,
        format!("The call crashed: {panic}"),
    )
}

fn well_formed(arguments: Arguments) -> Result<JsonObject, ToolError> {
    match arguments {
        Arguments::Object(arguments) => Ok(arguments),
        Arguments::Malformed(json) => Err(ToolError::invalid_arguments(format!(
            "The arguments are not one valid JSON object, so nothing was run. {} Send the whole call again.",
            Arguments::fault_in(&json)
        ))),
    }
}
