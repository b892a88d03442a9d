//! Puts one command's overmounts on the root that it is in.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, CWD, Mode};
use rustix::io::{Errno, Result, write};

use super::failure::{Failure, Outcome, Step};
use super::mount::copy_for;
use super::mount::{attach, copy, create, create_parents, fresh, inside, is_folder, locate, seal};
use crate::disk::CREATE_NEW;
use crate::process::plan::{NOTICE, PrivateFile};
use crate::process::tier::linux::mounts::{Access, Overmount, Overmounts};

const PRIVATE_FOLDER: &CStr = c"/.sandbox";
const HIDDEN_FILE: &CStr = c"/.sandbox/hidden-file";
const HIDDEN_FOLDER: &CStr = c"/.sandbox/hidden-folder";

pub fn apply<'a>(overmounts: &'a Overmounts<'_>) -> Outcome<'a> {
    if overmounts.is_empty() {
        return Ok(());
    }
    let root = locate(CWD, c"/").step("open the root")?;
    let root = root.as_fd();
    renew_private_folder(root, overmounts).step("create the stand-ins")?;
    for (folder, pins) in &overmounts.pins {
        pin(root, folder, pins)?;
    }
    for (path, kind) in &overmounts.paths {
        match (mount_over(root, path, kind), kind) {
            // The broker hides the path if it comes back. Trying again could fail for ever beside a job that keeps
            // removing files.
            (Err(Errno::NOENT), Overmount::Hide) if overmounts.has_broker => {}
            (outcome, _) => overmount_step(path, outcome)?,
        }
    }
    Ok(())
}

fn overmount_step<T>(path: &CStr, outcome: Result<T>) -> Outcome<'_, T> {
    outcome
        .step_on("mount over", path)
        .map_err(|failure| Failure {
            is_overmount: true,
            ..failure
        })
}

/// A session's commands share the file system of their root, so what differs between them needs another.
fn renew_private_folder(root: BorrowedFd<'_>, overmounts: &Overmounts<'_>) -> Result<()> {
    let old = inside(root, PRIVATE_FOLDER)?;
    let new = fresh(c"tmpfs", &[(c"mode", c"0755")], Access::Write)?;
    attach(&new, &old)?;
    for name in &overmounts.kept {
        attach(
            copy(inside(old.as_fd(), name)?)?,
            create(new.as_fd(), name, true)?,
        )?;
    }
    create(root, HIDDEN_FOLDER, true)?;
    create_file(root, HIDDEN_FILE, NOTICE, Mode::RUSR)?;
    for (path, file) in &overmounts.files {
        create_private_file(root, path, file)?;
    }
    seal(new.as_fd())
}

/// A folder cannot be renamed while anything in the namespace is mounted on it, even under another mount.
///
/// So a copy of `folder` goes over the pins. Commands then meet no mount boundary, across which links and
/// renames would fail.
fn pin<'a>(root: BorrowedFd<'_>, folder: &'a CStr, pins: &'a [CString]) -> Outcome<'a> {
    let target = overmount_step(folder, inside(root, folder))?;
    let unpinned = overmount_step(folder, copy(&target))?;
    for pin in pins {
        overmount_step(pin, mount_over(root, pin, &Overmount::Hide))?;
    }
    overmount_step(folder, attach(unpinned, target))
}

fn mount_over(root: BorrowedFd<'_>, path: &CStr, kind: &Overmount) -> Result<()> {
    let target = inside(root, path)?;
    // `/.sandbox` is read-only, and so is each copy from it.
    let tree = match kind {
        Overmount::ReadOnly => copy_for(&target, Access::Read)?,
        Overmount::Hide if is_folder(&target)? => copy(inside(root, HIDDEN_FOLDER)?)?,
        Overmount::Hide => copy(inside(root, HIDDEN_FILE)?)?,
        Overmount::Replace(source) => copy_for(inside(root, source)?, Access::Read)?,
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
