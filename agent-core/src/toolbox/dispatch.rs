//! The path of one call through a toolbox.

use std::borrow::Cow;

use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::record::OpenRecord;
use super::{Answer, Approval, ApprovalRequest, Gate, PendingCall, Toolbox};
use crate::message::{ErrorCode, JsonObject, ToolCall, ToolResult};
use crate::panic::caught;
use crate::spans;
use crate::text::{Keep, Limit, truncate};
use crate::tool::{ToolContext, ToolError, ToolExecutor, ToolOutput};

/// Why a call did not reach its tool.
enum Held {
    Refused(ToolError),
    Suspended(String),
}

impl Toolbox {
    /// Makes one call outside any run. With nobody to wait for, a policy's `Suspend` counts as a denial.
    pub async fn call(&self, call: &ToolCall) -> ToolResult {
        let mut pending = PendingCall {
            call: call.clone(),
            gate: Gate::Unreviewed,
        };
        loop {
            match self.answer(pending, &CancellationToken::new()).await {
                Answer::Done(result) => return result,
                Answer::Suspended(ApprovalRequest { call, reason }) => {
                    let refusal = ToolError::new(
                        ErrorCode::DENIED,
                        format!("This call needs approval: {reason}"),
                    );
                    pending = PendingCall {
                        call,
                        gate: Gate::Refused(refusal),
                    };
                }
            }
        }
    }

    /// Answers a call that a run handed out. Once `cancel` fires, the tool has only its grace left.
    pub async fn answer(&self, pending: PendingCall, cancel: &CancellationToken) -> Answer {
        let PendingCall { call, gate } = pending;
        let index = self.specs.iter().position(|spec| spec.name == call.name);
        let span = spans::execute_tool(index.map(|index| &self.specs[index]), &call.id);
        let record = OpenRecord::new(&self.sinks, &call, &self.redactor);

        let attempt = async {
            let (tool, arguments) = self.admit(&call, index, gate, cancel).await?;
            self.execute(tool, arguments.clone(), cancel)
                .await
                .map_err(Held::Refused)
        };
        let (error, output) = match caught(attempt).instrument(span.clone()).await {
            Ok(Ok(output)) => (None, output),
            Ok(Err(Held::Refused(error))) => (Some(error.code), error.output),
            Ok(Err(Held::Suspended(reason))) => {
                record.withdraw();
                return Answer::Suspended(ApprovalRequest { call, reason });
            }
            Err(panic) => (
                Some(ErrorCode::TOOL_EXCEPTION),
                format!("The call crashed: {panic}").into(),
            ),
        };

        let output = self.bounded(output);
        spans::record_error(&span, error.as_ref().map(ErrorCode::as_str));
        record.close(error.as_ref(), &output).instrument(span).await;
        Answer::Done(ToolResult::new(&call, output.text, error, output.exit_code))
    }

    async fn admit<'a>(
        &'a self,
        call: &'a ToolCall,
        index: Option<usize>,
        gate: Gate,
        cancel: &CancellationToken,
    ) -> Result<(&'a dyn ToolExecutor, &'a JsonObject), Held> {
        let refused = |code, text: &str| Held::Refused(ToolError::new(code, text));
        if let Gate::Refused(error) = gate {
            return Err(Held::Refused(error));
        }
        let index =
            index.ok_or_else(|| refused(ErrorCode::UNKNOWN_TOOL, &self.tools_on_offer()))?;
        let arguments = call.arguments.as_object().ok_or_else(|| {
            let text = "The arguments were cut off or are not one valid JSON object, so nothing was run. \
                        Send the whole call again, in smaller parts if it was long.";
            refused(ErrorCode::INVALID_ARGUMENTS, text)
        })?;
        let approval = match (&self.policy, gate) {
            (Some(policy), Gate::Unreviewed) => {
                cancel
                    .run_until_cancelled(policy.review(call, &self.specs[index]))
                    .await
            }
            _ => Some(Approval::Allow),
        };
        match approval.filter(|_| !cancel.is_cancelled()) {
            Some(Approval::Allow) => Ok((&*self.tools[index], arguments)),
            Some(Approval::Deny(reason)) => Err(refused(ErrorCode::DENIED, &reason)),
            Some(Approval::Suspend(reason)) => Err(Held::Suspended(reason)),
            None => Err(refused(
                ErrorCode::NOT_RUN,
                "The run was stopped before this call began.",
            )),
        }
    }

    async fn execute(
        &self,
        tool: &dyn ToolExecutor,
        arguments: JsonObject,
        cancel: &CancellationToken,
    ) -> Result<ToolOutput, ToolError> {
        // A child, so that a tool cannot cancel the run; and guarded, so that work which the tool moved to
        // another thread hears of it when this future is dropped.
        let cancellation = cancel.child_token();
        let _on_drop = cancellation.clone().drop_guard();
        let cx = ToolContext {
            redactor: self.redactor.clone(),
            spills: self.spills.clone(),
            cancellation,
        };
        let out_of_grace = async {
            cancel.cancelled().await;
            tokio::time::sleep(tool.grace()).await;
        };
        tokio::select! {
            biased;
            result = tool.execute(arguments, cx) => result,
            () = out_of_grace => Err(ToolError::new(
                ErrorCode::CANCELLED,
                "The run was stopped during this call. It may have taken effect: check before repeating it.",
            )),
        }
    }

    fn bounded(&self, mut output: ToolOutput) -> ToolOutput {
        if let Cow::Owned(redacted) = self.redactor.redact(&output.text) {
            output.text = redacted;
        }
        let cut = truncate(
            &output.text,
            Limit::Bytes(self.max_result_bytes),
            Keep::Middle,
        );
        if cut.truncated {
            (output.text, output.truncated) = (cut.text.into_owned(), true);
        }
        output
    }

    fn tools_on_offer(&self) -> String {
        let names: Vec<_> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
        match names.as_slice() {
            [] => "There are no tools. Answer in text.".to_owned(),
            names => format!(
                "There is no such tool. The tools are: {}.",
                names.join(", ")
            ),
        }
    }
}
