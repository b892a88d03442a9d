//! Which processes are a command's own, which are its session's, and which are outside the sandbox.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::io::Result;
use rustix::process::Pid;

use super::caller::Caller;
use crate::process::running::procfs::Process;
use crate::sync::lock;

/// The reapers of a session's running commands.
#[derive(Debug, Clone, Default)]
pub struct Reapers(Arc<Mutex<HashSet<Pid>>>);

impl Reapers {
    pub fn all(&self) -> MutexGuard<'_, HashSet<Pid>> {
        lock(&self.0)
    }
}

/// How a tier recognizes a command's processes.
#[derive(Clone)]
pub enum Membership {
    /// They descend from this reaper.
    Descendants { reaper: Pid, session: Reapers },
    /// They share a mount namespace, and see only their session's.
    MountNamespace,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Own,
    Session,
    Outside,
}

impl Membership {
    pub fn relation_to(&self, caller: &Caller<'_>, process: &Process) -> Result<Relation> {
        match self {
            Self::MountNamespace => {
                let is_own =
                    process.mount_namespace().ok() == Some(caller.process()?.mount_namespace()?);
                Ok(if is_own {
                    Relation::Own
                } else {
                    Relation::Session
                })
            }
            Self::Descendants { reaper, session } => {
                let found = caller.proc.find_ancestor(process, |pid| {
                    pid == *reaper || session.all().contains(&pid)
                })?;
                Ok(match found {
                    Some(pid) if pid == *reaper => Relation::Own,
                    Some(_) => Relation::Session,
                    None => Relation::Outside,
                })
            }
        }
    }
}
