//! The tier of namespaces, for a session.
//! The session has one set of user, PID, IPC and network namespaces, with their `/proc`, `/dev/shm` and terminals. Each
//! command joins them, copies a root that was built once, and in its copy mounts over what is to be hidden now. Saving
//! a file by renaming removes the mount on it, so each command also gets a broker where the kernel allows one.

use std::fs;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags, openat};

use super::broker::{self, View};
use super::findings;
use super::landlock::Abi;
use super::mounts::{self, Overmounts, Root};
use super::session_broker::SessionBroker;
use super::spawn::{self, Cause, Confinement, Failed, Handover, Isolation, NamespaceSet, Run};
use super::starter::Starter;
use crate::disk::Identity;
use crate::process::command::Command;
use crate::process::error::SandboxError;
use crate::process::guard::Guard;
use crate::process::plan::{Plan, Restrictions};
use crate::process::report::{Guarantee, Scope, Tier};
use crate::process::running::leader::Leader;
use crate::process::running::processes::DirectChild;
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
    namespaces: Arc<NamespaceSet>,
    starter: Starter,
    /// Where the session's mount namespace holds the file systems that commands share.
    stage: PathBuf,
    template: Mutex<Option<Arc<Template>>>,
}

/// A mount namespace that holds a root with no overmounts. No command ever runs in it.
#[derive(Debug)]
struct Template {
    root: Root,
    /// The file that each grant led to. A mount stays with its file, so if a path now leads to another, the template is
    /// out of date.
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
        let namespaces = spawn::create_for_session(&isolation, &stage, &staged, &confinement)?;
        let shm = shared_folder(&namespaces, "dev/shm")?;
        let mut session = Self {
            guard: guard.ok_or("the host turned the broker off".into()),
            starter: Starter::new(abi.for_session(&plan.layout, shm))?,
            namespaces: Arc::new(namespaces),
            abi,
            shared_proc,
            confinement: Arc::new(confinement),
            stage,
            template: Mutex::default(),
        };
        match session.dry_run(plan, init) {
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

    /// Runs the set-up with no program. It restricts no path, or an agent could make it fail and so lose its broker.
    fn dry_run(&self, plan: &Plan, program: &Path) -> Result<(), Failed> {
        let mounts = self.template(plan, program)?.namespace.try_clone();
        let mounts = mounts.map_err(SandboxError::os("open the mount namespace"))?;
        let (leader, _) = self.launch(plan, &Restrictions::default(), mounts, None)?;
        spawn::finish_dry_run(leader)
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
        let session_broker = match &self.guard {
            Ok(guard) => Some(SessionBroker {
                broker_ruleset: self.abi.for_broker_over_mounts(
                    &plan.layout,
                    shared_folder(&self.namespaces, "dev/shm")?,
                    shared_folder(&self.namespaces, "dev/pts")?,
                ),
                handover: Handover::new(broker::filter(Tier::Namespaces, self.abi))?,
                view: View::over_mounts(plan, restrictions).starting_in(folder),
                guard: guard.clone(),
            }),
            Err(_) => None,
        };
        let namespaces = self.namespaces.clone();
        let confinement = self.confinement.clone();
        let start = move |handover: Option<&Handover>| {
            let run = command
                .as_ref()
                .map(|(command, stdio)| Run::new(command, stdio));
            let leader = spawn::joined(
                &namespaces,
                mounts.as_fd(),
                &confinement,
                run.as_ref(),
                handover,
            )?;
            Ok((leader, mounts))
        };
        self.starter.run(move || match session_broker {
            Some(session_broker) => session_broker.start(start),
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
            namespace: spawn::build_root(&self.namespaces, &root)?,
            root,
            grants,
        };
        Ok(kept.insert(Arc::new(template)).clone())
    }
}

fn shared_folder(namespaces: &NamespaceSet, name: &str) -> Result<OwnedFd, SandboxError> {
    let folder = openat(
        &namespaces.top,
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
        let (streams, stdio) =
            streams::connect(command.input, &self.namespaces.top, "dev/pts/ptmx")?;
        let proxy = self.namespaces.proxy.as_ref().map(TcpListener::try_clone);
        let proxy = proxy
            .transpose()
            .map_err(SandboxError::os("start the proxy"))?;
        let (mounts, restrictions) = spawn::retry_if_vanished(|| {
            let restrictions = restrict()?;
            let overmounts = Overmounts::new(
                &plan.layout,
                &template.root,
                &restrictions,
                self.has_broker(),
            )?;
            let mounts =
                spawn::copy_with_overmounts(&self.namespaces, &template.namespace, &overmounts)?;
            Ok((mounts, restrictions))
        })?;
        let command = plan.complete(command, Tier::Namespaces, &restrictions);
        let (leader, mounts) = self.launch(plan, &restrictions, mounts, Some((command, stdio)))?;
        let members = self.namespaces.pid.view(mounts);
        Ok(Started {
            tree: Tree::new(DirectChild { leader, members }),
            streams,
            proxy,
        })
    }

    fn kill_all(&self) {
        self.namespaces.pid.init().kill();
    }
}
