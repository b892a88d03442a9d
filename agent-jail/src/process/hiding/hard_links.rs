//! Separates a sensitive file from its other hard links, through which a command could read what the user fills in.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, fchmod, openat, renameat, statat, unlinkat};

use crate::disk::{self, CREATE_NEW, Identity, READ, TRAVERSE};
use crate::fs::credentials::MAX_JUDGED_BYTES;
use crate::fs::{Jail, staged_name};

/// Replaces the file by a copy if it has other links, and says whether it did.
pub(super) fn split(jail: &Jail, path: &Path, identity: Identity) -> io::Result<bool> {
    let folder = jail.open_exact(path.parent().unwrap_or(path), TRAVERSE)?;
    let name = path.file_name().unwrap_or_default();
    // Checked before opening, since the ledger would count our open of a file that a command is writing as the user's.
    if statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_nlink < 2 {
        return Ok(false);
    }
    let file = File::from(openat(&folder, name, READ, Mode::empty())?);
    let metadata = file.metadata()?;
    if (metadata.dev(), metadata.ino()) != identity {
        return Ok(false);
    }
    let Some(content) = disk::content(&file, MAX_JUDGED_BYTES)? else {
        return Ok(false);
    };
    let temporary = staged_name();
    let mut copy = File::from(openat(&folder, &temporary, CREATE_NEW, Mode::RUSR)?);
    let mut replace = || {
        copy.write_all(&content)?;
        fchmod(&copy, Mode::from_raw_mode((metadata.mode() & 0o777) as _))?;
        renameat(&folder, &temporary, &folder, name)?;
        Ok(true)
    };
    replace().inspect_err(|_| _ = unlinkat(&folder, &temporary, AtFlags::empty()))
}
