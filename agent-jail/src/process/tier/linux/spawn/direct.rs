//! Starts a command in the host's own namespaces.

use rustix::io::Errno;

use super::confine::{self, Confinement, Run};
use super::failure::{Failed, Step};
use super::sys;
use super::vfork::{Stack, adopt, finish, judge, vfork};
use crate::process::running::leader::{Leader, Status};

pub fn directly(confinement: &Confinement, run: Option<&Run<'_>>) -> Result<Leader, Failed> {
    let mut stack = Stack::new()?;
    let mut pid = 0;
    // SAFETY: the job only makes system calls.
    let outcome = unsafe {
        vfork(0, &mut stack, &mut pid, || {
            confine::command(confinement, run, None)
        })
    };
    let leader = adopt(pid);
    outcome?;
    Ok(leader.ok_or(Errno::SRCH).step("start a process")?)
}

/// Waits for a child that was given nothing to run.
pub fn finish_dry_run(mut leader: Leader) -> Result<(), Failed> {
    Ok(finish(Some(&mut leader))?)
}

/// Like [`finish_dry_run`], for a child of the reaper's.
pub fn judge_dry_run(status: Option<Status>) -> Result<(), Failed> {
    Ok(judge(status)?)
}

pub fn landlock_abi() -> Result<u32, Failed> {
    Ok(sys::landlock_abi().step("ask for its version")?)
}
