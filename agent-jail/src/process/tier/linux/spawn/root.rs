//! Builds the private root and moves into it.
//!
//! Earlier commands may have planted links, so no path here is resolved through one, and each mount is
//! made between descriptors.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result, write};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags,
};
use rustix::process::{chdir, fchdir, pivot_root};

use super::{Outcome, Step, sys};
use crate::process::plan::PrivateFile;
use crate::process::tier::linux::mounts::{Access, Mount, What};

/// The name of the step that freezes or hides a path.
pub(in crate::process::tier::linux) const COVER: &str = "cover";
/// A comment in most formats, so a program that loads a hidden `.env` carries on.
const NOTICE: &[u8] = b"# The sandbox hides this file: its path is denied to commands.\n";
const HIDDEN_FILE: &CStr = c"/.sandbox/hidden-file";
const HIDDEN_FOLDER: &CStr = c"/.sandbox/hidden-folder";

pub(super) fn build(mounts: &[Mount]) -> Outcome<'_> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount::mount_change(c"/", private).step("make mounts private")?;
    // Absolute paths start beneath whatever is mounted on `/`, so they still lead to the host's files.
    let root = fresh(c"tmpfs", &[(c"mode", c"0755")], Access::Write).step("create the root")?;
    let root = root.as_fd();
    locate(CWD, c"/")
        .and_then(|old| attach(root, old))
        .step("mount the root")?;
    create_placeholders(root).step("create the masks")?;
    for Mount { target, what } in mounts {
        let step = if matches!(what, What::Freeze | What::Hide | What::Replace(_)) {
            COVER
        } else {
            "mount"
        };
        apply(root, target, what).step_on(step, target)?;
    }
    sys::restrict_mount(root, attributes(Access::Read), false).step("make the root read-only")?;
    let pivoted = fchdir(root).and_then(|()| pivot_root(c".", c"."));
    pivoted
        .and_then(|()| mount::unmount(c".", UnmountFlags::DETACH))
        .and_then(|()| chdir(c"/"))
        .step("change root")
}

fn create_placeholders(root: BorrowedFd<'_>) -> Result<()> {
    create(root, HIDDEN_FOLDER, true)?;
    create_file(root, HIDDEN_FILE, NOTICE, Mode::RUSR).map(drop)
}

fn create_file(
    root: BorrowedFd<'_>,
    path: &CStr,
    mut content: &[u8],
    mode: Mode,
) -> Result<OwnedFd> {
    let (folder, name) = create_parents(root, path)?;
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = fs::openat(folder, name, flags, mode)?;
    while !content.is_empty() {
        content = content.get(write(&file, content)?..).unwrap_or_default();
    }
    Ok(file)
}

fn create_private_file(root: BorrowedFd<'_>, path: &CStr, wanted: &PrivateFile) -> Result<()> {
    let mut mode = Mode::RUSR;
    mode.set(Mode::XUSR, wanted.executable);
    let file = create_file(root, path, &wanted.content, mode)?;
    fs::ftruncate(&file, wanted.len)?;
    let Some(tv_sec) = wanted.modified else {
        return Ok(());
    };
    let time = fs::Timespec { tv_sec, tv_nsec: 0 };
    let times = fs::Timestamps {
        last_access: time,
        last_modification: time,
    };
    fs::futimens(&file, &times)
}

fn apply(root: BorrowedFd<'_>, target: &CStr, what: &What) -> Result<()> {
    match what {
        What::Bind(source, access) => {
            let source = locate(CWD, source)?;
            attach(
                copy(&source, *access)?,
                create(root, target, is_folder(&source)?)?,
            )
        }
        What::Fresh(kind, options, access) => {
            attach(fresh(kind, options, *access)?, create(root, target, true)?)
        }
        What::Link(destination) => {
            let (folder, name) = create_parents(root, target)?;
            unless_present(fs::symlinkat(destination, folder, name))
        }
        What::File(file) => create_private_file(root, target, file),
        What::Replace(source) => attach(
            copy(&inside(root, source)?, Access::Read)?,
            inside(root, target)?,
        ),
        What::Freeze => {
            let target = inside(root, target)?;
            attach(copy(&target, Access::Read)?, target)
        }
        What::Hide => {
            let target = inside(root, target)?;
            let mask = inside(
                root,
                if is_folder(&target)? {
                    HIDDEN_FOLDER
                } else {
                    HIDDEN_FILE
                },
            )?;
            attach(copy(&mask, Access::Read)?, target)
        }
    }
}

fn attributes(access: Access) -> MountAttrFlags {
    MountAttrFlags::MOUNT_ATTR_NOSUID
        | match access {
            Access::Read => MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_RDONLY,
            Access::Write => MountAttrFlags::MOUNT_ATTR_NODEV,
            Access::Device => MountAttrFlags::MOUNT_ATTR_RDONLY,
        }
}

fn fresh(kind: &CStr, options: &[(&CStr, &CStr)], access: Access) -> Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        mount::fsconfig_set_string(&context, *key, *value)?;
    }
    mount::fsconfig_create(&context)?;
    mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes(access))
}

fn copy(source: &OwnedFd, access: Access) -> Result<OwnedFd> {
    let whole = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(
        source,
        c"",
        whole | OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::OPEN_TREE_CLOEXEC,
    )?;
    sys::restrict_mount(tree.as_fd(), attributes(access), true)?;
    Ok(tree)
}

fn attach(tree: impl AsFd, target: OwnedFd) -> Result<()> {
    let by_descriptor =
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(tree, c"", target, c"", by_descriptor)
}

/// Opens a handle that only names a file. A link at the end is opened itself; any other is an error.
pub(in crate::process::tier::linux) fn locate(
    folder: impl AsFd,
    path: impl rustix::path::Arg,
) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat2(
        folder,
        path,
        flags,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
}

/// Locates an absolute path in the new root.
fn inside(root: BorrowedFd<'_>, path: &CStr) -> Result<OwnedFd> {
    let relative = path
        .to_bytes_with_nul()
        .strip_prefix(b"/")
        .ok_or(Errno::INVAL)?;
    locate(
        root,
        CStr::from_bytes_with_nul(relative).map_err(|_| Errno::INVAL)?,
    )
}

fn is_folder(file: &OwnedFd) -> Result<bool> {
    Ok(FileType::from_raw_mode(fs::fstat(file)?.st_mode).is_dir())
}

/// Locates a mount point, making it first if need be.
fn create(root: BorrowedFd<'_>, path: &CStr, as_folder: bool) -> Result<OwnedFd> {
    let (parent, name) = create_parents(root, path)?;
    unless_present(if as_folder {
        fs::mkdirat(&parent, name, Mode::RWXU)
    } else {
        fs::mknodat(&parent, name, FileType::RegularFile, Mode::RUSR, 0)
    })?;
    locate(parent, name)
}

/// Gives the last folder of `path` and the name in it. `rustix` copies names this short to the stack.
fn create_parents<'a>(root: BorrowedFd<'_>, path: &'a CStr) -> Result<(OwnedFd, &'a [u8])> {
    let mut names = path
        .to_bytes()
        .split(|byte| *byte == b'/')
        .filter(|name| !name.is_empty());
    let last = names.next_back().ok_or(Errno::INVAL)?;
    let folder = names.try_fold(locate(root, c".")?, |folder, name| {
        locate(&folder, name).or_else(|_| {
            unless_present(fs::mkdirat(&folder, name, Mode::RWXU))?;
            locate(&folder, name)
        })
    })?;
    Ok((folder, last))
}

fn unless_present(created: Result<()>) -> Result<()> {
    created.or_else(|errno| {
        if errno == Errno::EXIST {
            Ok(())
        } else {
            Err(errno)
        }
    })
}
