//! The stages after review: record the start, execute, redact and cut, record the end.

use std::borrow::Cow;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::Toolbox;
use super::approval_check::check_expiry;
use super::call::{Answer, CallData, ReviewState, ReviewedCall};
use super::cancel::{after_grace, interrupted, unless_cancelled};
use super::delegation::Delegation;
use super::loaded;
use super::lookup::Tool;
use super::policy::Proposal;
use super::prepare::crashed;
use super::record::OpenRecord;
use super::sub_agent::PausedCall;
use crate::message::{ErrorCode, ResultMetadata, ToolResult};
use crate::panic::catch_panic;
use crate::spans;
use crate::text::{Keep, Limit, Progress, truncate};
use crate::tool::{Effect, Preparation, ToolContext, ToolError, ToolOutput};
use crate::update::Update;

type CallResult = Result<ToolOutput, ToolError>;

/// A call with an open audit record. If it is dropped at any stage, the record says `cancelled`.
struct OpenCall<'a> {
    toolbox: &'a Toolbox,
    call: Box<CallData>,
    span: Span,
    record: OpenRecord<'a>,
    metadata: ResultMetadata,
    /// Takes the place of the result.
    paused: Option<PausedCall>,
}

/// A call after [`Toolbox::record_start`].
#[derive(Debug)]
#[must_use = "a call that is dropped is recorded as cancelled"]
pub struct StartedCall<'a>(OpenCall<'a>);

/// A call after [`StartedCall::execute`].
#[must_use = "a call that is dropped is recorded as cancelled"]
pub struct ExecutedCall<'a>(OpenCall<'a>, CallResult);

/// A call after [`ExecutedCall::redact`].
#[derive(Debug)]
#[must_use = "a call that is dropped is recorded as cancelled"]
pub struct RedactedCall<'a>(OpenCall<'a>, CallResult);

impl Toolbox {
    /// Opens the call's audit record. With [required audit](Self::with_required_audit), each sink must take it now.
    ///
    /// A call that was reviewed elsewhere is first prepared again and put to this toolbox's policies.
    pub async fn record_start(
        &self,
        call: ReviewedCall,
        cancel: &CancellationToken,
    ) -> StartedCall<'_> {
        let is_own = call
            .reviewer
            .is_some_and(|reviewer| Arc::ptr_eq(&reviewer, &self.identity));
        let mut call = call.reviewed;
        if call.refusal().is_none() {
            let confirmed = if is_own {
                Ok(())
            } else {
                Box::pin(self.confirm(&mut call, cancel)).await
            };
            if let Err(error) = confirmed.and_then(|()| check_expiry(&call)) {
                call.review_state = ReviewState::Refused(error);
            }
        }

        let tool = self.tool_for(&call).ok();
        let spec = tool.as_ref().map(Tool::spec);
        let span = spans::execute_tool(spec, &self.redactor.redact(call.call.id.as_str()));
        let record = OpenRecord::new(self, &call);
        let mut metadata = ResultMetadata::default();
        if self.requires_audit && call.refusal().is_none() && !call.has_begun() {
            metadata.audit_failure = record.send_start().instrument(span.clone()).await;
            if metadata.audit_failure.is_some() {
                let text = "The audit log could not record this call, so it did not run.";
                call.review_state =
                    ReviewState::Refused(ToolError::new(ErrorCode::AUDIT_FAILED, text));
            }
        }
        StartedCall(OpenCall {
            toolbox: self,
            call,
            span,
            record,
            metadata,
            paused: None,
        })
    }
}

impl<'a> StartedCall<'a> {
    /// Runs the tool, unless the call was refused, and then lets the policies amend the result.
    ///
    /// `on_update` gets the tool's progress, or a sub-agent's news. Once `cancel` fires, the tool has only its grace left.
    pub async fn execute(
        self,
        cancel: &CancellationToken,
        on_update: impl FnMut(Update),
    ) -> ExecutedCall<'a> {
        let mut open = self.0;
        let span = open.span.clone();
        let result = match open.runnable(cancel).await {
            Ok((tool, preparation)) => {
                open.run(tool, preparation, cancel, on_update)
                    .instrument(span)
                    .await
            }
            Err(refusal) => {
                if open.call.has_begun() {
                    let given_up = open.toolbox.give_up(&mut open.call, on_update);
                    open.metadata.tally = Box::pin(given_up).instrument(span).await;
                }
                let result = Err(refusal);
                open.record.note_result(&result);
                result
            }
        };
        ExecutedCall(open, result)
    }
}

impl<'a> OpenCall<'a> {
    async fn runnable(
        &self,
        cancel: &CancellationToken,
    ) -> Result<(Tool<'a>, Arc<Preparation>), ToolError> {
        if let Some(refusal) = self.call.refusal() {
            return Err(refusal.clone());
        }
        unless_cancelled(cancel, async {}).await?;
        Ok((self.toolbox.tool_for(&self.call)?, self.call.prepared()?))
    }

    async fn run(
        &mut self,
        tool: Tool<'_>,
        preparation: Arc<Preparation>,
        cancel: &CancellationToken,
        mut on_update: impl FnMut(Update),
    ) -> CallResult {
        let Self { toolbox, call, .. } = self;
        let mut cx = ToolContext {
            progress: Progress::new(&toolbox.redactor),
            reviewed: call.is_previewed.then(|| preparation.clone()),
            ..toolbox.context(call, cancel)
        };
        let spec = tool.spec();
        if spec.revision.is_some() {
            // A tool that is called stays loaded. If the state is full, it can be called all the same.
            let _ = loaded::load(&cx.state, &[&spec.name], toolbox.max_loaded());
        }
        let delegation = spec
            .is_sub_agent
            .then(|| Delegation::lend(toolbox, call, &mut cx));
        let progress = |text: String| {
            let call_id = call.call.id.clone();
            (!text.is_empty()).then_some(Update::Progress { call_id, text })
        };

        let mut result = {
            let _stop_work_on_other_threads = cx.cancellation.clone().drop_guard();
            let tool = tool.executor();
            let work = async {
                tokio::select! {
                    biased;
                    result = tool.execute(preparation.arguments.clone(), cx.clone()) => result,
                    () = after_grace(cancel, tool.grace()) => Err(interrupted()),
                }
            };
            let work = toolbox.between_checkpoints(spec, cancel, catch_panic(work));
            let mut work = pin!(async { work.await.unwrap_or_else(|| Ok(Err(interrupted()))) });
            loop {
                tokio::select! {
                    biased;
                    result = Delegation::relay(delegation.as_deref(), work.as_mut(), &mut on_update) => {
                        break result.unwrap_or_else(|panic| Err(crashed(panic)));
                    }
                    text = cx.progress.next() => progress(text).into_iter().for_each(&mut on_update),
                }
            }
        };
        progress(cx.progress.finish())
            .into_iter()
            .for_each(on_update);
        if let Some(delegation) = delegation {
            self.metadata.tally = delegation.tally();
            self.paused = delegation.paused();
        }
        if self.paused.is_some() {
            return result;
        }
        self.record.note_result(&result);

        if result.is_ok() && call.origin.run_id.is_some() {
            let is_write = |effect: &Effect| match effect {
                Effect::Write(path) => Some(path.clone()),
                _ => None,
            };
            self.metadata.written = preparation.effects.iter().filter_map(is_write).collect();
        }
        let cx = ToolContext {
            cancellation: cancel.child_token(),
            ..cx
        };
        let proposal = Proposal {
            tool: spec,
            preparation: &preparation,
            context: &cx,
        };
        toolbox.amend(&proposal, &mut result, cancel).await;
        if call.origin.run_id.is_some() {
            self.metadata.state = cx.state.take_changes();
        }
        result
    }
}

impl<'a> ExecutedCall<'a> {
    /// The result, secrets and all.
    pub fn result(&self) -> Result<&ToolOutput, &ToolError> {
        self.1.as_ref()
    }

    /// Masks the secrets in the result's text, and then cuts it to the toolbox's limit. An image that a server could
    /// refuse becomes a note.
    pub fn redact(self) -> RedactedCall<'a> {
        let Self(open, mut result) = self;
        let (Ok(output) | Err(ToolError { output, .. })) = &mut result;
        output.screen_images();
        if let Cow::Owned(redacted) = open.toolbox.redactor.redact(&output.text) {
            output.text = redacted;
        }
        let cut = truncate(
            &output.text,
            Limit::Bytes(open.toolbox.max_result_bytes),
            Keep::Middle,
        );
        if cut.truncated {
            output.text = cut.text.into_owned();
            output.truncated = true;
        }
        RedactedCall(open, result)
    }
}

impl RedactedCall<'_> {
    /// The result, as the model will read it.
    pub fn result(&self) -> Result<&ToolOutput, &ToolError> {
        self.1.as_ref()
    }

    /// Gives the call's record to each sink. If one fails, [`ToolResult::audit_failure`] says why.
    pub async fn record_end(self) -> Answer {
        let Self(
            OpenCall {
                call,
                span,
                record,
                mut metadata,
                paused,
                ..
            },
            result,
        ) = self;
        if let Some(paused) = paused {
            record.postpone();
            return Answer::Paused(paused);
        }
        let (error, output) = match result {
            Ok(output) => (None, output),
            Err(error) => (Some(error.code), error.output),
        };
        spans::record_error(&span, error.as_ref().map(ErrorCode::as_str));
        let failure = record.close(&output).instrument(span).await;
        metadata.audit_failure = metadata.audit_failure.or(failure);
        let result = ToolResult::new(&call.call, output.text, error, output.exit_code, metadata);
        Answer::Done(result.with_images(output.images))
    }
}

impl fmt::Debug for OpenCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.call.call.id.fmt(f)
    }
}

/// Leaves out the result, which is not yet redacted.
impl fmt::Debug for ExecutedCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ExecutedCall")
            .field(&self.0)
            .finish_non_exhaustive()
    }
}
