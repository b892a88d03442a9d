//! A call as a value, at each stage before it runs.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::approval::{ApprovalRequest, Granted};
use super::sub_agent::{PausedCall, SubAgentInput};
use crate::audit::Decider;
use crate::message::{CallId, ErrorCode, ToolCall, ToolResult};
use crate::stored::version::CallVersion;
use crate::tool::{Origin, Preparation, Restrictions, Revision, StateMap, ToolError};

/// What is known of a call. Each stage adds to it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CallData {
    version: CallVersion,
    pub call: ToolCall,
    #[serde(rename = "gate")]
    pub review_state: ReviewState,
    pub origin: Origin,
    /// For a source's tool, the revision that the model was shown, or else the one that the call was prepared with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    /// A run has no clock, so preparing turns this into the origin's deadline.
    pub time_left: Option<Duration>,
    /// The same deadline on the clock that the driver keeps, which means nothing to another process.
    #[serde(skip)]
    pub stop_at: Option<Instant>,
    pub state: Arc<StateMap>,
    pub preparation: Option<Arc<Preparation>>,
    #[serde(default)]
    pub restrictions: Restrictions,
    /// Whether the tool was asked for effects and a preview.
    pub is_previewed: bool,
    /// Whether a policy changed the arguments.
    pub is_rewritten: bool,
    pub decided_by: Option<Decider>,
    /// When a person's approval lapses.
    pub expires_at: Option<SystemTime>,
    /// Set by a run if the tool is a sub-agent.
    #[serde(rename = "commission", skip_serializing_if = "Option::is_none")]
    pub sub_agent_input: Option<Box<SubAgentInput>>,
}

/// How far a call has got towards being allowed to run.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReviewState {
    Unreviewed,
    /// An earlier call waits, so this one is only reviewed, to learn whether it needs a person too. The error is for
    /// a host that bypasses the toolbox.
    Ahead(ToolError),
    Approved(Box<Granted>),
    Cleared,
    /// It must not run, but is still audited and answered.
    Refused(ToolError),
}

impl CallData {
    pub fn new(call: ToolCall, review_state: ReviewState) -> Self {
        Self {
            version: CallVersion::default(),
            call,
            review_state,
            origin: Origin::default(),
            revision: None,
            time_left: None,
            stop_at: None,
            state: Arc::default(),
            preparation: None,
            restrictions: Restrictions::default(),
            is_previewed: false,
            is_rewritten: false,
            decided_by: None,
            expires_at: None,
            sub_agent_input: None,
        }
    }

    pub fn is_ahead(&self) -> bool {
        matches!(self.review_state, ReviewState::Ahead(_))
    }

    /// How long until the run's deadline, once the call is prepared.
    pub fn until_deadline(&self) -> Option<Duration> {
        if let Some(stop_at) = self.stop_at {
            return Some(stop_at.saturating_duration_since(Instant::now()));
        }
        let left = self.origin.deadline?.duration_since(SystemTime::now());
        Some(left.unwrap_or_default())
    }

    /// Whether the call was started before, and its sub-agent is to go on.
    pub fn is_resumed(&self) -> bool {
        self.sub_agent_input
            .as_ref()
            .is_some_and(|it| it.is_resumed)
    }

    /// Whether its sub-agent has taken a step. A crash can come between a call's start and the first.
    pub fn has_begun(&self) -> bool {
        self.sub_agent_input
            .as_ref()
            .is_some_and(|it| !it.entries.is_empty())
    }

    pub fn refusal(&self) -> Option<&ToolError> {
        match &self.review_state {
            ReviewState::Refused(error) | ReviewState::Ahead(error) => Some(error),
            ReviewState::Unreviewed | ReviewState::Approved(_) | ReviewState::Cleared => None,
        }
    }

    /// The preparation, which only a call that was refused can lack.
    pub fn prepared(&self) -> Result<Arc<Preparation>, ToolError> {
        self.preparation
            .clone()
            .ok_or_else(|| ToolError::new(ErrorCode::NOT_RUN, "The call was not prepared."))
    }
}

/// A call that wants an answer, with what its run already knows of it.
///
/// It cannot be cloned, and each stage consumes it, so it is answered once. Serialized, it is as good as the call
/// itself: send it only where you trust it to arrive once and unchanged. So it is with the later stages.
#[derive(Debug, Serialize, Deserialize)]
pub struct PendingCall {
    pub(crate) pending: CallData,
}

impl PendingCall {
    /// A call that belongs to no run.
    pub fn new(call: ToolCall) -> Self {
        Self {
            pending: CallData::new(call, ReviewState::Unreviewed),
        }
    }

    /// A call outside a run that was suspended with `request`, and that a person has approved.
    ///
    /// It is reviewed again, and runs only if it is still what they were shown.
    pub fn approved(call: ToolCall, request: ApprovalRequest, person: Option<String>) -> Self {
        if call.name != request.call.name {
            return Self::new(call);
        }
        let granted = Box::new(Granted { request, person });
        Self {
            pending: CallData::new(call, ReviewState::Approved(granted)),
        }
    }

    /// A call outside a run that a person has refused. It takes the path to be audited and answered with `reason`.
    pub fn denied(call: ToolCall, reason: &str, person: Option<String>) -> Self {
        let error = ToolError::new(ErrorCode::DENIED, reason);
        Self::refused(call, error, Decider::Person { name: person })
    }

    /// A call outside a run that needs a person for this `reason`, when there is nobody to ask. It is denied.
    pub fn unattended(call: ToolCall, reason: &str) -> Self {
        Self::refused(call, needs_approval(reason), Decider::Default)
    }

    fn refused(call: ToolCall, error: ToolError, decider: Decider) -> Self {
        let mut pending = CallData::new(call, ReviewState::Refused(error));
        pending.decided_by = Some(decider);
        Self { pending }
    }

    /// The call.
    pub fn call(&self) -> &ToolCall {
        &self.pending.call
    }

    /// Why the call must not run, if the run has decided so. A host that bypasses the toolbox must honour it.
    pub fn refusal(&self) -> Option<&ToolError> {
        self.pending.refusal()
    }
}

pub(super) fn needs_approval(reason: &str) -> ToolError {
    ToolError::new(
        ErrorCode::DENIED,
        format!("This call needs approval: {reason}"),
    )
}

/// A call after [`Toolbox::prepare`](super::Toolbox::prepare).
#[derive(Debug, Serialize, Deserialize)]
pub struct PreparedCall {
    pub(crate) prepared: CallData,
}

impl PreparedCall {
    /// The call, as the model wrote it.
    pub fn call(&self) -> &ToolCall {
        &self.prepared.call
    }

    /// What it would do, unless it was refused before that was known.
    pub fn preparation(&self) -> Option<&Preparation> {
        self.prepared.preparation.as_deref()
    }

    /// Why the call will not run, if that is known already.
    pub fn refusal(&self) -> Option<&ToolError> {
        self.prepared.refusal()
    }
}

/// What [`Toolbox::review`](super::Toolbox::review) made of a call.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(
    clippy::large_enum_variant,
    reason = "it is made to be matched at once"
)]
pub enum Review {
    /// It is allowed or refused. Either way it takes the rest of the path, to be audited and answered.
    Decided(ReviewedCall),
    /// It waits for a person.
    Suspended(ApprovalRequest),
    /// It needs no person as things stand, but must wait for an earlier call that does.
    Deferred(CallId),
}

/// A call that review has allowed or refused. Any toolbox of the same scope and tools can take it from here.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReviewedCall {
    pub(crate) reviewed: Box<CallData>,
    /// Identifies the toolbox that reviewed it. Any other must check the call again.
    #[serde(skip)]
    pub(crate) reviewer: Option<Arc<()>>,
}

impl ReviewedCall {
    /// The call, as the model wrote it.
    pub fn call(&self) -> &ToolCall {
        &self.reviewed.call
    }

    /// Why the call will not run, if it was refused.
    pub fn refusal(&self) -> Option<&ToolError> {
        self.reviewed.refusal()
    }
}

/// What became of a [`PendingCall`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// It has its result.
    Done(ToolResult),
    /// It did not run, and waits for someone to decide.
    Suspended(ApprovalRequest),
    /// It did not run; see [`Review::Deferred`].
    Deferred(CallId),
    /// It began, and a call of its sub-agent waits for someone to decide.
    Paused(PausedCall),
}
