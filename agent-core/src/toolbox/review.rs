//! The second stage: deciding whether a call runs.

use tokio_util::sync::CancellationToken;

use super::Toolbox;
use super::approval::{Approval, ApprovalRequest, Asker, Granted};
use super::approval_check::{as_prepared, stale};
use super::call::{CallData, PreparedCall, Review, ReviewState, ReviewedCall, needs_approval};
use super::cancel::unless_cancelled;
use super::lookup::changed;
use super::policy_chain::Rewrites;
use super::prepare::crashed;
use crate::audit::Decider;
use crate::message::{Arguments, ErrorCode};
use crate::panic::catch_panic;
use crate::tool::ToolError;

/// What the audit log calls the [`ApprovalPolicy`](super::ApprovalPolicy).
const APPROVAL_POLICY: &str = "approval";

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
        let question = self.ask_policies(call, Rewrites::Allowed, cancel).await?;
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

    /// Reviews a sub-agent's call that is being resumed. A policy may still deny it, but no person is asked again.
    async fn still_allows(
        &self,
        call: &mut CallData,
        cancel: &CancellationToken,
    ) -> Result<(), ToolError> {
        let decided_by = call.decided_by.clone();
        self.ask_policies(call, Rewrites::Allowed, cancel).await?;
        call.decided_by = decided_by;
        Ok(())
    }

    /// Asks the approval policy, if the person approved the call in answer to an ordinary policy.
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
            // Lets the sub-agent's update for this call reach the host before the host is asked to approve it.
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
}
