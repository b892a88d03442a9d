//! The tier in which each command has namespaces of its own.

use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::CWD;

use super::landlock::Abi;
use super::mounts::{Overmounts, Root};
use super::session::NamespaceSession;
use super::spawn::{self, Confinement, Failed, Isolation, Run};
use super::{findings, mounts};
use crate::process::command::Command;
use crate::process::error::SandboxError;
use crate::process::guard::Guard;
use crate::process::plan::Plan;
use crate::process::report::{Guarantee, Scope, Tier};
use crate::process::running::processes::DirectChild;
use crate::process::running::streams;
use crate::process::running::tree::Tree;
use crate::process::tier::enforcer::{Enforcer, Restrict, Started, Verdict};

#[derive(Debug)]
pub struct Namespaces {
    pub abi: Abi,
    /// The `cat` that serves as PID 1.
    pub init: PathBuf,
    /// Why commands get the host's `/proc`, if they do.
    pub shared_proc: Option<String>,
    /// For the brokers of sessions, unless the host turned those off.
    pub guard: Option<Arc<Guard>>,
}

impl Namespaces {
    /// Runs the set-up with no program. It enters and restricts no path in the workspace, or an agent could make it
    /// fail and so get a weaker tier.
    pub fn dry_run(&self, plan: &Plan) -> Result<(), Failed> {
        let root = Root::new(plan, None, self.kernel_parts());
        let isolation = Isolation::new(&self.init, plan.has_proxy(), &root);
        let confinement = Confinement::in_namespaces(plan, Scope::Command, self.abi, false);
        let (leader, _namespaces) =
            spawn::isolated(&isolation, &Overmounts::default(), &confinement, None)?;
        spawn::finish_dry_run(leader)
    }

    fn kernel_parts(&self) -> mounts::Parts {
        mounts::kernel_parts(self.shared_proc.is_none())
    }
}

impl Enforcer for Namespaces {
    fn tier(&self) -> Tier {
        Tier::Namespaces
    }

    fn scope(&self) -> Scope {
        Scope::Command
    }

    fn judge(&self, plan: &Plan, guarantee: Guarantee) -> Verdict {
        let shared_proc = self.shared_proc.as_deref();
        findings::of_namespaces(plan, self.abi, Scope::Command, shared_proc, guarantee)
    }

    fn why_no_proxy(&self) -> Option<&str> {
        None
    }

    fn open_session(&self, plan: &Plan) -> Result<Arc<dyn Enforcer>, SandboxError> {
        let session = NamespaceSession::open(
            plan,
            self.abi,
            &self.init,
            self.shared_proc.clone(),
            self.guard.clone(),
        );
        Ok(Arc::new(session?))
    }

    fn start(
        &self,
        plan: &Plan,
        command: &Command,
        restrict: Restrict<'_>,
    ) -> Result<Started, SandboxError> {
        let root = Root::new(plan, Some(command.program.real_path()), self.kernel_parts());
        let isolation = Isolation::new(&self.init, plan.has_proxy(), &root);
        let confinement = Confinement::in_namespaces(plan, Scope::Command, self.abi, false);
        let (streams, stdio) = streams::connect(command.input, CWD, "/dev/ptmx")?;
        let (leader, mut namespaces) = spawn::retry_if_vanished(|| {
            let restrictions = restrict()?;
            let overmounts =
                Overmounts::new(&plan.layout, &root, &restrictions, self.has_broker())?;
            let run = Run::new(
                &plan.complete(command, Tier::Namespaces, &restrictions),
                &stdio,
            );
            spawn::isolated(&isolation, &overmounts, &confinement, Some(&run))
        })?;
        let proxy = namespaces.proxy.take();
        Ok(Started {
            tree: Tree::new(DirectChild {
                leader,
                members: namespaces.pid,
            }),
            streams,
            proxy,
        })
    }
}
