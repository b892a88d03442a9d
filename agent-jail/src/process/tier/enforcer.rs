//! What every tier does.

use std::fmt::Debug;
use std::net::TcpListener;
use std::sync::Arc;

use crate::process::command::Command;
use crate::process::error::SandboxError;
use crate::process::plan::{Plan, Restrictions};
use crate::process::report::{Finding, Guarantee, Report, Scope, Tier};
use crate::process::running::streams::Streams;
use crate::process::running::tree::Tree;

/// The mechanism that enforces a guarantee, or the gap and its cause.
pub type Verdict = Result<&'static str, String>;

/// Gives the restrictions as they are now.
pub type Restrict<'a> = &'a dyn Fn() -> Result<Restrictions, SandboxError>;

/// One set of mechanisms, known to work on this machine.
pub trait Enforcer: Debug + Send + Sync {
    fn tier(&self) -> Tier;

    fn scope(&self) -> Scope;

    fn judge(&self, plan: &Plan, guarantee: Guarantee) -> Verdict;

    /// Why commands cannot be held to an allowlist, if they cannot.
    fn why_no_proxy(&self) -> Option<&str>;

    /// Whether a broker tells the ledger what each command writes.
    fn has_broker(&self) -> bool {
        false
    }

    /// The same tier, for the commands of one new session.
    fn open_session(&self, plan: &Plan) -> Result<Arc<dyn Enforcer>, SandboxError>;

    /// Starts a command, which may be killed if the calling thread ends first.
    fn start(
        &self,
        plan: &Plan,
        command: &Command,
        restrict: Restrict<'_>,
    ) -> Result<Started, SandboxError>;

    /// Kills every process of a session at once, if the tier can.
    fn kill_all(&self) {}
}

pub struct Started {
    pub tree: Tree,
    pub streams: Streams,
    /// Where the command looks for the proxy, if the plan has one.
    pub proxy: Option<TcpListener>,
}

/// The most that may be used of what the kernel offers.
#[derive(Debug, Clone, Copy)]
pub struct Ceiling {
    pub namespaces: bool,
    pub broker: bool,
    pub landlock_abi: u32,
}

pub fn report(enforcer: &dyn Enforcer, plan: &Plan) -> Report {
    let finding = |guarantee| {
        let verdict = enforcer.judge(plan, guarantee);
        Finding {
            guarantee,
            enforced: verdict.is_ok(),
            reason: verdict.map_or_else(|gap| gap, Into::into),
        }
    };
    let guarantees = Guarantee::all_of(&plan.spec, enforcer.scope());
    Report {
        tier: enforcer.tier(),
        findings: guarantees.map(finding).collect(),
    }
}
