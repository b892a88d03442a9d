//! The tier of namespaces, for a session.
//!
//! A keeper holds the user, PID, IPC and network namespaces, with their `/proc`, `/dev/shm` and terminals. Each
//! command joins them, copies a root that was built once, and covers in its copy what is to be hidden now. Saving a
//! file by renaming removes its cover, so a broker lies on top wherever one can be had.

use std::fs;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags, openat};

use super::broker::{self, View};
use super::brokering::Brokering;
use super::findings;
use super::landlock::Abi;
use super::mounts::{self, Covers, Root};
use super::spawn::{self, Cause, Confinement, Failed, Handover, Isolation, Keeper, Run};
use super::starter::Starter;
use crate::disk::Identity;
use crate::process::command::Command;
use crate::process::error::SandboxError;
use crate::process::guard::Guard;
use crate::process::plan::{Plan, Restrictions};
use crate::process::report::{Guarantee, Scope, Tier};
use crate::process::running::leader::Leader;
use crate::process::running::processes::Led;
use crate::process::running::streams::{self, Stdio};
use crate::process::running::tree::Tree;
use crate::process::tier::enforcer::{Enforcer, Restrict, Started, Verdict};
use crate::sync::lock;

#[derive(Debug)]
pub struct NamespaceSession {
    abi: Abi,
    shared_proc: Option<String>,
    confinement: Arc<Confinement>,
    /// For each command's broker, or else why there is none.
    guard: Result<Arc<Guard>, String>,
    keeper: Arc<Keeper>,
    starter: Starter,
    /// Where the keeper's mount namespace holds the file systems that commands share.
    stage: PathBuf,
    template: Mutex<Option<Arc<Template>>>,
}

/// A mount namespace that holds a root with no covers. No command ever runs in it.
#[derive(Debug)]
struct Template {
    root: Root,
    /// A mount keeps to its file, so one whose path has been given to another is out of date.
    grants: Vec<(PathBuf, Option<Identity>)>,
    namespace: OwnedFd,
}

impl NamespaceSession {
    pub fn open(
        plan: &Plan,
        abi: Abi,
        init: &Path,
        shared_proc: Option<String>,
        guard: Option<Arc<Guard>>,
    ) -> Result<Self, SandboxError> {
        let stage = plan.layout.home.with_file_name("stage");
        fs::create_dir_all(&stage).map_err(SandboxError::os("create the session's folder"))?;
        let staged = mounts::in_order(mounts::kernel_parts(shared_proc.is_none()));
        let root = Root::bare(&plan.system);
        let isolation = Isolation::new(init, plan.has_proxy(), &root);
        let confinement = Confinement::in_namespaces(plan, Scope::Session, abi, guard.is_some());
        let keeper = spawn::keeper(&isolation, &stage, &staged, &confinement)?;
        let shm = shared_folder(&keeper, "dev/shm")?;
        let mut session = Self {
            guard: guard.ok_or("the host turned the broker off".into()),
            starter: Starter::new(abi.for_session(&plan.layout, shm))?,
            keeper: Arc::new(keeper),
            abi,
            shared_proc,
            confinement: Arc::new(confinement),
            stage,
            template: Mutex::default(),
        };
        match session.rehearse(plan, init) {
            Ok(()) => {}
            Err(failed) if failed.cause == Cause::Refused && session.guard.is_ok() => {
                session.guard = Err(format!("no broker can be had ({})", failed.error));
                session.confinement =
                    Arc::new(Confinement::in_namespaces(plan, Scope::Session, abi, false));
            }
            Err(failed) => return Err(failed.error),
        }
        Ok(session)
    }

    /// Nothing is covered, or an agent could make this fail and so do away with the broker.
    fn rehearse(&self, plan: &Plan, program: &Path) -> Result<(), Failed> {
        let mounts = self.template(plan, program)?.namespace.try_clone();
        let mounts = mounts.map_err(SandboxError::os("open the mount namespace"))?;
        let (leader, _) = self.launch(plan, &Restrictions::default(), mounts, None)?;
        spawn::finish_rehearsal(leader)
    }

    /// Starts a command in the mount namespace `mounts`, which it gives back.
    fn launch(
        &self,
        plan: &Plan,
        restrictions: &Restrictions,
        mounts: OwnedFd,
        command: Option<(Command, Stdio)>,
    ) -> Result<(Leader, OwnedFd), Failed> {
        let folder = command
            .as_ref()
            .map_or(Path::new("/"), |(command, _)| &command.current_dir);
        let brokering = match &self.guard {
            Ok(guard) => Some(Brokering {
                wall: self.abi.for_broker_over_mounts(
                    &plan.layout,
                    shared_folder(&self.keeper, "dev/shm")?,
                    shared_folder(&self.keeper, "dev/pts")?,
                ),
                handover: Handover::new(broker::filter(Tier::Namespaces, self.abi))?,
                view: View::over_mounts(plan, restrictions).starting_in(folder),
                guard: guard.clone(),
            }),
            Err(_) => None,
        };
        let keeper = self.keeper.clone();
        let confinement = self.confinement.clone();
        let start = move |handover: Option<&Handover>| {
            let run = command
                .as_ref()
                .map(|(command, stdio)| Run::new(command, stdio));
            let leader = spawn::joined(
                &keeper,
                mounts.as_fd(),
                &confinement,
                run.as_ref(),
                handover,
            )?;
            Ok((leader, mounts))
        };
        self.starter.run(move || match brokering {
            Some(brokering) => brokering.start(start),
            None => start(None),
        })
    }

    fn template(&self, plan: &Plan, program: &Path) -> Result<Arc<Template>, Failed> {
        let program = Some(program).filter(|program| !plan.is_readable(program));
        let identity = |path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        let paths = plan.layout.granted().map(PathBuf::as_path).chain(program);
        let grants: Vec<_> = paths
            .map(|path| (path.to_owned(), identity(path)))
            .collect();

        let mut kept = lock(&self.template);
        if let Some(template) = kept.as_ref().filter(|it| it.grants == grants) {
            return Ok(template.clone());
        }
        let root = Root::new(
            plan,
            program,
            mounts::session_parts(&plan.layout, &self.stage),
        );
        let template = Template {
            namespace: spawn::build_root(&self.keeper, &root)?,
            root,
            grants,
        };
        Ok(kept.insert(Arc::new(template)).clone())
    }
}

fn shared_folder(keeper: &Keeper, name: &str) -> Result<OwnedFd, SandboxError> {
    let folder = openat(
        &keeper.top,
        name,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
    );
    folder.map_err(SandboxError::os("open one of the session's folders"))
}

impl Enforcer for NamespaceSession {
    fn tier(&self) -> Tier {
        Tier::Namespaces
    }

    fn scope(&self) -> Scope {
        Scope::Session
    }

    fn judge(&self, plan: &Plan, guarantee: Guarantee) -> Verdict {
        let shared_proc = self.shared_proc.as_deref();
        let verdict =
            findings::of_namespaces(plan, self.abi, Scope::Session, shared_proc, guarantee);
        match (guarantee, &self.guard) {
            (Guarantee::NewSecrets, Ok(_)) => findings::of_broker(plan, self.abi, guarantee),
            (Guarantee::NewSecrets, Err(why)) => verdict.map_err(|gap| format!("{gap}, as {why}")),
            _ => verdict,
        }
    }

    fn why_no_proxy(&self) -> Option<&str> {
        None
    }

    fn has_broker(&self) -> bool {
        self.guard.is_ok()
    }

    fn open_session(&self, _: &Plan) -> Result<Arc<dyn Enforcer>, SandboxError> {
        Err(SandboxError::Invalid("sessions do not nest".into()))
    }

    fn start(
        &self,
        plan: &Plan,
        command: &Command,
        restrict: Restrict<'_>,
    ) -> Result<Started, SandboxError> {
        let template = self.template(plan, command.program.real_path())?;
        let (streams, stdio) = streams::connect(command.input, &self.keeper.top, "dev/pts/ptmx")?;
        let proxy = self.keeper.proxy.as_ref().map(TcpListener::try_clone);
        let proxy = proxy
            .transpose()
            .map_err(SandboxError::os("start the proxy"))?;
        let (mounts, restrictions) = spawn::until_covered(|| {
            let restrictions = restrict()?;
            let covers = Covers::new(
                &plan.layout,
                &template.root,
                &restrictions,
                self.has_broker(),
            )?;
            let mounts = spawn::cover(&self.keeper, &template.namespace, &covers)?;
            Ok((mounts, restrictions))
        })?;
        let command = plan.complete(command, Tier::Namespaces, &restrictions);
        let (leader, mounts) = self.launch(plan, &restrictions, mounts, Some((command, stdio)))?;
        let members = self.keeper.namespace.view(mounts);
        Ok(Started {
            tree: Tree::new(Led { leader, members }),
            streams,
            proxy,
        })
    }

    fn kill_all(&self) {
        self.keeper.namespace.init().kill();
    }
}
