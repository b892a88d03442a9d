//! Holds the stand-ins of `/.sandbox` as real files, where nothing can be mounted.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};
use tempfile::TempDir;

use crate::process::plan::{HIDDEN_FILE, HIDDEN_FOLDER, Layout, NOTICE, PRIVATE, PrivateFile};
use crate::process::report::Tier;

#[derive(Debug)]
pub struct StandInFolder {
    folder: TempDir,
    files: BTreeMap<PathBuf, PrivateFile>,
}

impl StandInFolder {
    /// Makes one beside the private folders, where no command can write.
    pub fn create(layout: &Layout, files: &BTreeMap<PathBuf, PrivateFile>) -> io::Result<Self> {
        let parent = layout.home.parent().unwrap_or(&layout.home);
        let stand_ins = Self {
            folder: tempfile::Builder::new().prefix("own").tempdir_in(parent)?,
            files: files.clone(),
        };
        symlink(
            &layout.home,
            stand_ins.real(&layout.home_in(Tier::Namespaces)),
        )?;
        fs::create_dir(stand_ins.real(HIDDEN_FOLDER.as_ref()))?;
        write(
            &stand_ins.real(HIDDEN_FILE.as_ref()),
            &NOTICE.to_vec().into(),
        )?;
        for (path, file) in files {
            write(&stand_ins.real(path), file)?;
        }
        Ok(stand_ins)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn holds(&self, files: &BTreeMap<PathBuf, PrivateFile>) -> bool {
        self.files == *files
    }

    fn real(&self, path: &Path) -> PathBuf {
        self.path()
            .join(path.strip_prefix(PRIVATE).unwrap_or("misplaced".as_ref()))
    }
}

fn write(path: &Path, wanted: &PrivateFile) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    if wanted.is_link {
        symlink(OsStr::from_bytes(&wanted.content), path)?;
    } else {
        let mode = if wanted.executable { 0o500 } else { 0o400 };
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path)?;
        file.write_all(&wanted.content)?;
        file.set_len(wanted.len)?;
    }
    if let Some(tv_sec) = wanted.modified {
        let time = Timespec { tv_sec, tv_nsec: 0 };
        utimensat(
            CWD,
            path,
            &Timestamps {
                last_access: time,
                last_modification: time,
            },
            AtFlags::SYMLINK_NOFOLLOW,
        )?;
    }
    Ok(())
}
