//! The rules as a policy on the call path.

use std::sync::Arc;

use agent_core::tool::Effect;
use agent_core::toolbox::{ApprovalRequest, Policy, Proposal, Verdict};
use agent_jail::fs::Jail;
use agent_jail::process::Sandbox;
use async_trait::async_trait;

use super::judge::Judge;
use super::part::Part;
use super::remembered::Remembered;
use super::rule::Rule;
use super::rules::Rules;
use super::workspace::{ToolKind, Workspace};
use crate::files::{blocking, is_of_file_tool};

/// A [`Policy`] that judges each call by a set of [`Rules`], and by what its run has [`Remembered`].
#[derive(Debug, Clone)]
pub struct Permissions {
    rules: Arc<Rules>,
    workspace: Workspace,
}

impl Permissions {
    /// Judges calls to the tools that work in `jail`.
    pub fn new(rules: Rules, jail: &Jail) -> Self {
        Self {
            rules: rules.into(),
            workspace: Workspace {
                jail: jail.clone(),
                sandbox: None,
            },
        }
    }

    /// Names the sandbox of the commands. A rule for `git` then allows `/usr/bin/git` too, and a redirection to the
    /// commands' private temporary folder needs no rule.
    #[must_use]
    pub fn with_sandbox(mut self, sandbox: &Sandbox) -> Self {
        self.workspace.sandbox = Some(sandbox.clone());
        self
    }

    /// The narrow rules to offer as "always allow this": once they are remembered too, the call is no longer asked.
    ///
    /// There are none if only part of the call is known, if a rule may deny it, or if these rules do not ask about it.
    pub async fn offer(&self, request: &ApprovalRequest, remembered: &Remembered) -> Vec<Rule> {
        let offer = |judge: Judge, parts: Vec<Part>| judge.offer(&parts);
        self.judge(
            &request.call.name,
            &request.effects,
            ToolKind::Files,
            remembered.clone(),
            offer,
        )
        .await
    }

    /// Whether a waiting call needs no person any more: only these rules asked about it, and `now` they allow it, as
    /// they may once another call's offer has been remembered.
    ///
    /// `before` is what was remembered when the call was reviewed.
    pub async fn settles(
        &self,
        request: &ApprovalRequest,
        before: &Remembered,
        now: &Remembered,
    ) -> bool {
        // A request does not tell the kind of its tool, so the strictest must allow it, and either may have asked.
        if before == now || self.verdict(request, ToolKind::Other, now).await != Verdict::Allow {
            return false;
        }
        // Had another policy asked too, the request would hold its reason as well.
        let question = Verdict::Ask(request.reason.clone());
        self.verdict(request, ToolKind::Files, before).await == question
            || self.verdict(request, ToolKind::Other, before).await == question
    }

    async fn verdict(
        &self,
        request: &ApprovalRequest,
        kind: ToolKind,
        remembered: &Remembered,
    ) -> Verdict {
        let verdict = |judge: Judge, parts: Vec<Part>| judge.verdict(&parts);
        let tool = &request.call.name;
        self.judge(tool, &request.effects, kind, remembered.clone(), verdict)
            .await
    }

    /// Whether a `deny` or `ask` rule covers reading `path`, which is free of links. This blocks.
    #[cfg(feature = "coding")]
    pub(crate) fn hides(&self, path: String) -> bool {
        let judge = Judge::new(
            "read_file",
            &self.rules,
            &Remembered::default(),
            &self.workspace,
        );
        !judge.permits(&[], &Effect::Read(path))
    }

    /// Takes a call apart and gives it to `job`, off the runtime's threads.
    async fn judge<T: Send + 'static>(
        &self,
        tool: &str,
        effects: &[Effect],
        kind: ToolKind,
        remembered: Remembered,
        job: impl FnOnce(Judge, Vec<Part>) -> T + Send + 'static,
    ) -> T {
        let Self { rules, workspace } = self.clone();
        let tool = tool.to_owned();
        let effects = effects.to_vec();
        blocking(move || {
            let judge = Judge::new(&tool, &rules, &remembered, &workspace);
            job(judge, workspace.parts(&effects, kind))
        })
        .await
    }
}

#[async_trait]
impl Policy for Permissions {
    async fn review(&self, call: &Proposal<'_>) -> Verdict {
        if self.rules.allows_everything() {
            return Verdict::Allow;
        }
        let remembered = call
            .context
            .state()
            .remembered(Remembered::KEY)
            .unwrap_or_default();
        let kind = match call.tool.is_sub_agent() {
            true => ToolKind::SubAgent,
            false if is_of_file_tool(call.preparation) => ToolKind::Files,
            false => ToolKind::Other,
        };
        let decide = |judge: Judge, parts: Vec<Part>| (judge.verdict(&parts), judge, parts);
        let effects = &call.preparation.effects;
        let (verdict, judge, parts) = self
            .judge(&call.tool.name, effects, kind, remembered, decide)
            .await;
        if judge.must_restrict(&parts) {
            call.restrict(move |effect| judge.permits(&parts, effect));
        }
        verdict
    }
}
