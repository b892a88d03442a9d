//! Creating, removing, renaming and linking names.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, RenameFlags, Stat, fstat};
use rustix::io::{Errno, Result};
use rustix::net::SocketAddrUnix;

use super::name::{Entry, Found};
use super::open::kind;
use super::state::{Files, add_to_mode};
use super::view::Permission;
use crate::disk::{Stamp, proc_path};
use crate::process::tier::linux::broker::caller::Caller;
use crate::process::tier::linux::broker::reply::Reply;
use crate::process::tier::linux::broker::request::{At, Node};
use crate::write_sets::Extent;

impl Files {
    pub fn create(&self, caller: &Caller<'_>, at: &At, node: &Node) -> Result<Reply> {
        let _names = self.guard.hold_names();
        let Entry { path, folder, last } = self.entry_to_create(caller, at)?;
        let asked = match *node {
            Node::Folder(mode) | Node::Special(mode) => mode,
            Node::Link(ref target) => {
                self.note_link_target(target);
                return fs::symlinkat(target, folder, last).map(|()| Reply::DONE);
            }
        };
        let (mode, lacking) = self.creation_mode(caller, Mode::from_raw_mode(asked))?;
        match (node, FileType::from_raw_mode(asked)) {
            (Node::Folder(_), _) => fs::mkdirat(&folder, &last, mode)?,
            (_, FileType::CharacterDevice | FileType::BlockDevice) => return Err(Errno::PERM),
            (_, FileType::Unknown) if asked & libc::S_IFMT == 0 => {
                fs::mknodat(&folder, &last, FileType::RegularFile, mode, 0)?
            }
            (_, kind) => fs::mknodat(&folder, &last, kind, mode, 0)?,
        }
        if !lacking.is_empty() {
            add_to_mode(self.locate(&path)?, lacking)?;
        }
        self.note_if_repository(&path, &path);
        Ok(Reply::DONE)
    }

    pub fn remove(&self, caller: &Caller<'_>, at: &At, flags: i32) -> Result<Reply> {
        let entry = self.entry(caller, at)?;
        let removed = self.check_removable(&entry)?;
        self.note_change(&entry.path, Extent::Entry);
        fs::unlinkat(
            &entry.folder,
            &entry.last,
            AtFlags::from_bits_retain(flags as u32),
        )?;
        self.forget(removed);
        Ok(Reply::DONE)
    }

    /// Where a rename could change how a file is judged, the broker copies a sensitive file. Anything else fails as
    /// between two file systems, so `mv` and its like copy it, and each of their opens is judged.
    pub fn rename(
        &self,
        caller: &Caller<'_>,
        from: &At,
        to: Result<At>,
        flags: u32,
    ) -> Result<Reply> {
        let flags = RenameFlags::from_bits_retain(flags);
        let _names = self.guard.hold_names();
        let from = self.entry(caller, from)?;
        let to = self.entry(caller, &to?)?;
        if !from.is_dots() && to.is_dots() && flags.contains(RenameFlags::NOREPLACE) {
            return Err(Errno::EXIST);
        }
        if from.is_dots() || to.is_dots() {
            return Err(Errno::BUSY);
        }
        if flags.contains(RenameFlags::WHITEOUT) {
            return Err(Errno::PERM);
        }
        let moved = self.check_removable(&from)?;
        let replaced = match self.check_removable(&to) {
            Err(Errno::NOENT) => Err(self.refusal_to_change(&to.path)),
            replaced => replaced,
        }?;
        if self.view.writable_root(&from.path) != self.view.writable_root(&to.path) {
            return Err(Errno::XDEV);
        }
        self.note_change(&from.path, Extent::Tree);
        self.note_change(&to.path, Extent::Tree);
        let arrival = match self.check_move(&from.path, &to.path) {
            Err(Errno::XDEV) if moved.is_some() && !flags.contains(RenameFlags::EXCHANGE) => {
                return self.move_by_copying(&from, &to, flags);
            }
            arrival => arrival?,
        };
        let mut arrivals = vec![arrival];
        if flags.contains(RenameFlags::EXCHANGE) {
            arrivals.push(self.check_move(&to.path, &from.path)?);
        }
        // Whatever has the old name may not be what was judged, so only the judged files become the agent's.
        arrivals
            .iter()
            .flatten()
            .for_each(|stat| self.guard.ledger.adopt(stat));
        self.note_if_repository(&from.path, &to.path);
        fs::renameat_with(&from.folder, &from.last, &to.folder, &to.last, flags)?;
        if !flags.contains(RenameFlags::EXCHANGE) {
            self.forget(
                replaced.filter(|stat| moved.is_none_or(|moved| moved.st_ino != stat.st_ino)),
            );
        }
        Ok(Reply::DONE)
    }

    pub fn link(&self, caller: &Caller<'_>, from: &At, to: Result<At>) -> Result<Reply> {
        let source = self.find(caller, from)?;
        let (file, name) = match source {
            Found::Named(name) => (self.locate(&self.view.real(&name.path))?, Some(name.path)),
            // One that still has a name may be a secret, in a folder that the command has locked.
            Found::Unnamed(it) if it.rights.write && fstat(&it.file)?.st_nlink == 0 => {
                (it.file, None)
            }
            Found::Unnamed(_) => return Err(Errno::NOENT),
        };
        let to = self.entry_to_create(caller, &to?)?;
        let is_beside = |name: &PathBuf| {
            self.is_ordinary(name)
                && self.view.writable_root(name) == self.view.writable_root(&to.path)
        };
        let is_hidden = self
            .view
            .is_hidden_link(Stamp::from(fstat(&file)?).identity);
        if is_hidden || !self.is_ordinary(&to.path) || !name.as_ref().is_none_or(is_beside) {
            return Err(Errno::XDEV);
        }
        // What is written under the new name is written under the old one too.
        if let Some(name) = &name {
            self.note_change(name, Extent::Entry);
        }
        let _names = self.guard.hold_names();
        fs::linkat(
            CWD,
            proc_path(&file),
            &to.folder,
            &to.last,
            AtFlags::SYMLINK_FOLLOW,
        )?;
        Ok(Reply::DONE)
    }

    /// Binds `socket` to `path`, if the command may create that, and gives the new file's state.
    pub fn create_socket(
        &self,
        caller: &Caller<'_>,
        path: PathBuf,
        socket: &OwnedFd,
    ) -> Result<Stat> {
        // `bind` follows links, so no other broker may put one in the way.
        let _names = self.guard.hold_names();
        let entry = self.entry_to_create(caller, &At::path(path, false))?;
        let last = entry.path.file_name().ok_or(Errno::EXIST)?;
        // Programs read the address back and pass it on, so it is the real one wherever that fits.
        let address = SocketAddrUnix::new(&entry.path)
            .or_else(|_| SocketAddrUnix::new(Path::new(&proc_path(&entry.folder)).join(last)))?;
        // The file gets the socket's mode.
        let (mode, _) = self.creation_mode(caller, Mode::from_raw_mode(0o777))?;
        fs::fchmod(socket, mode)?;
        rustix::net::bind(socket, &address)?;
        fs::statat(&entry.folder, last, AtFlags::SYMLINK_NOFOLLOW)
    }

    /// An `O_PATH` descriptor for whatever `path` leads to.
    pub fn find_socket(&self, caller: &Caller<'_>, path: PathBuf) -> Result<OwnedFd> {
        match self.find(caller, &At::path(path, true))? {
            Found::Named(name) => self.locate(&self.view.real(&name.path)),
            Found::Unnamed(_) => Err(Errno::CONNREFUSED),
        }
    }

    /// An entry that the command may create.
    fn entry_to_create(&self, caller: &Caller<'_>, at: &At) -> Result<Entry> {
        let entry = self.entry(caller, at)?;
        if self.permission(&entry.path) == Permission::Write && !self.view.is_kept(&entry.path) {
            self.note_change(&entry.path, Extent::Entry);
            return Ok(entry);
        }
        let exists =
            entry.is_dots() || self.find(caller, at).is_ok_and(|found| self.exists(&found));
        Err(if exists {
            Errno::EXIST
        } else {
            self.refusal_to_change(&entry.path)
        })
    }

    fn exists(&self, found: &Found) -> bool {
        match found {
            Found::Named(name) => self.locate(&self.view.real(&name.path)).is_ok(),
            Found::Unnamed(_) => true,
        }
    }

    /// Gives the state of the file, if it is a sensitive one.
    fn check_removable(&self, entry: &Entry) -> Result<Option<Stat>> {
        if entry.is_dots() {
            return Ok(None);
        }
        let name = &entry.path;
        let is_folder_writable = name
            .parent()
            .is_some_and(|folder| self.permission(folder) == Permission::Write);
        if is_folder_writable && self.view.is_pinned(name) {
            return Err(Errno::BUSY);
        }
        if !is_folder_writable || self.permission(name) != Permission::Write {
            return self
                .locate(&self.view.real(name))
                .and(Err(self.refusal_to_change(name)));
        }
        match self
            .guard
            .sensitivity(name)
            .map(|sensitivity| self.check_harmless(name, sensitivity))
        {
            None | Some(Ok(None) | Err(Errno::NOENT)) => Ok(None),
            Some(Ok(Some(harmless))) => Ok(Some(harmless.stat)),
            Some(Err(Errno::ACCESS)) => Err(Errno::BUSY),
            Some(Err(errno)) => Err(errno),
        }
    }

    /// Gives the state of a file that holds no secret and is about to get a sensitive name.
    fn check_move(&self, from: &Path, to: &Path) -> Result<Option<Stat>> {
        let stat = fstat(self.locate(from)?)?;
        if self.view.is_hidden_link(Stamp::from(stat).identity) {
            return Err(Errno::BUSY);
        }
        let old = self.guard.sensitivity(from);
        let new = self.guard.sensitivity(to);
        // Its other names would show what the user fills in.
        let has_other_links = new.is_some() && kind(&stat).is_file() && stat.st_nlink > 1;
        if has_other_links || self.guard.renaming_matters(from, to, kind(&stat).is_dir()) {
            return Err(Errno::XDEV);
        }
        match old {
            Some(sensitivity) => Ok(self
                .check_harmless(from, sensitivity)?
                .map(|harmless| harmless.stat)),
            None => Ok((new.is_some() && kind(&stat).is_file()).then_some(stat)),
        }
    }

    /// Notes that the folder at `now` is the agent's, if `name` makes it a repository's.
    fn note_if_repository(&self, now: &Path, name: &Path) {
        if self.guard.repository_around(name) == Some(name)
            && let Ok(folder) = self.metadata(now)
        {
            self.guard.ledger.made_repository(&folder);
        }
    }

    fn forget(&self, removed: Option<Stat>) {
        if let Some(stat) = removed {
            self.guard.ledger.forget(Stamp::from(stat).identity);
        }
    }

    pub(super) fn refusal_to_change(&self, name: &Path) -> Errno {
        if self.permission(name) == Permission::None {
            Errno::ACCESS
        } else {
            Errno::ROFS
        }
    }
}
