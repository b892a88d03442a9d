//! Builds a private root and moves into it.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{self, CWD};
use rustix::io::Result;
use rustix::mount::{self, MountPropagationFlags, UnmountFlags};
use rustix::process::{chdir, fchdir, pivot_root};

use super::failure::{Outcome, Step};
use super::mount::{attach, copy, copy_for, create, create_parents, fresh, is_folder, locate};
use super::mount::{seal, unless_present};
use crate::process::tier::linux::mounts::{Access, Mount, MountKind};

/// Keeps mounts from passing between this namespace and the host's.
pub fn make_private() -> Outcome<'static> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount::mount_change(c"/", private).step("make mounts private")
}

pub fn build(mounts: &[Mount]) -> Outcome<'_> {
    // Absolute paths start beneath whatever is mounted on `/`, so they still lead to the host's files.
    let root = fresh(c"tmpfs", &[(c"mode", c"0755")], Access::Write).step("create the root")?;
    let root = root.as_fd();
    locate(CWD, c"/")
        .and_then(|old| attach(root, old))
        .step("mount the root")?;
    fill(root, mounts)?;
    seal(root).step("make the root read-only")?;
    let pivoted = fchdir(root).and_then(|()| pivot_root(c".", c"."));
    pivoted
        .and_then(|()| mount::unmount(c".", UnmountFlags::DETACH))
        .and_then(|()| chdir(c"/"))
        .step("change root")
}

/// Makes the `mounts` as if `root` were the root.
pub fn fill<'a>(root: BorrowedFd<'_>, mounts: &'a [Mount]) -> Outcome<'a> {
    for Mount { target, kind } in mounts {
        apply(root, target, kind).step_on("mount", target)?;
    }
    Ok(())
}

fn apply(root: BorrowedFd<'_>, target: &CStr, kind: &MountKind) -> Result<()> {
    match kind {
        MountKind::Bind(source, access) => {
            let source = locate(CWD, source)?;
            let target = create(root, target, is_folder(&source)?)?;
            attach(copy_for(source, *access)?, target)
        }
        MountKind::Fresh(file_system, options, access) => attach(
            fresh(file_system, options, *access)?,
            create(root, target, true)?,
        ),
        MountKind::Link(destination) => {
            let (folder, name) = create_parents(root, target)?;
            unless_present(fs::symlinkat(destination, folder, name))
        }
        MountKind::Fixed => {
            let folder = create(root, target, true)?;
            attach(copy(&folder)?, folder)
        }
    }
}
