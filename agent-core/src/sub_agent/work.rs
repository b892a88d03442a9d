//! One call of a sub-agent, which starts or resumes its run and ends with an answer or a request for approval.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::SubAgent;
use crate::agent::{Agent, Execution};
use crate::message::{CallId, ErrorCode};
use crate::run::{Journal, Outcome, Run, Status, json_in};
use crate::tool::{ToolContext, ToolError};
use crate::toolbox::{ApprovalRequest, Delegation, Toolbox};

/// Whether the answer is text or JSON: how to drive the run, and how to read its last message.
#[derive(Clone, Copy)]
pub(super) struct AnswerFormat {
    drive: fn(Execution<'static>) -> BoxFuture<'static, Outcome>,
    read: fn(&str) -> &str,
}

impl AnswerFormat {
    pub(super) fn in_text() -> Self {
        Self {
            drive: IntoFuture::into_future,
            read: |text| text,
        }
    }

    pub(super) fn in_json<T: DeserializeOwned + JsonSchema + Send + 'static>() -> Self {
        Self {
            drive: |execution| execution.output::<T>().map(|(_, outcome)| outcome).boxed(),
            read: |text| json_in(text).trim(),
        }
    }
}

impl SubAgent {
    pub(super) async fn work(self, task: String, cx: ToolContext) -> Result<String, ToolError> {
        // Inside a run it needs a share of that run's budget, or what it spends would go uncounted.
        let delegation =
            Delegation::of(&cx).filter(|it| it.has_input_from_run || cx.run_id().is_none());
        let delegation = delegation.ok_or_else(|| {
            failure("The sub-agent was not started, as its toolbox and its run were not given the tool's own spec.")
        })?;
        let agent = self.agent(self.toolbox(&delegation, &cx)?);
        let (journal, stored) = Journal::nested(delegation.clone())
            .map_err(|cause| failure(format!("The stored sub-agent cannot be read: {cause}.")))?;

        let mut run = stored.unwrap_or_else(|| agent.new_run(task));
        run = self.limited(run, &delegation);
        if let Some(id) = cx.session_id() {
            run = run.with_session_id(id);
        }
        run.inherit_remembered(cx.state());
        pass_on_decisions(&mut run, &delegation);

        let reporter = delegation.clone();
        let execution = agent
            .drive(run)
            .with_journal(journal)
            .cancel_on(cx.cancellation().clone())
            .on_update(move |update| reporter.report(update));
        let outcome = (self.answer_format.drive)(execution).await;
        match (&outcome.status, &outcome.suspended) {
            (Status::Ok, _) => Ok((self.answer_format.read)(&outcome.text).to_owned()),
            (Status::Suspended, Some(run)) => {
                delegation.pause(waiting_calls(run, &delegation.call_id));
                Err(ToolError::new(
                    ErrorCode::NOT_RUN,
                    "A call of the sub-agent waits for approval.",
                ))
            }
            _ => Err(unfinished(&outcome)),
        }
    }

    fn toolbox(&self, delegation: &Delegation, cx: &ToolContext) -> Result<Toolbox, ToolError> {
        let parent = &delegation.toolbox;
        let is_missing = |name: &&String| !parent.has_tool(name);
        // Further down, a tool may be missing because an outer sub-agent lacks it.
        if cx.parent_call_id().is_none()
            && let Some(name) = self.named_tools.iter().find(is_missing)
        {
            return Err(failure(format!(
                "The sub-agent was not started: it is set up with the tool {name:?}, which the toolbox lacks."
            )));
        }
        let may_delegate = delegation.sub_agent_input.share.depth > 0;
        let filters = self.filters.clone();
        let toolbox = parent.narrowed(&delegation.call_id, cx, may_delegate, move |tool| {
            filters.iter().all(|keep| keep(tool))
        });
        let policies = self.policies.iter().cloned();
        Ok(policies.fold(toolbox, |toolbox, (name, policy)| {
            toolbox.with_shared_policy(name, policy)
        }))
    }

    fn agent(&self, toolbox: Toolbox) -> Agent {
        let agent = Agent::new(self.provider.clone())
            .with_toolbox(toolbox)
            .with_settings(self.settings.clone());
        match &self.system {
            Some(system) => agent.with_system(&**system),
            None => agent,
        }
    }

    fn limited(&self, run: Run, delegation: &Delegation) -> Run {
        let mut own = self.limits.clone();
        if let Some(left) = delegation.time_left {
            own.timeout = own.timeout.min(run.elapsed().saturating_add(left));
        }
        run.within(&own, &delegation.sub_agent_input.share)
    }
}

/// The id that a parent knows a waiting call by. Servers give the same ids to different agents' calls.
fn outer_id(run: &Run, id: &CallId) -> CallId {
    format!("{id}@{}", run.id()).into()
}

fn waiting_calls(run: &Run, parent: &CallId) -> Vec<ApprovalRequest> {
    let mut waiting = run.waiting();
    for request in &mut waiting {
        request.call.id = outer_id(run, &request.call.id);
        request.nested_under.insert(0, parent.clone());
    }
    waiting
}

fn pass_on_decisions(run: &mut Run, delegation: &Delegation) {
    let decisions = &delegation.sub_agent_input.decisions;
    for ApprovalRequest { call, .. } in run.waiting() {
        let outer = outer_id(run, &call.id);
        if let Some((_, decision)) = decisions.iter().find(|(id, _)| *id == outer) {
            // It has just been listed as waiting.
            let _ = run.decide(&call.id, decision.clone());
        }
    }
}

fn failure(text: impl Into<String>) -> ToolError {
    ToolError::new(ErrorCode::SUB_AGENT_FAILED, text.into())
}

fn unfinished(
    Outcome {
        status,
        text,
        turns,
        ..
    }: &Outcome,
) -> ToolError {
    let code = match status {
        Status::Cancelled => ErrorCode::CANCELLED,
        Status::AuditError(_) => ErrorCode::AUDIT_FAILED,
        _ => ErrorCode::SUB_AGENT_FAILED,
    };
    let mut report = format!("The sub-agent did not finish: {status}.");
    if matches!(status, Status::MaxCost | Status::MaxTokens) {
        report += " Sub-agents that start together each get a part of what is left.";
    }
    if *turns > 0 {
        report += " What it had done stands, so check before repeating it.";
    }
    if !text.is_empty() {
        report += &format!("\nIts last words:\n{text}");
    }
    ToolError::new(code, report)
}
