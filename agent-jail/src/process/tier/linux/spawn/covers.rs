//! Puts one command's covers on the root that it is in.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, CWD, Mode};
use rustix::io::{Errno, Result, write};

use super::failure::{Failure, Outcome, Step};
use super::mount::copy_for;
use super::mount::{attach, copy, create, create_parents, fresh, inside, is_folder, locate, seal};
use crate::disk::CREATE_NEW;
use crate::process::plan::{NOTICE, PrivateFile};
use crate::process::tier::linux::mounts::{Access, Cover, Covers};

const OWN_FOLDER: &CStr = c"/.sandbox";
const HIDDEN_FILE: &CStr = c"/.sandbox/hidden-file";
const HIDDEN_FOLDER: &CStr = c"/.sandbox/hidden-folder";

pub fn apply<'a>(covers: &'a Covers<'_>) -> Outcome<'a> {
    if covers.is_empty() {
        return Ok(());
    }
    let root = locate(CWD, c"/").step("open the root")?;
    let root = root.as_fd();
    renew_own_folder(root, covers).step("create the masks")?;
    for (folder, pins) in &covers.pins {
        pin(root, folder, pins)?;
    }
    for (path, what) in &covers.paths {
        match (cover(root, path, what), what) {
            // Had it gone a moment later, it would have taken its cover along. Trying again would never outrun a busy
            // job.
            (Err(Errno::NOENT), Cover::Hide) if covers.has_broker => {}
            (outcome, _) => covering(path, outcome)?,
        }
    }
    Ok(())
}

fn covering<T>(path: &CStr, outcome: Result<T>) -> Outcome<'_, T> {
    outcome.step_on("cover", path).map_err(|failure| Failure {
        while_covering: true,
        ..failure
    })
}

/// A session's commands share the file system of their root, so what differs between them needs another.
fn renew_own_folder(root: BorrowedFd<'_>, covers: &Covers<'_>) -> Result<()> {
    let old = inside(root, OWN_FOLDER)?;
    let new = fresh(c"tmpfs", &[(c"mode", c"0755")], Access::Write)?;
    attach(&new, &old)?;
    for name in &covers.kept {
        attach(
            copy(inside(old.as_fd(), name)?)?,
            create(new.as_fd(), name, true)?,
        )?;
    }
    create(root, HIDDEN_FOLDER, true)?;
    create_file(root, HIDDEN_FILE, NOTICE, Mode::RUSR)?;
    for (path, file) in &covers.files {
        create_private_file(root, path, file)?;
    }
    seal(new.as_fd())
}

/// A folder cannot be renamed while anything in the namespace is mounted on it, even out of sight.
///
/// So a copy of `folder` goes over the pins. Commands then meet no mount boundary, across which links and
/// renames would fail.
fn pin<'a>(root: BorrowedFd<'_>, folder: &'a CStr, pins: &'a [CString]) -> Outcome<'a> {
    let target = covering(folder, inside(root, folder))?;
    let unpinned = covering(folder, copy(&target))?;
    for pin in pins {
        covering(pin, cover(root, pin, &Cover::Hide))?;
    }
    covering(folder, attach(unpinned, target))
}

fn cover(root: BorrowedFd<'_>, path: &CStr, what: &Cover) -> Result<()> {
    let target = inside(root, path)?;
    // The sandbox's own folder is read-only, and so is each copy from it.
    let tree = match what {
        Cover::Freeze => copy_for(&target, Access::Read)?,
        Cover::Hide if is_folder(&target)? => copy(inside(root, HIDDEN_FOLDER)?)?,
        Cover::Hide => copy(inside(root, HIDDEN_FILE)?)?,
        Cover::Replace(source) => copy_for(inside(root, source)?, Access::Read)?,
    };
    attach(tree, target)
}

fn create_file(
    root: BorrowedFd<'_>,
    path: &CStr,
    mut content: &[u8],
    mode: Mode,
) -> Result<OwnedFd> {
    let (folder, name) = create_parents(root, path)?;
    let file = fs::openat(folder, name, CREATE_NEW, mode)?;
    while !content.is_empty() {
        content = content.get(write(&file, content)?..).unwrap_or_default();
    }
    Ok(file)
}

fn create_private_file(root: BorrowedFd<'_>, path: &CStr, wanted: &PrivateFile) -> Result<()> {
    let (folder, name) = create_parents(root, path)?;
    if wanted.is_link {
        // `rustix` copies a target this short to the stack.
        fs::symlinkat(&wanted.content[..], &folder, name)?;
    } else {
        let mut mode = Mode::RUSR;
        mode.set(Mode::XUSR, wanted.executable);
        fs::ftruncate(create_file(root, path, &wanted.content, mode)?, wanted.len)?;
    }
    let Some(tv_sec) = wanted.modified else {
        return Ok(());
    };
    let time = fs::Timespec { tv_sec, tv_nsec: 0 };
    let times = fs::Timestamps {
        last_access: time,
        last_modification: time,
    };
    fs::utimensat(folder, name, &times, fs::AtFlags::SYMLINK_NOFOLLOW)
}
