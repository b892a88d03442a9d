//! The second stage: deciding whether a call runs.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::Toolbox;
use super::approval::{Approval, ApprovalRequest, Asker, Granted, Terms};
use super::call::{CallData, PreparedCall, Review, ReviewState, ReviewedCall, needs_approval};
use super::cancel::unless_cancelled;
use super::lookup::changed;
use super::policy::{Proposal, Verdict};
use super::prepare::{MAX_PREVIEW_BYTES, crashed};
use crate::audit::Decider;
use crate::message::{Arguments, ErrorCode, JsonObject, ToolCall};
use crate::panic::catch_panic;
use crate::tool::ToolError;

/// What the audit log calls the [`ApprovalPolicy`](super::ApprovalPolicy).
const APPROVAL_POLICY: &str = "approval";

/// Whether the policies may still change a call's arguments.
#[derive(Clone, Copy, PartialEq)]
enum Rewrites {
    Taken,
    /// Others have judged the call as it is, so a change is a denial.
    Refused,
}

impl Toolbox {
    /// Puts the call to each policy in turn, and then to the approval policy.
    ///
    /// A call that a person approved is judged again, and fails if it is no longer what they were shown.
    pub async fn review(&self, call: PreparedCall, cancel: &CancellationToken) -> Review {
        let mut call = call.prepared;
        if !matches!(call.review_state, ReviewState::Refused(_)) {
            call.review_state = match self.decide(&mut call, cancel).await {
                Ok(Some(request)) if self.is_unattended() => {
                    call.decided_by = Some(Decider::Default);
                    ReviewState::Refused(needs_approval(&request.reason))
                }
                Ok(Some(request)) => return Review::Suspended(request),
                _ if call.is_ahead() => return Review::Deferred(call.call.id),
                Ok(None) => {
                    call.decided_by.get_or_insert(Decider::Default);
                    ReviewState::Cleared
                }
                Err(error) => {
                    call.decided_by
                        .take_if(|_| error.code == ErrorCode::NOT_RUN);
                    ReviewState::Refused(error)
                }
            };
        }
        Review::Decided(ReviewedCall {
            reviewed: Box::new(call),
            reviewer: Some(self.identity.clone()),
        })
    }

    /// Returns the question for a person, if the call needs one.
    async fn decide(
        &self,
        call: &mut CallData,
        cancel: &CancellationToken,
    ) -> Result<Option<ApprovalRequest>, ToolError> {
        self.check_scope(call)?;
        if call.is_resumed() {
            return self.still_allows(call, cancel).await.map(|()| None);
        }
        let question = self.ask_policies(call, Rewrites::Taken, cancel).await?;
        let granted = match &call.review_state {
            ReviewState::Approved(granted) => Some(granted.clone()),
            _ => None,
        };
        if let Some(granted) = granted
            && self.check_approval(&granted, call)?
        {
            return self.after_approval(&granted, call, cancel).await;
        }
        if let Some(reason) = question {
            return self.request(call, reason, Asker::Policy).map(Some);
        }
        if call.is_ahead() {
            return Ok(None);
        }
        let Some(reason) = self.ask_approval_policy(call, cancel).await? else {
            return Ok(None);
        };
        if !call.is_previewed {
            self.preview(call, cancel).await?;
        }
        self.request(call, reason, Asker::ApprovalPolicy).map(Some)
    }

    /// A policy can stop a call that has begun, but nobody is asked about it a second time.
    async fn still_allows(
        &self,
        call: &mut CallData,
        cancel: &CancellationToken,
    ) -> Result<(), ToolError> {
        let decided_by = call.decided_by.clone();
        self.ask_policies(call, Rewrites::Taken, cancel).await?;
        call.decided_by = decided_by;
        Ok(())
    }

    /// The approval policy still has the last word on a call that a person approved for the policies.
    async fn after_approval(
        &self,
        granted: &Granted,
        call: &mut CallData,
        cancel: &CancellationToken,
    ) -> Result<Option<ApprovalRequest>, ToolError> {
        let person = call.decided_by.clone();
        if granted.request.terms.asked_by == Asker::Policy
            && let Some(reason) = self.ask_approval_policy(call, cancel).await?
        {
            return self.request(call, reason, Asker::ApprovalPolicy).map(Some);
        }
        call.decided_by = person;
        Ok(None)
    }

    /// Checks a call that another toolbox cleared, as time has passed and this one's rules may differ.
    pub(super) async fn confirm(
        &self,
        call: &mut CallData,
        cancel: &CancellationToken,
    ) -> Result<(), ToolError> {
        self.check_scope(call)?;
        if call.is_resumed() {
            return self.still_allows(call, cancel).await;
        }
        let judged = call.prepared()?;
        let was_previewed = call.is_previewed;
        let revision = call.revision.clone();
        self.preview(call, cancel).await?;
        if call.revision != revision {
            return Err(changed());
        }
        if was_previewed && !judged.agrees_with(&*call.prepared()?) {
            return Err(stale());
        }
        let question = self.ask_policies(call, Rewrites::Refused, cancel).await?;
        if call.restrictions.are_lost() {
            let text = "A policy restricted this call, and the toolbox that would run it lacks that policy.";
            return Err(ToolError::new(ErrorCode::DENIED, text));
        }
        let question = match &call.decided_by {
            Some(Decider::Person { .. }) => None,
            // An approval policy is asked only once.
            Some(Decider::Policy { name }) if name == APPROVAL_POLICY => question,
            _ if question.is_some() => question,
            _ => self.ask_approval_policy(call, cancel).await?,
        };
        question.map_or(Ok(()), |reason| Err(needs_approval(&reason)))
    }

    async fn preview(
        &self,
        call: &mut CallData,
        cancel: &CancellationToken,
    ) -> Result<(), ToolError> {
        let arguments = Arguments::Object(call.prepared()?.arguments.clone());
        call.is_previewed = true;
        self.prepare_with(call, arguments, cancel).await
    }

    /// Returns the reasons to ask a person, one to a line, if there are any.
    async fn ask_policies(
        &self,
        call: &mut CallData,
        mut rewrites: Rewrites,
        cancel: &CancellationToken,
    ) -> Result<Option<String>, ToolError> {
        let mut reasons = Vec::new();
        let mut policies = 0..self.policies.len();
        loop {
            let mut last_rewriter = 0;
            for index in policies {
                let decider = Some(Decider::Policy {
                    name: self.policies[index].name.clone(),
                });
                match self.ask_policy(index, call, cancel).await? {
                    Verdict::Deny(reason) => {
                        call.decided_by = decider;
                        return Err(ToolError::new(ErrorCode::DENIED, reason));
                    }
                    Verdict::Rewrite(arguments) if rewrites == Rewrites::Taken => {
                        call.decided_by = decider;
                        self.prepare_with(call, Value::Object(arguments).into(), cancel)
                            .await?;
                        last_rewriter = index;
                        call.is_rewritten = true;
                        reasons.clear();
                    }
                    Verdict::Rewrite(arguments) => {
                        if self.would_change(call, arguments, cancel).await {
                            call.decided_by = decider;
                            return Err(disputed(&self.policies[index].name));
                        }
                    }
                    Verdict::Ask(reason) if !reasons.contains(&reason) => reasons.push(reason),
                    Verdict::Allow if call.decided_by.is_none() => call.decided_by = decider,
                    Verdict::Allow | Verdict::Pass | Verdict::Ask(_) => {}
                }
            }
            if last_rewriter == 0 {
                return Ok((!reasons.is_empty()).then(|| reasons.join("\n")));
            }
            // Those before the last change have not seen what would run.
            policies = 0..last_rewriter;
            rewrites = Rewrites::Refused;
        }
    }

    async fn would_change(
        &self,
        call: &mut CallData,
        arguments: JsonObject,
        cancel: &CancellationToken,
    ) -> bool {
        let before = call.preparation.take();
        // If this fails there is no preparation, which differs too.
        let _ = self
            .prepare_with(call, Value::Object(arguments).into(), cancel)
            .await;
        let after = std::mem::replace(&mut call.preparation, before);
        after.as_ref().map(|it| &it.arguments) != call.preparation.as_ref().map(|it| &it.arguments)
    }

    async fn ask_policy(
        &self,
        index: usize,
        call: &CallData,
        cancel: &CancellationToken,
    ) -> Result<Verdict, ToolError> {
        let tool = self.tool_for(call)?;
        let proposal = Proposal {
            tool: tool.spec(),
            preparation: &*call.prepared()?,
            context: &self.context(call, cancel),
        };
        let named = &self.policies[index];
        let verdict = self.within_policy_timeout(async { named.policy.review(&proposal).await });
        Ok(unless_cancelled(cancel, verdict)
            .await?
            .unwrap_or_else(|fault| {
                Verdict::Deny(format!(
                    "The policy {:?} {fault}, so this call did not run.",
                    named.name
                ))
            }))
    }

    /// A policy's answer, or else what went wrong with it.
    pub(super) async fn within_policy_timeout<T>(
        &self,
        answer: impl Future<Output = T>,
    ) -> Result<T, String> {
        let answer = async {
            catch_panic(answer)
                .await
                .map_err(|panic| format!("crashed ({panic})"))
        };
        let Some(limit) = self.policy_timeout else {
            return answer.await;
        };
        let started = Instant::now();
        match timeout(limit, answer).await {
            // One that blocks its thread cannot be interrupted, and is late all the same.
            Ok(answer) if started.elapsed() <= limit => answer,
            _ => Err(format!("did not answer within {limit:?}")),
        }
    }

    /// Returns its reason to ask a person, if it has one.
    async fn ask_approval_policy(
        &self,
        call: &mut CallData,
        cancel: &CancellationToken,
    ) -> Result<Option<String>, ToolError> {
        let Some(policy) = &self.approval else {
            return Ok(None);
        };
        let tool = self.tool_for(call)?;
        let judged = match self.policies.is_empty() {
            true => &call.call,
            false => &as_prepared(call)?,
        };
        if self.parent.is_some() {
            // So that the host has a sub-agent's news of this call before it is asked.
            tokio::task::yield_now().await;
        }
        let approval = catch_panic(async { policy.review(judged, tool.spec()).await });
        let approval = unless_cancelled(cancel, approval).await?;
        call.decided_by = Some(Decider::Policy {
            name: APPROVAL_POLICY.into(),
        });
        match approval.map_err(crashed)? {
            Approval::Allow => Ok(None),
            Approval::Deny(reason) => Err(ToolError::new(ErrorCode::DENIED, reason)),
            Approval::Suspend(reason) => Ok(Some(reason)),
        }
    }

    /// Holds `call` to what was approved. Returns `false` if it is now another question, to be put afresh.
    fn check_approval(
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
        let then = request.shown();
        let now = self
            .request(call, String::new(), request.terms.asked_by)?
            .shown();
        // The lines that were cut from a preview cannot be compared.
        let is_whole = now
            .preview
            .as_ref()
            .is_some_and(|it| it.as_str().len() < MAX_PREVIEW_BYTES / 2);
        let stands = match request.terms.asked_by {
            Asker::Unknown if call.is_rewritten => return Ok(false),
            Asker::Unknown => true,
            _ if then.agrees_with(&now) => true,
            _ if !request.terms.is_overtaken => false,
            _ if is_whole && then.makes_same_change(&now) => true,
            _ => return Ok(false),
        };
        call.decided_by = decider;
        call.expires_at = request.expires_at;
        check_expiry(call)?;
        if stands { Ok(true) } else { Err(stale()) }
    }

    fn request(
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
}

fn as_prepared(call: &CallData) -> Result<ToolCall, ToolError> {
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

fn disputed(policy: &str) -> ToolError {
    let text = format!(
        "The policy {policy:?} would change this call after others have judged it, so it did not run."
    );
    ToolError::new(ErrorCode::DENIED, text)
}

fn stale() -> ToolError {
    let text = "What this call would touch has changed since it was reviewed, so it did not run. Look again, and \
                then repeat it if it is still right.";
    ToolError::new(ErrorCode::STALE_APPROVAL, text)
}
