//! Confinement by the Linux kernel: Landlock and seccomp always, and namespaces where they work.

mod findings;
mod landlock;
mod mounts;
mod seccomp;
#[allow(unsafe_code)]
mod spawn;

use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, WaitOptions};

use self::landlock::Abi;
use self::spawn::{Exec, Isolation, Plan};
use crate::process::builder::Ceiling;
use crate::process::plan::{Layout, Restrictions, System};
use crate::process::running::tree::{Stdio, Tree, reap};
use crate::process::{Command, Limit, SandboxError, SandboxSpec};

const MIB: u64 = 1 << 20;
/// How often a start is tried when a path that was to be covered vanishes meanwhile.
const ATTEMPTS: usize = 4;

/// The mechanisms that work on this machine, ready to start commands.
#[derive(Debug)]
pub(in crate::process) struct Kernel {
    abi: Abi,
    /// Otherwise, why there are none.
    namespaces: Result<Namespaces, String>,
    system: System,
    spec: SandboxSpec,
}

#[derive(Debug)]
struct Namespaces {
    /// The `cat` that serves as PID 1.
    init: PathBuf,
    /// Why commands get the host's `/proc`, if they do.
    shared_proc: Option<String>,
}

impl Kernel {
    /// Finds the strongest set-up that works, by running each in a throwaway process.
    pub fn probe(
        layout: &Layout,
        spec: &SandboxSpec,
        ceiling: Ceiling,
    ) -> Result<Self, SandboxError> {
        let abi = Abi::current(ceiling.landlock_abi).map_err(SandboxError::Unsupported)?;
        let namespaces = match System::cat() {
            _ if !ceiling.namespaces => Err("the host turned namespaces off".into()),
            None => Err("namespaces need `cat`, which is not installed".into()),
            Some(init) => Ok(Namespaces {
                init,
                shared_proc: None,
            }),
        };
        let system = System::survey();
        let mut kernel = Self {
            abi,
            namespaces,
            system,
            spec: spec.clone(),
        };
        while let Err(error) = kernel.rehearse(layout) {
            match &mut kernel.namespaces {
                Ok(Namespaces {
                    shared_proc: why @ None,
                    ..
                }) => *why = Some(error.to_string()),
                Ok(_) => {
                    kernel.namespaces = Err(format!(
                        "namespaces are unavailable ({error}); allow unprivileged user namespaces in the \
                         container's seccomp profile or the AppArmor policy"
                    ));
                }
                Err(_) => return Err(SandboxError::Unsupported(error.to_string())),
            }
        }
        Ok(kernel)
    }

    pub fn why_no_namespaces(&self) -> Option<&str> {
        self.namespaces.as_ref().err().map(String::as_str)
    }

    /// Nothing is covered or entered, or an agent could make this fail and so get a weaker tier.
    fn rehearse(&self, layout: &Layout) -> Result<(), SandboxError> {
        let (tree, _) = spawn::start(&self.plan(layout, None, &Restrictions::default())?)?;
        let status = reap(tree.leader, WaitOptions::empty())
            .map_err(SandboxError::os("wait for a child"))?;
        match status.and_then(|status| status.terminating_signal()) {
            None => Ok(()),
            Some(signal) => Err(SandboxError::Invalid(format!(
                "the set-up was killed by signal {signal}"
            ))),
        }
    }

    /// Starts a command, and returns the proxy's listening socket if the spec has an allowlist.
    ///
    /// The command is killed if the calling thread ends first.
    pub fn start(
        &self,
        layout: &Layout,
        command: &Command,
        stdio: Stdio,
        restrictions: impl Fn(&System) -> Result<Restrictions, SandboxError>,
    ) -> Result<(Tree, Option<TcpListener>), SandboxError> {
        let mut attempts = 1;
        loop {
            let restrictions = match self.namespaces {
                Ok(_) => restrictions(&self.system)?,
                Err(_) => Restrictions::default(),
            };
            let mut env = restrictions.env.clone();
            env.set_all(&command.env);
            let command = Command {
                env,
                ..command.clone()
            };
            match spawn::start(&self.plan(layout, Some((&command, &stdio)), &restrictions)?) {
                Err(SandboxError::Os { step, cause })
                    if step.starts_with(spawn::COVER)
                        && cause.kind() == ErrorKind::NotFound
                        && attempts < ATTEMPTS =>
                {
                    attempts += 1;
                }
                outcome => return outcome,
            }
        }
    }

    fn plan<'a>(
        &self,
        layout: &Layout,
        run: Option<(&Command, &'a Stdio)>,
        covers: &Restrictions,
    ) -> Result<Plan<'a>, SandboxError> {
        let command = run.map(|(command, _)| command);
        let program = command.map(|command| command.program.real_path());
        let (isolation, ruleset) = match &self.namespaces {
            Ok(Namespaces { init, shared_proc }) => {
                let mounts =
                    mounts::plan(layout, &self.system, program, covers, shared_proc.is_none())?;
                let proxied = !self.spec.network().hosts().is_empty();
                let isolation = Isolation::new(mounts, Exec::init(init), proxied);
                (Some(isolation), self.abi.over_mounts(layout))
            }
            Err(_) => (None, self.abi.alone(layout, &self.system, program)),
        };
        Ok(Plan {
            filter: seccomp::filter(isolation.is_some(), self.abi),
            isolation,
            ruleset,
            limits: self.rlimits(),
            current_dir: spawn::c_string(
                command.map_or(Path::new("/"), |command| &command.current_dir),
            ),
            run: run.map(|(command, stdio)| (Exec::command(command), stdio)),
        })
    }

    fn rlimits(&self) -> Vec<(Resource, u64)> {
        let asked = self.spec.limits().filter_map(|(limit, value)| match limit {
            // Not the address space, of which V8, Go and the JVM reserve far more than they use.
            Limit::MemoryMb => Some((Resource::Data, value.saturating_mul(MIB))),
            Limit::CpuSeconds => Some((Resource::Cpu, value.min(u32::MAX.into()))),
            Limit::FileSizeMb => Some((Resource::Fsize, value.saturating_mul(MIB))),
            // PID 1 counts too. Outside a user namespace, so would all the user's other processes.
            Limit::Processes => self
                .namespaces
                .is_ok()
                .then_some((Resource::Nproc, value.saturating_add(1))),
        });
        // The kernel compares file sizes as signed numbers.
        asked
            .map(|(resource, value)| (resource, value.min(i64::MAX as u64)))
            .chain([(Resource::Core, 0)])
            .collect()
    }
}
