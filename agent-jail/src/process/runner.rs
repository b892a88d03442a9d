//! The life of a command: what is hidden from it, its start in a tier, and its end.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::{self, PipeReader};
use std::mem;
use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, mpsc};

use rustix::fs::{fstat, stat};
use tokio::sync::oneshot;

use super::command::Command;
use super::error::SandboxError;
use super::hiding::{Exposure, Hiding};
use super::plan::{self, Plan};
use super::report::{Guarantee, Report, Tier};
use super::running::child::{Child, Ended};
use super::running::egress::{Egress, Route};
use super::running::exit::Exit;
use super::running::streams::Streams;
use super::scratch::Scratch;
use super::tier::{self, Ceiling, Enforcer, Started};
use crate::fs::Jail;
use crate::write_sets::WriteSet;

/// What a sandbox and its sessions have in common.
#[derive(Debug)]
pub(super) struct Shared {
    pub jail: Jail,
    pub plan: Plan,
    pub hiding: Hiding,
    pub egress: Egress,
    pub accepted: BTreeSet<Guarantee>,
    pub ceiling: Ceiling,
    pub toolchains_from_env: bool,
    pub _scratch: Scratch,
}

/// Starts commands, for a sandbox or for one of its sessions.
#[derive(Debug, Clone)]
pub(super) struct Runner {
    /// Before `shared`, so that a session's processes are gone when the private folders are removed.
    pub enforcer: Arc<dyn Enforcer>,
    pub shared: Arc<Shared>,
    pub report: Arc<Report>,
}

/// Ties a command to its session.
#[derive(Debug, Clone)]
pub(super) struct SessionHandle {
    /// The session closes the other end to stop its commands.
    pub closing: Arc<PipeReader>,
    /// The session then waits until every copy of this has been dropped.
    pub _running: mpsc::Sender<()>,
}

/// The thread that one command has to itself.
struct Watcher {
    runner: Runner,
    /// A caller that has gone away has closed the other end, which ends the command.
    stop: PipeReader,
    /// Dropped last, so that a closing session waits until the other fields are gone.
    session_handle: Option<SessionHandle>,
}

type StartResult = Result<(Streams, Option<TcpListener>), SandboxError>;

impl Shared {
    fn command_ended(&self, left_running: bool) -> Vec<String> {
        self.hiding.command_ended(&self.plan.layout, left_running)
    }

    fn job_ended(&self) -> Vec<String> {
        self.hiding.job_ended(&self.plan.layout)
    }

    fn flag_exposure(&self, exit: Exit, exposure: Option<&Exposure>) -> Exit {
        let has_exposed = |exposure| self.hiding.has_exposed(&self.plan.layout, exposure);
        Exit {
            secret_exposed: exposure.is_some_and(has_exposed),
            ..exit
        }
    }
}

impl Runner {
    /// Fails if `enforcer` leaves a gap that the host did not accept.
    pub fn new(shared: Arc<Shared>, enforcer: Arc<dyn Enforcer>) -> Result<Self, SandboxError> {
        if let Some(why) = enforcer.why_no_proxy().filter(|_| shared.plan.has_proxy()) {
            return Err(SandboxError::AllowlistUnenforceable(why.to_owned()));
        }
        let report = tier::report(&*enforcer, &shared.plan);
        let is_accepted = |gap| report.tier() == Tier::Unconfined || shared.accepted.contains(&gap);
        let gaps = report.gaps().filter(|gap| !is_accepted(gap.guarantee));
        let gaps: Vec<_> = gaps.cloned().collect();
        if !gaps.is_empty() {
            return Err(SandboxError::Unenforced(gaps));
        }
        tracing::debug!(tier = ?report.tier(), gaps = report.gaps().count(), "sandbox ready");
        Ok(Self {
            enforcer,
            shared,
            report: Arc::new(report),
        })
    }

    pub async fn spawn(
        &self,
        command: Command,
        route: &Route,
        session_handle: Option<SessionHandle>,
    ) -> Result<Child, SandboxError> {
        let Shared { plan, egress, .. } = &*self.shared;
        plan::check_command(&command)?;
        command.program.outside(plan.layout.agents_folders())?;
        let (stop, stopper) = io::pipe().map_err(SandboxError::os("create a pipe"))?;
        let (tell_start, started) = oneshot::channel();
        let (tell_exit, exit) = oneshot::channel();
        let (tell_last_exit, last_exit) = oneshot::channel();
        let watcher = Watcher {
            runner: self.clone(),
            stop,
            session_handle,
        };
        std::thread::Builder::new()
            .name("sandbox-command".into())
            .spawn(move || watcher.run(command, tell_start, tell_exit, tell_last_exit))
            .map_err(SandboxError::os("start a thread"))?;

        let started = started.await.map_err(io::Error::other);
        let (streams, socket) = started.map_err(SandboxError::os("start the command"))??;
        let refusals = socket
            .map(|socket| route.join(egress, socket, plan.spec.network().hosts()))
            .transpose()
            .map_err(SandboxError::os("start the proxy"))?;
        Ok(Child::new(streams, stopper, exit, last_exit, refusals))
    }

    /// For a command that has mounts and no broker, this also gives what was hidden, to check when it ends.
    fn start(
        &self,
        command: Command,
        write_set: &Arc<WriteSet>,
    ) -> Result<(Started, Option<Exposure>), SandboxError> {
        let Shared { plan, hiding, .. } = &*self.shared;
        self.check_workspace()?;
        hiding.command_starts(&plan.layout, self.enforcer.has_broker())?;
        let exposure = Cell::new(None);
        let restrictions = || {
            let (mut restrictions, latest) = hiding.restrictions(&plan.layout, &plan.system)?;
            restrictions.write_set = Some(write_set.clone());
            exposure.set(Some(latest));
            Ok(restrictions)
        };
        let started = self.enforcer.start(plan, &command, &restrictions);
        let started = started.inspect_err(|_| drop(self.shared.command_ended(false)))?;
        Ok((started, exposure.take().filter(|_| self.has_only_mounts())))
    }

    fn has_only_mounts(&self) -> bool {
        self.report.tier() == Tier::Namespaces && !self.report.enforces(Guarantee::NewSecrets)
    }

    /// Commands get the workspace by its path, which must still lead to the jail's folder.
    fn check_workspace(&self) -> Result<(), SandboxError> {
        let workspace = &self.shared.plan.layout.workspace;
        let held = fstat(&self.shared.jail).map_err(SandboxError::os("examine the workspace"))?;
        match stat(workspace) {
            Ok(named) if (named.st_dev, named.st_ino) == (held.st_dev, held.st_ino) => Ok(()),
            _ => Err(SandboxError::path(
                workspace,
                "it was moved or replaced; open a new jail",
            )),
        }
    }
}

impl Watcher {
    fn run(
        self,
        command: Command,
        tell_start: oneshot::Sender<StartResult>,
        tell_exit: oneshot::Sender<Ended>,
        tell_last_exit: oneshot::Sender<Ended>,
    ) {
        let in_background = command.in_background;
        let write_sets = self.runner.shared.jail.write_sets();
        let write_set = write_sets.begin(self.runner.enforcer.has_broker());
        let (started, exposure) = match self.runner.start(command, &write_set) {
            Ok(started) => started,
            Err(error) => {
                write_set.end();
                drop(tell_start.send(Err(error)));
                return;
            }
        };
        let mut notes = Vec::new();
        if in_background {
            write_set.become_job();
            notes = self.runner.shared.command_ended(true);
        }
        drop(tell_start.send(Ok((started.streams, started.proxy))));

        let mut tree = started.tree;
        let mut exit = tree.wait(&self.stops(), self.runner.enforcer.scope());
        let left_running = exit.as_ref().is_ok_and(|exit| exit.left_running);
        if !in_background {
            notes = self.runner.shared.command_ended(left_running);
        }
        let flag = |exit| self.runner.shared.flag_exposure(exit, exposure.as_ref());
        let mut tell = tell_exit;
        if left_running {
            write_set.become_job();
            let notes = mem::take(&mut notes);
            let first = exit.map(flag);
            drop(tell.send(Ended { exit: first, notes }));
            tell = tell_last_exit;
            exit = tree.wait_for_the_rest(&self.stops());
        }
        if in_background || left_running {
            notes.extend(self.runner.shared.job_ended());
        }
        write_set.end();
        let exit = exit.map(flag);
        // First, so that whoever hears of the end and drops the sandbox removes its folders.
        drop(self.runner);
        drop(tell.send(Ended { exit, notes }));
        // Taking empty namespaces down is slow, so the caller does not wait for it.
        drop(tree);
    }

    fn stops(&self) -> Vec<BorrowedFd<'_>> {
        let session = self
            .session_handle
            .iter()
            .map(|session_handle| session_handle.closing.as_fd());
        session.chain([self.stop.as_fd()]).collect()
    }
}
