//! Which processes belong to a command. Each tier knows this in its own way.

use rustix::process::{Signal, kill_process_group};

use super::leader::Leader;

/// The processes of one command. Dropping this releases whatever held them.
pub trait Members: Send {
    /// Whether any is alive, once the leader has exited. If that cannot be found out, one may be.
    fn any(&self, leader: &Leader) -> bool;

    /// Signals those alive now, and spares what their handlers start in order to clean up.
    fn signal(&self, leader: &Leader, signal: Signal);

    /// Whether they are known by the leader's id, which must then stay taken.
    fn need_the_leader(&self) -> bool {
        false
    }
}

/// The leader's process group, and on Linux its session, in which a shell with a terminal makes more groups.
pub struct Group;

impl Members for Group {
    #[cfg(target_os = "linux")]
    fn any(&self, leader: &Leader) -> bool {
        linux::search(leader, |_, _| std::ops::ControlFlow::Break(())).unwrap_or(true)
    }

    /// A group that holds only a zombie cannot be signalled here.
    #[cfg(not(target_os = "linux"))]
    fn any(&self, leader: &Leader) -> bool {
        leader.holds_its_id() && rustix::process::test_kill_process_group(leader.pid()).is_ok()
    }

    fn signal(&self, leader: &Leader, signal: Signal) {
        #[cfg(target_os = "linux")]
        linux::signal_other_groups(leader, signal);
        // One call reaches a whole group, however fast it forks.
        if leader.holds_its_id() {
            let _ = kill_process_group(leader.pid(), signal);
        }
    }

    fn need_the_leader(&self) -> bool {
        true
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ops::ControlFlow;

    use rustix::io::{Errno, Result};
    use rustix::process::{RawPid, Signal};

    use crate::process::running::leader::Leader;
    use crate::process::running::procfs::{Process, Procfs, group_and_session};

    /// Visits the living members but the leader, each with its group.
    pub fn search(
        leader: &Leader,
        mut visit: impl FnMut(Process, RawPid) -> ControlFlow<()>,
    ) -> Result<bool> {
        if !leader.holds_its_id() {
            return Ok(false);
        }
        let id = leader.pid().as_raw_pid();
        let proc = Procfs::of_host()?;
        proc.search(|pid| {
            if pid == leader.pid() || !group_and_session(pid)?.contains(&id) {
                return Ok(ControlFlow::Continue(()));
            }
            let process = proc.open(pid)?;
            // Asked again, as the id may have passed to another process before it was opened.
            let ids @ [group, _] = group_and_session(pid)?;
            if !ids.contains(&id) || process.is_zombie()? {
                return Err(Errno::SRCH);
            }
            Ok(visit(process, group))
        })
    }

    pub fn signal_other_groups(leader: &Leader, signal: Signal) {
        let _ = search(leader, |process, group| {
            if group != leader.pid().as_raw_pid() {
                process.signal(signal);
            }
            ControlFlow::Continue(())
        });
    }
}
