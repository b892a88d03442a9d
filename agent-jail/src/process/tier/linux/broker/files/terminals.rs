//! Terminals. A command gets its own and those that it made, and none of the user's.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, fstat};
use rustix::io::{Errno, Result};
use rustix::pty::ptsname;

use super::open::OpenHow;
use super::state::Files;
use super::view::beneath;
use crate::process::tier::linux::broker::caller::Caller;

/// Each takes a descriptor.
const MAX_TERMINALS: usize = 64;

impl Files {
    pub(super) fn is_terminal(&self, name: &Path) -> bool {
        let is_listed =
            |rest: &Path| rest == "tty" || rest == "ptmx" || rest.parent() == Some("pts".as_ref());
        beneath(name, "/dev".as_ref()).is_some_and(is_listed)
    }

    pub(super) fn open_terminal(
        &self,
        caller: &Caller<'_>,
        name: &Path,
        how: OpenHow,
    ) -> Result<OwnedFd> {
        let flags = how.brokers_flags() - (OFlags::CREATE | OFlags::EXCL);
        let open = |name: &Path| self.open_exact(name, flags, Mode::empty());
        if name.ends_with("ptmx") {
            let master = open(name)?;
            self.remember_terminal(&master)?;
            return Ok(master);
        }
        if let Some(made) = self
            .terminals
            .borrow()
            .0
            .get(name)
            .filter(|it| is_there(it))
        {
            return self.reopen(made, flags);
        }
        let process = caller.process()?;
        let controlling = || {
            Ok(process
                .terminal()?
                .map(|number| PathBuf::from(format!("/dev/pts/{number}"))))
        };
        match controlling()? {
            Some(own) if name == own || name == "/dev/tty" => {
                let terminal = open(&own)?;
                // Asked again, as it may have hung up and left its name to another.
                if controlling()? == Some(own) {
                    Ok(terminal)
                } else {
                    Err(Errno::IO)
                }
            }
            _ if name == "/dev/tty" => Err(Errno::NXIO),
            _ if self.view.has_private_root => open(name),
            _ => Err(Errno::ACCESS),
        }
    }

    fn remember_terminal(&self, master: &OwnedFd) -> Result<()> {
        let terminals = &mut self.terminals.borrow_mut().0;
        terminals.retain(|_, terminal| is_there(terminal));
        if terminals.len() >= MAX_TERMINALS {
            return Err(Errno::NOSPC);
        }
        let name = ptsname(master, Vec::new())?;
        let name = Path::new(std::ffi::OsStr::from_bytes(name.as_bytes()));
        terminals.insert(name.to_owned(), self.locate(name)?);
        Ok(())
    }
}

fn is_there(terminal: &OwnedFd) -> bool {
    fstat(terminal).is_ok_and(|stat| stat.st_nlink > 0)
}
