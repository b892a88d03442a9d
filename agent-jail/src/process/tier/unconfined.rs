//! Starts commands with no confinement, for hosts that choose so by name.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::{io, process};

use rustix::fs::{CWD, Mode, OFlags, open};
use rustix::process::{Pid, ioctl_tiocsctty, setsid};

use super::enforcer::{Enforcer, Restrict, Started, Verdict};
use crate::process::command::Command;
use crate::process::error::SandboxError;
use crate::process::plan::{Plan, Restrictions};
use crate::process::report::{Guarantee, Scope, Tier};
use crate::process::running::leader::Leader;
use crate::process::running::members::Group;
use crate::process::running::processes::DirectChild;
use crate::process::running::streams::{self, Stdio};
use crate::process::running::tree::Tree;

const REASON: &str = "the host chose to run commands unconfined";

#[derive(Debug)]
pub struct Unconfined(Scope);

impl Default for Unconfined {
    fn default() -> Self {
        Self(Scope::Command)
    }
}

impl Enforcer for Unconfined {
    fn tier(&self) -> Tier {
        Tier::Unconfined
    }

    fn scope(&self) -> Scope {
        self.0
    }

    fn judge(&self, _: &Plan, _: Guarantee) -> Verdict {
        Err(REASON.into())
    }

    fn why_no_proxy(&self) -> Option<&str> {
        Some(REASON)
    }

    fn open_session(&self, _: &Plan) -> Result<Arc<dyn Enforcer>, SandboxError> {
        Ok(Arc::new(Self(Scope::Session)))
    }

    fn start(
        &self,
        plan: &Plan,
        command: &Command,
        _: Restrict<'_>,
    ) -> Result<Started, SandboxError> {
        let command = plan.complete(command, Tier::Unconfined, &Restrictions::default());
        let (streams, stdio) = streams::connect(command.input, CWD, "/dev/ptmx")?;
        let step = format!("execute {}", command.program.path().display());
        let child = execute(&command, stdio).map_err(SandboxError::os(&step))?;
        Ok(Started {
            tree: Tree::new(DirectChild {
                leader: Leader::adopt(Pid::from_child(&child)),
                members: Group,
            }),
            streams,
            proxy: None,
        })
    }
}

fn execute(command: &Command, stdio: Stdio) -> io::Result<process::Child> {
    let mut process = process::Command::new(command.program.real_path());
    process
        .arg0(command.program.path())
        .args(&command.args)
        .env_clear()
        .envs(command.env.iter())
        .current_dir(&command.current_dir);
    match stdio {
        Stdio::Pipes {
            stdin,
            stdout,
            stderr,
        } => {
            process.stdin(stdin.map_or_else(process::Stdio::null, Into::into));
            process.stdout(stdout).stderr(stderr).process_group(0);
        }
        Stdio::Terminal(path) => {
            let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
            let terminal = open(&path, flags, Mode::empty())?;
            process.stdin(terminal.try_clone()?);
            process.stdout(terminal.try_clone()?);
            process.stderr(terminal.try_clone()?);
            control(&mut process, terminal);
        }
    }
    process.spawn()
}

#[allow(unsafe_code, reason = "only the child can take a terminal")]
fn control(process: &mut process::Command, terminal: OwnedFd) {
    let take = move || Ok(setsid().and_then(|_| ioctl_tiocsctty(&terminal))?);
    // SAFETY: `take` only makes system calls.
    unsafe { process.pre_exec(take) };
}
