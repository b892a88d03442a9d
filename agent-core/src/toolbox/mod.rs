//! The one path that every tool call takes.
//!
//! ```text
//! prepare ► review ► record the start ► execute ► redact, cut ► record the end
//! ```
//!
//! [`Toolbox::answer`] takes a call all the way. Each stage is public too, and up to the start a call can be
//! serialized, so review and execution can be in different processes:
//!
//! ```
//! use agent_core::message::ToolCall;
//! use agent_core::toolbox::{Answer, PendingCall, Review};
//! use agent_core::{CancellationToken, Toolbox, tool::FnTool};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let toolbox = || Toolbox::new().with_tool(FnTool::new("ping", "Pings.", |_: (), _| async { Ok("pong") }));
//! let reviewer = toolbox()?;
//! let worker = toolbox()?;
//! let cancel = CancellationToken::new();
//!
//! let call = PendingCall::new(ToolCall::new("ping", serde_json::json!({})));
//! let prepared = reviewer.prepare(call, &cancel).await;
//! let Review::Decided(reviewed) = reviewer.review(prepared, &cancel).await else { panic!("nothing asks") };
//! let message = serde_json::to_string(&reviewed)?;
//!
//! let started = worker.record_start(serde_json::from_str(&message)?, &cancel).await;
//! let executed = started.execute(&cancel, |update| eprintln!("{update:?}")).await;
//! let answer = executed.redact().record_end().await;
//! assert!(matches!(answer, Answer::Done(result) if result.text() == "pong"));
//! # Ok(()) }
//! ```

mod approval;
mod approval_check;
mod call;
mod cancel;
mod catalog;
mod checkpoints;
mod delegation;
mod execute;
mod loaded;
mod lookup;
mod narrow;
mod path;
mod policy;
mod policy_chain;
mod prepare;
mod ranking;
mod record;
mod review;
mod search;
mod sources;
mod sub_agent;
mod words;

use std::any::Any;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use approval::{Approval, ApprovalPolicy, ApprovalRequest};
pub(crate) use approval::{Asker, Granted};
pub use call::{Answer, PendingCall, PreparedCall, Review, ReviewedCall};
pub(crate) use call::{CallData, ReviewState};
pub use catalog::SEARCH_TOOL;
pub(crate) use delegation::Delegation;
pub use execute::{ExecutedCall, RedactedCall, StartedCall};
pub use policy::{Policy, Proposal, Verdict};
pub use sub_agent::PausedCall;
pub(crate) use sub_agent::{BudgetShare, Decision, Save, Saver, SubAgentInput};

use crate::audit::AuditSink;
use crate::checkpoint::Checkpoints;
use crate::scope::TenantScope;
use crate::text::{Redactor, Spills};
use crate::tool::{HostValues, ToolExecutor, ToolSpec};

/// The tools of an agent, with the rules that every call to them goes through.
///
/// An empty toolbox means text-only mode. Clones share their tools, sinks, redactor and spill files, so give
/// each user a toolbox of their own. Calls need a tokio runtime with timers.
#[derive(Clone)]
pub struct Toolbox {
    specs: Arc<Vec<ToolSpec>>,
    tools: Vec<Arc<dyn ToolExecutor>>,
    sources: sources::Sources,
    sinks: Vec<Arc<dyn AuditSink>>,
    requires_audit: bool,
    policies: Vec<NamedPolicy>,
    policy_timeout: Option<Duration>,
    approval: Option<Arc<dyn ApprovalPolicy>>,
    approval_expiry: Option<Duration>,
    checkpoints: Option<Arc<dyn Checkpoints>>,
    scope: Option<TenantScope>,
    user: Option<String>,
    session_id: Option<String>,
    values: HostValues,
    redactor: Redactor,
    spills: Spills,
    max_result_bytes: usize,
    /// Set in a sub-agent's toolbox.
    parent: Option<Arc<narrow::Parent>>,
    /// Shared by the clones that would review a call alike.
    identity: Arc<()>,
}

#[derive(Clone)]
struct NamedPolicy {
    name: String,
    policy: Arc<dyn Policy>,
}

impl Toolbox {
    /// A toolbox with no tools, which allows every call and audits none.
    pub fn new() -> Self {
        Self {
            specs: Arc::default(),
            tools: Vec::new(),
            sources: sources::Sources::default(),
            sinks: Vec::new(),
            requires_audit: false,
            policies: Vec::new(),
            policy_timeout: None,
            approval: None,
            approval_expiry: None,
            checkpoints: None,
            scope: None,
            user: None,
            session_id: None,
            values: HostValues::default(),
            redactor: Redactor::new(),
            spills: Spills::default(),
            max_result_bytes: 256 << 10,
            parent: None,
            identity: Arc::default(),
        }
    }

    /// Adds a tool. The model sees tools in the order added.
    pub fn with_tool(mut self, tool: impl ToolExecutor + 'static) -> Result<Self, ToolboxError> {
        let spec = tool.spec();
        if !spec.has_portable_name() {
            return Err(ToolboxError::InvalidName(spec.name));
        }
        if self.specs.iter().any(|known| known.name == spec.name) {
            return Err(ToolboxError::DuplicateName(spec.name));
        }
        tool.register_secrets(&self.redactor);
        Arc::make_mut(&mut self.specs).push(spec);
        self.tools.push(Arc::new(tool));
        self.renew_catalog();
        Ok(self.with_new_identity())
    }

    /// Adds several tools.
    pub fn with_tools(
        self,
        tools: impl IntoIterator<Item: ToolExecutor + 'static>,
    ) -> Result<Self, ToolboxError> {
        tools.into_iter().try_fold(self, Self::with_tool)
    }

    /// Adds a sink. Each one gets every record.
    #[must_use]
    pub fn with_audit(mut self, sink: impl AuditSink + 'static) -> Self {
        self.sinks.push(Arc::new(sink));
        self
    }

    /// The [files](AuditSink::file) in which the sinks keep their records.
    pub fn audit_files(&self) -> impl Iterator<Item = &Path> {
        self.sinks.iter().filter_map(|sink| sink.file())
    }

    /// Turns on "no record, no effect": a call runs only once every sink has taken a record of its start.
    ///
    /// If one fails, the call gets `audit_failed` and its run ends as [`AuditError`](crate::Status::AuditError).
    #[must_use]
    pub fn with_required_audit(mut self) -> Self {
        self.requires_audit = true;
        self
    }

    /// Adds a policy, under the name that the audit log gives it. Policies are asked in the order added.
    #[must_use]
    pub fn with_policy(self, name: impl Into<String>, policy: impl Policy + 'static) -> Self {
        self.with_shared_policy(name.into(), Arc::new(policy))
    }

    pub(crate) fn with_shared_policy(mut self, name: String, policy: Arc<dyn Policy>) -> Self {
        self.policies.push(NamedPolicy { name, policy });
        self.with_new_identity()
    }

    /// Sets how long each [`Policy`] has for one answer. By default it has until the run's deadline.
    #[must_use]
    pub fn with_policy_timeout(mut self, timeout: Duration) -> Self {
        self.policy_timeout = Some(timeout);
        self
    }

    /// Sets how long after a person is asked their approval is good. By default it is good for ever.
    #[must_use]
    pub fn with_approval_expiry(mut self, expiry: Duration) -> Self {
        self.approval_expiry = Some(expiry);
        self
    }

    /// Names the tenant and the workspace that the tools serve. Runs are bound to them, and audit records name them.
    #[must_use]
    pub fn with_scope(mut self, scope: TenantScope) -> Self {
        self.scope = Some(scope);
        self.with_new_identity()
    }

    /// Names the user whom calls are made for, in audit records. Another user's toolbox may resume their run.
    #[must_use]
    pub fn with_user(mut self, user: impl Into<String>) -> Self {
        self.user = Some(user.into());
        self
    }

    /// Names the session of the calls that are made outside a run, as through the JSON protocol.
    #[must_use]
    pub fn with_session_id(mut self, id: impl Into<String>) -> Self {
        self.session_id = Some(id.into());
        self
    }

    /// Gives tools and policies a value, which they get by its type from
    /// [`ToolContext::value`](crate::tool::ToolContext::value). It is never stored.
    #[must_use]
    pub fn with_value(mut self, value: impl Any + Send + Sync) -> Self {
        self.values.given.push(Arc::new(value));
        self.with_new_identity()
    }

    fn with_new_identity(mut self) -> Self {
        self.identity = Arc::default();
        self
    }

    /// Sets the approval policy, in place of any earlier one. A closure must spell out its argument types:
    ///
    /// ```
    /// use agent_core::{Toolbox, message::ToolCall, tool::ToolSpec, toolbox::Approval};
    ///
    /// let toolbox = Toolbox::new().with_approval(|_: &ToolCall, tool: &ToolSpec| match tool.read_only {
    ///     true => Approval::Allow,
    ///     false => Approval::Suspend("It changes the project.".into()),
    /// });
    /// ```
    #[must_use]
    pub fn with_approval(mut self, policy: impl ApprovalPolicy + 'static) -> Self {
        self.approval = Some(Arc::new(policy));
        self.with_new_identity()
    }

    /// Sets the redactor, to share one that already knows the host's secrets.
    #[must_use]
    pub fn with_redactor(mut self, redactor: Redactor) -> Self {
        for tool in &self.tools {
            tool.register_secrets(&redactor);
        }
        self.redactor = redactor;
        self.renew_catalog();
        self
    }

    /// Sets where oversized output is kept.
    #[must_use]
    pub fn with_spills(mut self, spills: Spills) -> Self {
        self.spills = spills;
        self
    }

    /// Sets the size past which the middle of any tool's result is cut out. The default is 256 KiB.
    #[must_use]
    pub fn with_max_result_bytes(mut self, bytes: usize) -> Self {
        self.max_result_bytes = bytes;
        self
    }

    /// The fixed tools as the model sees them. [`all_specs`](Self::all_specs) adds those of the sources.
    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    /// The tenant and the workspace, if the host named them.
    pub fn scope(&self) -> Option<&TenantScope> {
        self.scope.as_ref()
    }

    /// The redactor for results, audit records and events. Register the host's secrets with it.
    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }
}

impl Default for Toolbox {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.specs.iter().map(|spec| &spec.name).collect();
        f.debug_struct("Toolbox")
            .field("tools", &names)
            .finish_non_exhaustive()
    }
}

/// Why a tool could not join a [`Toolbox`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ToolboxError {
    /// Some servers would refuse the name.
    #[error("the tool name {0:?} must be 1 to 64 letters, digits, `_` or `-`")]
    InvalidName(String),
    /// One tool would hide another.
    #[error("two tools are named {0:?}; rename one or leave it out")]
    DuplicateName(String),
}
