//! The operations from which a root and its overmounts are made.
//!
//! Earlier commands may have planted links, so no path here is resolved through one, and each mount is
//! made between descriptors.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags,
};

use super::sys;
use crate::process::tier::linux::mounts::Access;

fn attributes(access: Access) -> MountAttrFlags {
    MountAttrFlags::MOUNT_ATTR_NOSUID
        | match access {
            Access::Read => MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_RDONLY,
            Access::Write => MountAttrFlags::MOUNT_ATTR_NODEV,
            Access::Device => MountAttrFlags::MOUNT_ATTR_RDONLY,
        }
}

pub fn fresh(kind: &CStr, options: &[(&CStr, &CStr)], access: Access) -> Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        mount::fsconfig_set_string(&context, *key, *value)?;
    }
    mount::fsconfig_create(&context)?;
    mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes(access))
}

/// A detached copy of `source`, and of the mounts beneath it.
pub fn copy(source: impl AsFd) -> Result<OwnedFd> {
    let whole = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE;
    let flags = whole | OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    mount::open_tree(source, c"", flags)
}

pub fn copy_for(source: impl AsFd, access: Access) -> Result<OwnedFd> {
    let tree = copy(source)?;
    sys::restrict_mount(tree.as_fd(), attributes(access), true)?;
    Ok(tree)
}

/// Makes one mount read-only, and leaves those beneath it as they are.
pub fn seal(mount: BorrowedFd<'_>) -> Result<()> {
    sys::restrict_mount(mount, attributes(Access::Read), false)
}

pub fn attach(tree: impl AsFd, target: impl AsFd) -> Result<()> {
    let by_descriptor =
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(tree, c"", target, c"", by_descriptor)
}

/// Opens an `O_PATH` descriptor. A link at the end is opened itself; any other is an error.
pub fn locate(folder: impl AsFd, path: impl rustix::path::Arg) -> Result<OwnedFd> {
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
pub fn inside(root: BorrowedFd<'_>, path: &CStr) -> Result<OwnedFd> {
    let relative = path
        .to_bytes_with_nul()
        .strip_prefix(b"/")
        .ok_or(Errno::INVAL)?;
    locate(
        root,
        CStr::from_bytes_with_nul(relative).map_err(|_| Errno::INVAL)?,
    )
}

pub fn is_folder(file: &OwnedFd) -> Result<bool> {
    Ok(FileType::from_raw_mode(fs::fstat(file)?.st_mode).is_dir())
}

/// Locates a mount point, making it first if need be.
pub fn create(root: BorrowedFd<'_>, path: &CStr, as_folder: bool) -> Result<OwnedFd> {
    let (parent, name) = create_parents(root, path)?;
    unless_present(if as_folder {
        fs::mkdirat(&parent, name, Mode::RWXU)
    } else {
        fs::mknodat(&parent, name, FileType::RegularFile, Mode::RUSR, 0)
    })?;
    locate(parent, name)
}

/// Gives the last folder of `path` and the name in it. `rustix` copies names this short to the stack.
pub fn create_parents<'a>(root: BorrowedFd<'_>, path: &'a CStr) -> Result<(OwnedFd, &'a [u8])> {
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

pub fn unless_present(created: Result<()>) -> Result<()> {
    match created {
        Err(Errno::EXIST) => Ok(()),
        created => created,
    }
}
