//! The rules that a host puts on the path of every call.

use async_trait::async_trait;

use crate::message::JsonObject;
use crate::tool::{Effect, Preparation, ToolContext, ToolError, ToolOutput, ToolSpec};

/// Judges calls before they run, and may change their results afterwards.
///
/// These are the hooks before and after a call. [`Hook`](crate::Hook) has those on messages, compaction and answers.
///
/// A closure from a [`Proposal`] to a [`Verdict`] is a policy too:
///
/// ```
/// use agent_core::Toolbox;
/// use agent_core::tool::Effect;
/// use agent_core::toolbox::{Proposal, Verdict};
///
/// let is_vendored = |effect: &Effect| matches!(effect, Effect::Write(path) if path.starts_with("vendor/"));
/// let toolbox = Toolbox::new()
///     .with_policy("vendor", move |call: &Proposal| match call.preparation.effects.iter().any(is_vendored) {
///         true => Verdict::Deny("vendor/ is generated. Change the manifest instead.".into()),
///         false => Verdict::Pass,
///     })
///     .with_policy("changes", |call: &Proposal| match call.tool.read_only {
///         true => Verdict::Allow,
///         false => Verdict::Ask("It changes the project.".into()),
///     });
/// ```
#[doc(alias = "hook")]
#[async_trait]
pub trait Policy: Send + Sync {
    /// Judges a call. If this panics or overruns the toolbox's deadline, the call is denied.
    ///
    /// It may be asked about one call several times: ahead of its turn, after a later policy has changed it, and once
    /// a person has approved it. So it should only decide, and leave alone what it has changed before.
    async fn review(&self, call: &Proposal<'_>) -> Verdict {
        let _ = call;
        Verdict::Pass
    }

    /// Adds to or replaces the result of a call that ran, before it is redacted and cut.
    ///
    /// To hide a result, replace all of it: new text leaves its [images](ToolOutput::images) in place.
    ///
    /// If this panics or overruns the deadline, the model is told that the call ran and is not shown the result.
    async fn amend(&self, call: &Proposal<'_>, result: &mut Result<ToolOutput, ToolError>) {
        let _ = (call, result);
    }
}

#[async_trait]
impl<F: Fn(&Proposal<'_>) -> Verdict + Send + Sync> Policy for F {
    async fn review(&self, call: &Proposal<'_>) -> Verdict {
        self(call)
    }
}

/// A call as a [`Policy`] sees it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Proposal<'a> {
    /// The tool.
    pub tool: &'a ToolSpec,
    /// The canonical arguments, what they would touch, and the preview.
    pub preparation: &'a Preparation,
    /// The ids, the budget and the host's values.
    pub context: &'a ToolContext,
}

impl Proposal<'_> {
    /// During review: keeps the call from whatever it comes upon as it runs and `permits` refuses.
    ///
    /// It binds the tools that ask [`ToolContext::permits`]: `list_dir` and `search_files` for each entry, and
    /// `web_fetch` for each redirect. A toolbox in another process runs the call only if its own policies restrict it too.
    pub fn restrict(&self, permits: impl Fn(&Effect) -> bool + Send + Sync + 'static) {
        self.context.restrictions.add(Box::new(permits));
    }
}

/// What one [`Policy`] says of a call. A denial outweighs a question, and a question outweighs the rest.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Verdict {
    /// No opinion. A call that no policy objects to runs.
    Pass,
    /// The same, and the audit log names this policy as what allowed it.
    Allow,
    /// Do not run it, and give the model this reason.
    Deny(String),
    /// Use these arguments instead.
    ///
    /// The tool prepares them afresh, and the other policies judge the result. If one that comes earlier would change
    /// it again, the call is denied.
    Rewrite(JsonObject),
    /// Leave it to a person, and show them this reason, with that of any other policy that asks.
    Ask(String),
}
