use async_trait::async_trait;
use serde::Serialize;

use crate::message::{ToolCall, ToolResult};
use crate::tool::{ToolError, ToolSpec};

/// Decides whether a call may run. A closure over the same two arguments is a policy too.
#[async_trait]
pub trait ApprovalPolicy: Send + Sync {
    /// Judges a well-formed call to a known tool. If this panics or the run ends meanwhile, the call does not run.
    ///
    /// The arguments are as the model wrote them, aliases included, so allow what you recognise rather than
    /// deny it. Time spent here counts toward the deadline; time spent suspended does not.
    async fn review(&self, call: &ToolCall, tool: &ToolSpec) -> Approval;
}

#[async_trait]
impl<F: Fn(&ToolCall, &ToolSpec) -> Approval + Send + Sync> ApprovalPolicy for F {
    async fn review(&self, call: &ToolCall, tool: &ToolSpec) -> Approval {
        self(call, tool)
    }
}

/// A policy's decision.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// Run the call.
    Allow,
    /// Do not run it, and give the model this reason.
    Deny(String),
    /// Suspend the run until someone answers, and show them this reason.
    Suspend(String),
}

/// A call that a run wants answered, with what the run already knows of it.
///
/// It cannot be cloned, and [`Toolbox::answer`](super::Toolbox::answer) consumes it, so it is answered once.
#[derive(Debug)]
pub struct PendingCall {
    pub(crate) call: ToolCall,
    pub(crate) gate: Gate,
}

#[derive(Debug)]
pub(crate) enum Gate {
    Unreviewed,
    Approved,
    /// It must not run, but is still audited and answered.
    Refused(ToolError),
}

impl PendingCall {
    /// The call.
    pub fn call(&self) -> &ToolCall {
        &self.call
    }

    /// Why the call must not run, if the run has decided so. A host that bypasses the toolbox must honour it.
    pub fn refusal(&self) -> Option<&ToolError> {
        match &self.gate {
            Gate::Refused(error) => Some(error),
            Gate::Unreviewed | Gate::Approved => None,
        }
    }
}

/// What became of a [`PendingCall`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Answer {
    /// It has its result.
    Done(ToolResult),
    /// It did not run, and waits for someone to decide.
    Suspended(ApprovalRequest),
}

/// A call that waits for someone's decision.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The call, exactly as it will run if approved.
    pub call: ToolCall,
    /// Why the policy wants it looked at.
    pub reason: String,
}
