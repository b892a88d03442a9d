//! The tier of namespaces, for a session.
//!
//! A keeper holds the user, PID, IPC and network namespaces, with their `/proc`, `/dev/shm` and terminals. Each
//! command joins them, copies a root that was built once, and covers in its copy what is to be hidden now.

use std::fs;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::{Mode, OFlags, openat};

use super::findings;
use super::landlock::Abi;
use super::mounts::{self, Covers, Root};
use super::spawn::{self, Confinement, Failed, Isolation, Keeper, Run};
use super::starter::Starter;
use crate::process::command::Command;
use crate::process::error::SandboxError;
use crate::process::plan::Plan;
use crate::process::report::{Guarantee, Scope, Tier};
use crate::process::running::streams;
use crate::process::running::tree::Tree;
use crate::process::tier::enforcer::{Enforcer, Restrict, Started, Verdict};

#[derive(Debug)]
pub struct NamespaceSession {
    abi: Abi,
    shared_proc: Option<String>,
    confinement: Arc<Confinement>,
    keeper: Arc<Keeper>,
    starter: Starter,
    /// Where the keeper's mount namespace holds the file systems that commands share.
    stage: PathBuf,
    template: Mutex<Option<Arc<Template>>>,
}

/// A device and an inode.
type Identity = (u64, u64);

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
    ) -> Result<Self, SandboxError> {
        let stage = plan.layout.home.with_file_name("stage");
        fs::create_dir_all(&stage).map_err(SandboxError::os("create the session's folder"))?;
        let staged = mounts::in_order(mounts::kernel_parts(shared_proc.is_none()));
        let root = Root::bare(&plan.system);
        let isolation = Isolation::new(init, plan.has_proxy(), &root);
        let confinement = Confinement::in_namespaces(plan, Scope::Session, abi);
        let keeper = spawn::keeper(&isolation, &stage, &staged, &confinement)?;
        let shm = openat(
            &keeper.top,
            "dev/shm",
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
        );
        let shm = shm.map_err(SandboxError::os("open /dev/shm"))?;
        Ok(Self {
            starter: Starter::new(abi.for_session(&plan.layout, shm))?,
            keeper: Arc::new(keeper),
            abi,
            shared_proc,
            confinement: Arc::new(confinement),
            stage,
            template: Mutex::default(),
        })
    }

    fn template(&self, plan: &Plan, program: &Path) -> Result<Arc<Template>, Failed> {
        let program = Some(program).filter(|program| !plan.is_readable(program));
        let identity = |path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        let paths = plan.layout.granted().map(PathBuf::as_path).chain(program);
        let grants: Vec<_> = paths
            .map(|path| (path.to_owned(), identity(path)))
            .collect();

        let mut kept = self.template.lock().unwrap_or_else(PoisonError::into_inner);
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

impl Enforcer for NamespaceSession {
    fn tier(&self) -> Tier {
        Tier::Namespaces
    }

    fn scope(&self) -> Scope {
        Scope::Session
    }

    fn judge(&self, plan: &Plan, guarantee: Guarantee) -> Verdict {
        let shared_proc = self.shared_proc.as_deref();
        findings::of_namespaces(plan, self.abi, Scope::Session, shared_proc, guarantee)
    }

    fn why_no_proxy(&self) -> Option<&str> {
        None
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
        let (mounts, command) = spawn::until_covered(|| {
            let restrictions = restrict()?;
            let covers = Covers::new(&plan.layout, &template.root, &restrictions)?;
            let mounts = spawn::cover(&self.keeper, &template.namespace, &covers)?;
            Ok((
                mounts,
                plan.complete(command, Tier::Namespaces, &restrictions),
            ))
        })?;
        let (keeper, confinement) = (self.keeper.clone(), self.confinement.clone());
        let (leader, mounts) = self.starter.run(move || {
            let run = Run::new(&command, &stdio);
            Ok((
                spawn::joined(&keeper, mounts.as_fd(), &confinement, &run)?,
                mounts,
            ))
        })?;
        let members = self.keeper.namespace.view(mounts);
        Ok(Started {
            tree: Tree::new(leader, members, None),
            streams,
            proxy,
        })
    }

    fn kill_all(&self) {
        self.keeper.namespace.init().kill();
    }
}
