//! Writes a log of unchained records, which other processes may share.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;

use crate::stored::lines::{LOCK_TIMEOUT, Locked, ends_mid_line, open_private, rename_to_new};

#[derive(Debug)]
pub(super) struct Plain {
    path: PathBuf,
    file: File,
}

impl Plain {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            file: open_private(path)?,
        })
    }

    pub(super) fn append(&mut self, record: &RawValue) -> io::Result<()> {
        let line = format!("{record}\n");
        if !self.is_regular_file()? {
            return self.file.write_all(line.as_bytes());
        }
        let _locked = self.lock()?;
        let length = self.file.metadata()?.len();
        let fresh_line = if ends_mid_line(&self.file, length)? {
            "\n"
        } else {
            ""
        };
        let written = self.file.write_all([fresh_line, &line].concat().as_bytes());
        if written.is_err() {
            // A full disk must not leave half a record. If this fails too, the next record starts a fresh line.
            let _ = self.file.set_len(length);
        }
        written
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        if self.is_regular_file()? {
            self.file.sync_data()
        } else {
            Ok(())
        }
    }

    pub(super) fn rotate(&mut self, to: &Path) -> io::Result<()> {
        let _locked = self.lock()?;
        rename_to_new(&self.path, to)?;
        self.file = open_private(&self.path)?;
        Ok(())
    }

    /// A pipe or a terminal will do as a log, but has no end to look at and nothing to sync.
    fn is_regular_file(&self) -> io::Result<bool> {
        Ok(self.file.metadata()?.is_file())
    }

    /// Locks whichever file is now at the path, which is another one after a rotation.
    fn lock(&mut self) -> io::Result<Locked> {
        let locked = Locked::at(self.file.try_clone()?, &self.path, LOCK_TIMEOUT)?;
        self.file = locked.0.try_clone()?;
        Ok(locked)
    }
}
