//! Asking a toolbox's policies in order, before a call and after it.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::Toolbox;
use super::call::CallData;
use super::cancel::{after_grace, unless_cancelled};
use super::policy::{Proposal, Verdict};
use crate::audit::Decider;
use crate::message::{ErrorCode, JsonObject};
use crate::panic::catch_panic;
use crate::tool::{ToolError, ToolOutput};

/// How long the policies have for a result once the run is stopped.
const GRACE_TO_AMEND: Duration = Duration::from_secs(1);

/// Whether the policies may still change a call's arguments.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rewrites {
    Allowed,
    /// Others have judged the call as it is, so a change is a denial.
    Refused,
}

impl Toolbox {
    /// Returns the reasons to ask a person, one to a line, if there are any.
    pub(super) async fn ask_policies(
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
                    Verdict::Rewrite(arguments) if rewrites == Rewrites::Allowed => {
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

    /// Whether preparing `arguments` gives other arguments than the call has. The call keeps its preparation.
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

    /// Lets each policy change the result of a call that ran.
    pub(super) async fn amend(
        &self,
        call: &Proposal<'_>,
        result: &mut Result<ToolOutput, ToolError>,
        cancel: &CancellationToken,
    ) {
        for named in &self.policies {
            let amended = tokio::select! {
                biased;
                amended = self.within_policy_timeout(async { named.policy.amend(call, result).await }) => amended,
                () = after_grace(cancel, GRACE_TO_AMEND) => Err("was interrupted".into()),
            };
            // The failed policy may have been meant to remove something, so the whole result is withheld.
            if let Err(fault) = amended {
                let name = &named.name;
                let text = format!(
                    "The call ran, but its result is withheld: the policy {name:?} {fault}."
                );
                *result = Err(ToolError::new(ErrorCode::WITHHELD, text));
                return;
            }
        }
    }

    /// A policy's answer, or else what went wrong with it.
    async fn within_policy_timeout<T>(&self, answer: impl Future<Output = T>) -> Result<T, String> {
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
}

fn disputed(policy: &str) -> ToolError {
    let text = format!(
        "The policy {policy:?} would change this call after others have judged it, so it did not run."
    );
    ToolError::new(ErrorCode::DENIED, text)
}
