//! Putting a call to a person.

use std::time::SystemTime;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::message::{Arguments, CallId, ToolCall};
use crate::scope::TenantScope;
use crate::text::Redactor;
use crate::tool::{Effect, Preparation, Preview, Revision, ToolSpec};

/// Has the last word on whether a call may run. A closure over the same two arguments is one too.
///
/// Unlike a [`Policy`](super::Policy), it is asked once for each call, only when that call's turn has come, and under
/// no deadline but the run's. So it may put the question to someone and wait.
#[async_trait]
pub trait ApprovalPolicy: Send + Sync {
    /// Judges a well-formed call to a known tool. If this panics or the run ends meanwhile, the call does not run.
    ///
    /// Unless the toolbox has policies, the arguments are as the model wrote them, aliases included, so allow what
    /// you recognise rather than deny it. Time spent here counts toward the deadline; time spent suspended does not.
    async fn review(&self, call: &ToolCall, tool: &ToolSpec) -> Approval;
}

#[async_trait]
impl<F: Fn(&ToolCall, &ToolSpec) -> Approval + Send + Sync> ApprovalPolicy for F {
    async fn review(&self, call: &ToolCall, tool: &ToolSpec) -> Approval {
        self(call, tool)
    }
}

/// An [`ApprovalPolicy`]'s decision.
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

/// A call that waits for someone's decision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The call, exactly as it will run if approved, but for a mask over any registered secret.
    pub call: ToolCall,
    /// Why the policy wants it looked at.
    pub reason: String,
    /// What it would touch.
    pub effects: Vec<Effect>,
    /// What it would do.
    pub preview: Option<Preview>,
    /// After this the call fails, approved or not.
    pub expires_at: Option<SystemTime>,
    /// The calls whose sub-agents it comes from, outermost first. If there are any, the id in [`call`](Self::call)
    /// has a suffix that tells it from those of other agents.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nested_under: Vec<CallId>,
    pub(crate) terms: Box<Terms>,
}

/// What must still match when an approved call runs, besides what the person was shown.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub scope: Option<TenantScope>,
    pub basis: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    pub asked_by: Asker,
    /// An earlier call of the same turn has since changed a file that this one would change.
    pub is_overtaken: bool,
}

/// What asked for a person's approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Asker {
    Policy,
    ApprovalPolicy,
    /// It was stored in version 1, with no preview.
    #[default]
    Unknown,
}

/// A request that somebody approved.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Granted {
    pub request: ApprovalRequest,
    pub person: Option<String>,
}

impl ApprovalRequest {
    /// A request that shows nothing but the call.
    pub(crate) fn bare(call: ToolCall, reason: String) -> Self {
        Self {
            call,
            reason,
            effects: Vec::new(),
            preview: None,
            expires_at: None,
            nested_under: Vec::new(),
            terms: Box::default(),
        }
    }

    /// What the approver saw.
    pub(super) fn shown(&self) -> Preparation {
        Preparation {
            arguments: self.call.arguments.as_object().cloned().unwrap_or_default(),
            effects: self.effects.clone(),
            preview: self.preview.clone(),
            basis: self.terms.basis.clone(),
        }
    }

    /// Masks the registered secrets in it, and returns whether there were any.
    pub(crate) fn mask(&mut self, redactor: &Redactor) -> bool {
        let mut texts = vec![&mut self.reason];
        texts.extend(self.preview.as_mut().map(Preview::text_mut));
        texts.extend(&mut self.terms.basis);
        for effect in &mut self.effects {
            match effect {
                Effect::Read(text)
                | Effect::Write(text)
                | Effect::Connect(text)
                | Effect::Run(text) => texts.push(text),
                Effect::Command { line, folder } => texts.extend([line, folder]),
            }
        }
        let in_arguments = match &mut self.call.arguments {
            Arguments::Object(fields) => redactor.mask_registered_in_object(fields),
            Arguments::Malformed(text) => redactor.mask_registered(text),
        };
        redactor.mask_registered_in_each(texts) | in_arguments
    }
}
