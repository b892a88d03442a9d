//! Moves a file or folder to a name under which git ignores it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, mkdirat, openat, readlinkat, renameat, statat, unlinkat};

use crate::disk::{self, CREATE_NEW, TRAVERSE};

const SUFFIX: &str = ".set-aside";

pub(super) fn is_set_aside(path: &Path) -> bool {
    path.to_string_lossy().ends_with(SUFFIX)
}

/// Works through a handle, as a job may be swapping folders for links meanwhile. Gives the new name.
pub(super) fn rename_aside(
    folder: &Path,
    path: &Path,
    kept: Option<&[u8]>,
) -> io::Result<OsString> {
    let folder = disk::open_exact(CWD, folder, TRAVERSE)?;
    let name = path.file_name().unwrap_or_default();
    let aside = free_name(&folder, &name.to_string_lossy());
    // The file may hold a credential, which its mode keeps from other users.
    let mode = statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode & 0o644 | 0o600;
    let create = |name: &OsStr, content: &[u8]| {
        File::from(openat(
            &folder,
            name,
            CREATE_NEW,
            Mode::from_raw_mode(mode),
        )?)
        .write_all(content)
    };
    renameat(&folder, name, &folder, &aside)?;
    // Git could be led to a link under any name, such as that of a branch. So only its target's name is kept.
    if let Ok(target) = readlinkat(&folder, &aside, Vec::new()) {
        unlinkat(&folder, &aside, AtFlags::empty())?;
        create(&aside, target.as_bytes())?;
    }
    if let Some(kept) = kept {
        create(name, kept)?;
    }
    Ok(aside)
}

/// Gives the name of the new folder in `workspace` that holds it.
pub(super) fn move_beneath_dot_git(workspace: &Path, path: &Path) -> io::Result<OsString> {
    let from = disk::open_exact(CWD, path.parent().unwrap_or(path), TRAVERSE)?;
    let mut to = disk::open_exact(CWD, workspace, TRAVERSE)?;
    let aside = free_name(&to, "deep");
    for name in [&*aside, ".git".as_ref()] {
        mkdirat(&to, name, Mode::RWXU)?;
        to = disk::enter(&to, name)?;
    }
    renameat(&from, path.file_name().unwrap_or_default(), &to, "folder")?;
    Ok(aside)
}

fn free_name(folder: &OwnedFd, name: &str) -> OsString {
    let plain = format!("{name:.50}{SUFFIX}");
    match statat(folder, &plain, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(_) => format!("{name:.50}.{:016x}{SUFFIX}", fastrand::u64(..)).into(),
        Err(_) => plain.into(),
    }
}
