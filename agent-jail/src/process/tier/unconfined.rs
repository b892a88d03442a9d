//! Starts commands with no confinement, for hosts that choose so by name.

use std::os::unix::process::CommandExt;
use std::process;

use rustix::process::Pid;

use crate::process::running::tree::{Stdio, Tree};
use crate::process::{Command, Finding, Guarantee, Report, SandboxError, SandboxSpec, Tier};

pub(in crate::process) const REASON: &str = "the host chose to run commands unconfined";

pub(in crate::process) fn report(spec: &SandboxSpec) -> Report {
    let gap = |guarantee| Finding {
        guarantee,
        enforced: false,
        reason: REASON.into(),
    };
    Report {
        tier: Tier::Unconfined,
        findings: Guarantee::all_of(spec).map(gap).collect(),
    }
}

pub(in crate::process) fn start(command: &Command, stdio: Stdio) -> Result<Tree, SandboxError> {
    let child = process::Command::new(command.program.real_path())
        .arg0(command.program.path())
        .args(&command.args)
        .env_clear()
        .envs(command.env.iter())
        .current_dir(&command.current_dir)
        .stdin(stdio.stdin.map_or_else(process::Stdio::null, Into::into))
        .stdout(stdio.stdout)
        .stderr(stdio.stderr)
        .process_group(0)
        .spawn()
        .map_err(SandboxError::os(&format!(
            "execute {}",
            command.program.path().display()
        )))?;
    Ok(Tree {
        leader: Pid::from_child(&child),
        exited: None,
        namespace: None,
    })
}
