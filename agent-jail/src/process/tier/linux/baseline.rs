//! The tier of Landlock and seccomp alone.

use std::path::Path;
use std::sync::Arc;

use rustix::fs::CWD;

use super::landlock::Abi;
use super::spawn::{self, Confinement, Failed, Run};
use super::{findings, limits, seccomp};
use crate::process::command::Command;
use crate::process::error::SandboxError;
use crate::process::plan::{Plan, Restrictions};
use crate::process::report::{Guarantee, Scope, Tier};
use crate::process::running::members::Group;
use crate::process::running::processes::DirectChild;
use crate::process::running::streams;
use crate::process::running::tree::Tree;
use crate::process::tier::enforcer::{Enforcer, Restrict, Started, Verdict};

#[derive(Debug, Clone)]
pub struct Baseline {
    abi: Abi,
    scope: Scope,
    why_no_namespaces: String,
}

impl Baseline {
    pub fn new(abi: Abi, why_no_namespaces: String) -> Self {
        Self {
            abi,
            scope: Scope::Command,
            why_no_namespaces,
        }
    }

    pub fn dry_run(&self, plan: &Plan) -> Result<(), Failed> {
        spawn::finish_dry_run(spawn::directly(&self.confinement(plan, None), None)?)
    }

    fn confinement(&self, plan: &Plan, program: Option<&Path>) -> Confinement {
        Confinement {
            ruleset: self.abi.alone(&plan.layout, &plan.system, program),
            filter: seccomp::filter(Tier::Baseline, self.scope, self.abi, false),
            limits: limits::rlimits(&plan.spec, Tier::Baseline),
        }
    }
}

impl Enforcer for Baseline {
    fn tier(&self) -> Tier {
        Tier::Baseline
    }

    fn scope(&self) -> Scope {
        self.scope
    }

    fn judge(&self, plan: &Plan, guarantee: Guarantee) -> Verdict {
        let verdict = findings::of_baseline(plan, self.abi, guarantee);
        verdict.map_err(|gap| format!("{gap}, as {}", self.why_no_namespaces))
    }

    fn why_no_proxy(&self) -> Option<&str> {
        Some(&self.why_no_namespaces)
    }

    fn open_session(&self, _: &Plan) -> Result<Arc<dyn Enforcer>, SandboxError> {
        Ok(Arc::new(Self {
            scope: Scope::Session,
            ..self.clone()
        }))
    }

    fn start(
        &self,
        plan: &Plan,
        command: &Command,
        _: Restrict<'_>,
    ) -> Result<Started, SandboxError> {
        let command = plan.complete(command, Tier::Baseline, &Restrictions::default());
        let confinement = self.confinement(plan, Some(command.program.real_path()));
        let (streams, stdio) = streams::connect(command.input, CWD, "/dev/ptmx")?;
        let leader = spawn::directly(&confinement, Some(&Run::new(&command, &stdio)))?;
        Ok(Started {
            tree: Tree::new(DirectChild {
                leader,
                members: Group,
            }),
            streams,
            proxy: None,
        })
    }
}
