//! Keeps signals and scheduling to a session's own processes, where no PID namespace does.
//!
//! These calls name their target in a register, which no other thread can change.

use std::ops::ControlFlow;

use rustix::io::{Errno, Result};
use rustix::process::{Pid, RawPid, Signal};

use super::arguments::Memory;
use super::caller::Caller;
use super::membership::{Membership, Relation};
use super::reply::Reply;
use crate::disk::read_link;
use crate::process::running::procfs::{Process, group_and_session};
use crate::process::tier::linux::errno::replace_errno;

/// Allows a call on one of the command's own threads.
pub fn act_on_process(
    membership: &Membership,
    caller: &Caller<'_>,
    target: RawPid,
) -> Result<Reply> {
    if target == 0 {
        return Ok(Reply::Continue);
    }
    if target < 0 {
        return Err(Errno::INVAL);
    }
    match membership.relation_to(caller, &open(caller, target)?)? {
        Relation::Own => Ok(Reply::Continue),
        Relation::Session | Relation::Outside => Err(Errno::PERM),
    }
}

/// Landlock keeps each command's signals to itself, so the broker carries those for the session's other commands.
pub fn kill(
    membership: &Membership,
    caller: &Caller<'_>,
    target: RawPid,
    signal: i32,
) -> Result<Reply> {
    // 0 means the caller's own process group, which lies in the terminal session that its command began.
    if target == 0 {
        return Ok(Reply::Continue);
    }
    let members = match target {
        1.. => {
            let process = open(caller, target)?;
            vec![(membership.relation_to(caller, &process)?, process)]
        }
        _ => group(membership, caller, target)?,
    };
    let is_all = |relation| members.iter().all(|(it, _)| *it == relation);
    if is_all(Relation::Outside) {
        return Err(if members.is_empty() {
            Errno::SRCH
        } else {
            Errno::PERM
        });
    }
    if target != -1 && is_all(Relation::Own) {
        return Ok(Reply::Continue);
    }
    if signal != 0 {
        let signal = Signal::from_named_raw(signal).ok_or(Errno::INVAL)?;
        members
            .iter()
            .for_each(|(_, process)| process.signal(signal));
    }
    Ok(Reply::DONE)
}

/// The session's processes in the group `-target`, or for -1 all but the caller.
fn group(
    membership: &Membership,
    caller: &Caller<'_>,
    target: RawPid,
) -> Result<Vec<(Relation, Process)>> {
    // Each takes a descriptor.
    const MAX_MEMBERS: usize = 256;
    let own = caller.process()?.ids(false)?[0];
    let mut members = Vec::new();
    caller.proc.search(|pid| {
        let is_meant = match target {
            -1 => pid != own,
            _ => group_and_session(pid)?[0] == target.wrapping_neg(),
        };
        if is_meant {
            let process = caller.proc.open(pid)?;
            let relation = membership.relation_to(caller, &process)?;
            members.extend((relation != Relation::Outside).then_some((relation, process)));
        }
        Ok(if members.len() < MAX_MEMBERS {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        })
    })?;
    Ok(members)
}

fn open(caller: &Caller<'_>, pid: RawPid) -> Result<Process> {
    let process = caller.proc.open(Pid::from_raw(pid).ok_or(Errno::SRCH)?);
    process.map_err(replace_errno(Errno::NOENT, Errno::SRCH))
}

/// Makes a shell's handler of `SIGCHLD` restart the calls that it interrupts.
///
/// A signal can interrupt a call that waits for the broker. These shells expect no `EINTR` from `stat`, and would
/// report a command as missing whenever a child exits at that moment. Other programs may rely on the interruption.
pub fn restart_after_child_exit(caller: &Caller<'_>, action: u64) -> Result<Reply> {
    const SHELLS: [&str; 4] = ["busybox", "dash", "sh", "zsh"];
    let program = read_link(caller.process()?, "exe").unwrap_or_default();
    let is_shell = SHELLS.iter().any(|shell| program.ends_with(shell));
    // The kernel's `struct sigaction` begins with the handler and the flags.
    let mut words = [0; 16];
    if is_shell && action != 0 && caller.read(action, &mut words).is_ok() {
        let word = |index: usize| u64::from_ne_bytes(words.as_chunks().0[index]);
        let handler = word(0);
        let flags = word(1);
        let restarting = flags | libc::SA_RESTART as u64;
        if handler > libc::SIG_IGN as u64 && flags != restarting {
            // The call is harmless without this.
            let _ = caller.write(action.wrapping_add(8), &restarting.to_ne_bytes());
        }
    }
    Ok(Reply::Continue)
}
