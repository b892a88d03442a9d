//! The tier in which a broker does the work of namespaces, as it must in a container.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustix::fs::{CWD, Mode};

use super::broker::{self, Loopback, Reapers, StandInFolder, TmpLinks, View};
use super::landlock::Abi;
use super::reaped::{Launch, ReapedCommand};
use super::spawn::{Confinement, Failed, Handover};
use super::{findings, limits, seccomp};
use crate::process::command::Command;
use crate::process::error::SandboxError;
use crate::process::guard::Guard;
use crate::process::plan::{Plan, Restrictions};
use crate::process::report::{Guarantee, Scope, Tier};
use crate::process::running::streams::{self, Stdio};
use crate::process::running::tree::Tree;
use crate::process::tier::enforcer::{Enforcer, Restrict, Started, Verdict};
use crate::sync::lock;

#[derive(Debug)]
pub struct Brokered {
    abi: Abi,
    why_no_namespaces: String,
    guard: Arc<Guard>,
    /// What a session's commands share. A single command has its own.
    session: Option<Shared>,
    /// Kept from the last command, since the next one usually needs the same files.
    stand_in_folder: Mutex<Option<Arc<StandInFolder>>>,
}

#[derive(Debug, Clone)]
struct Shared {
    loopback: Arc<Loopback>,
    reapers: Reapers,
}

impl Shared {
    fn new(plan: &Plan) -> Result<Self, SandboxError> {
        let loopback =
            Loopback::new(plan.has_proxy()).map_err(SandboxError::os("listen for the proxy"))?;
        Ok(Self {
            loopback: Arc::new(loopback),
            reapers: Reapers::default(),
        })
    }
}

impl Brokered {
    pub fn new(abi: Abi, why_no_namespaces: String, guard: Arc<Guard>) -> Self {
        Self {
            abi,
            why_no_namespaces,
            guard,
            session: None,
            stand_in_folder: Mutex::default(),
        }
    }

    /// Runs the set-up with no program. It restricts no path, or an agent could make it fail and so get a weaker tier.
    pub fn dry_run(&self, plan: &Plan) -> Result<(), Failed> {
        fs::create_dir_all(plan.layout.shm())
            .map_err(SandboxError::os("create the sandbox's private folders"))?;
        self.launch(plan, &Restrictions::default(), &Shared::new(plan)?, None)?
            .finish_dry_run()
    }

    fn launch(
        &self,
        plan: &Plan,
        restrictions: &Restrictions,
        shared: &Shared,
        command: Option<(Command, Stdio)>,
    ) -> Result<ReapedCommand, Failed> {
        let stand_ins = self.stand_in_folder(plan, restrictions)?;
        let tmp_links = TmpLinks::new(&plan.layout.tmp);
        let program = command
            .as_ref()
            .map(|(command, _)| command.program.real_path());
        let folder = command
            .as_ref()
            .map_or(Path::new("/"), |(command, _)| &command.current_dir);
        let (broker_ruleset, ruleset) =
            self.abi
                .for_broker(&plan.layout, &plan.system, program, stand_ins.path());
        let launch = Launch {
            broker_ruleset,
            confinement: Confinement {
                ruleset,
                filter: seccomp::filter(Tier::Broker, self.scope(), self.abi, true),
                limits: limits::rlimits(&plan.spec, Tier::Broker),
            },
            handover: Handover::new(broker::filter(Tier::Broker, self.abi))?,
            view: View::alone(
                plan,
                restrictions,
                program,
                stand_ins.path(),
                tmp_links.clone(),
            )
            .starting_in(folder),
            command,
            guard: self.guard.clone(),
            loopback: shared.loopback.clone(),
            session: shared.reapers.clone(),
        };
        ReapedCommand::start(launch, tmp_links, stand_ins)
    }

    fn stand_in_folder(
        &self,
        plan: &Plan,
        restrictions: &Restrictions,
    ) -> Result<Arc<StandInFolder>, SandboxError> {
        let mut kept = lock(&self.stand_in_folder);
        if let Some(stand_ins) = kept
            .as_ref()
            .filter(|stand_ins| stand_ins.holds(&restrictions.files))
        {
            return Ok(stand_ins.clone());
        }
        let stand_ins = StandInFolder::create(&plan.layout, &restrictions.files)
            .map_err(SandboxError::os("create the stand-ins"))?;
        Ok(kept.insert(Arc::new(stand_ins)).clone())
    }
}

impl Enforcer for Brokered {
    fn tier(&self) -> Tier {
        Tier::Broker
    }

    fn scope(&self) -> Scope {
        if self.session.is_some() {
            Scope::Session
        } else {
            Scope::Command
        }
    }

    fn judge(&self, plan: &Plan, guarantee: Guarantee) -> Verdict {
        let verdict = findings::of_broker(plan, self.abi, guarantee);
        verdict.map_err(|gap| format!("{gap}, as {}", self.why_no_namespaces))
    }

    fn why_no_proxy(&self) -> Option<&str> {
        None
    }

    fn has_broker(&self) -> bool {
        true
    }

    fn open_session(&self, plan: &Plan) -> Result<Arc<dyn Enforcer>, SandboxError> {
        let alike = Self::new(self.abi, self.why_no_namespaces.clone(), self.guard.clone());
        Ok(Arc::new(Self {
            session: Some(Shared::new(plan)?),
            ..alike
        }))
    }

    fn start(
        &self,
        plan: &Plan,
        command: &Command,
        restrict: Restrict<'_>,
    ) -> Result<Started, SandboxError> {
        let shared = self.session.clone().map_or_else(|| Shared::new(plan), Ok)?;
        let proxy = shared
            .loopback
            .proxy()
            .map_err(SandboxError::os("start the proxy"))?;
        keep_enterable(&plan.layout.workspace);
        let restrictions = restrict()?;
        let command = plan.complete(command, Tier::Broker, &restrictions);
        let (streams, stdio) = streams::connect(command.input, CWD, "/dev/ptmx")?;
        let processes = self.launch(plan, &restrictions, &shared, Some((command, stdio)))?;
        Ok(Started {
            tree: Tree::new(processes),
            streams,
            proxy,
        })
    }
}

/// Gives the workspace its search bit back. After `chmod -R 644 .`, no later command could even start to put that
/// right.
fn keep_enterable(workspace: &Path) {
    if let Ok(stat) = rustix::fs::stat(workspace)
        && let mode = Mode::from_raw_mode(stat.st_mode)
        && !mode.contains(Mode::XUSR)
    {
        // The command's start tells of a failure.
        let _ = rustix::fs::chmod(workspace, mode | Mode::XUSR);
    }
}
