//! The one door for a tool call: validate, approve, run, redact, bound, audit.

mod approval;
mod dispatch;
mod record;

use std::fmt;
use std::sync::Arc;

pub(crate) use approval::Gate;
pub use approval::{Answer, Approval, ApprovalPolicy, ApprovalRequest, PendingCall};

use crate::audit::AuditSink;
use crate::text::{Redactor, Spills};
use crate::tool::{ToolExecutor, ToolSpec};

/// The tools of an agent, with the rules that every call to them goes through.
///
/// An empty toolbox means text-only mode. Clones share their tools, sinks, redactor and spill files, so give
/// each user a toolbox of their own. Calls need a tokio runtime with timers.
#[derive(Clone)]
pub struct Toolbox {
    specs: Arc<Vec<ToolSpec>>,
    tools: Vec<Arc<dyn ToolExecutor>>,
    sinks: Vec<Arc<dyn AuditSink>>,
    policy: Option<Arc<dyn ApprovalPolicy>>,
    redactor: Redactor,
    spills: Spills,
    max_result_bytes: usize,
}

impl Toolbox {
    /// A toolbox with no tools, which allows every call and audits none.
    pub fn new() -> Self {
        Self {
            specs: Arc::default(),
            tools: Vec::new(),
            sinks: Vec::new(),
            policy: None,
            redactor: Redactor::new(),
            spills: Spills::default(),
            max_result_bytes: 256 << 10,
        }
    }

    /// Adds a tool. The model sees tools in the order added.
    pub fn with_tool(mut self, tool: impl ToolExecutor + 'static) -> Result<Self, ToolboxError> {
        let spec = tool.spec();
        let portable = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if !(1..=64).contains(&spec.name.len()) || !spec.name.bytes().all(portable) {
            return Err(ToolboxError::InvalidName(spec.name));
        }
        if self.specs.iter().any(|known| known.name == spec.name) {
            return Err(ToolboxError::DuplicateName(spec.name));
        }
        Arc::make_mut(&mut self.specs).push(spec);
        self.tools.push(Arc::new(tool));
        Ok(self)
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

    /// Sets the policy that reviews each call before it runs. A closure must spell out its argument types:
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
        self.policy = Some(Arc::new(policy));
        self
    }

    /// Sets the redactor, to share one that already knows the host's secrets.
    #[must_use]
    pub fn with_redactor(mut self, redactor: Redactor) -> Self {
        self.redactor = redactor;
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

    /// The tools as the model sees them.
    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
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
