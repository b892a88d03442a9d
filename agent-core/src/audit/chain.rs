//! Writes a log in which each record is tied to the one before.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::stored::lines::{
    LOCK_TIMEOUT, LineFile, Locked, open_private, read_last_line, rename_to_new,
};
use crate::stored::version::ChainVersion;
use crate::stored::{sha256_of_parts, with_path};

/// One line of a chained log.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Link<'a> {
    version: ChainVersion,
    pub number: u64,
    #[serde(borrow)]
    pub record: &'a RawValue,
    pub hash: String,
}

/// The end of a chain, which vouches for every record up to it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChainHead {
    /// How many records there are.
    pub records: u64,
    /// The last one's hash: SHA-256 over the hash before it, its number and its JSON, each followed by a NUL.
    pub hash: String,
}

impl ChainHead {
    pub(super) fn after(&self, record: &RawValue) -> Self {
        let records = self.records.saturating_add(1);
        let hash = sha256_of_parts([&self.hash, &records.to_string(), record.get()]);
        Self { records, hash }
    }

    fn of_line(line: &[u8]) -> Result<Self, String> {
        let link: Link = serde_json::from_slice(line)
            .map_err(|error| format!("not a chained audit record ({error}); start a new file"))?;
        Ok(Self {
            records: link.number,
            hash: link.hash,
        })
    }
}

/// The one writer of a chained log.
#[derive(Debug)]
pub(super) struct Chain {
    path: PathBuf,
    file: LineFile,
    head: ChainHead,
    has_head_file: bool,
}

impl Chain {
    /// Opens the log and keeps it locked. It fails if the log has another writer.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut head = ChainHead::default();
        let file = LineFile::open(path, |line| {
            head = ChainHead::of_line(line)?;
            Ok(())
        })?;
        Self::new(path, file, head)
    }

    /// Waits for the other writers of a shared log, and then does `job` as its only one.
    pub(super) fn with_shared_lock<T>(
        path: &Path,
        job: impl FnOnce(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        // The log's own lock would not do, as the log may be renamed while a writer is at work on it.
        let head_file = head_file_path(path);
        let _lock = Locked::open(&head_file, LOCK_TIMEOUT).map_err(with_path(&head_file))?;
        let (file, last) = LineFile::open_at_end(path, LOCK_TIMEOUT)?;
        let head = last.as_deref().map(ChainHead::of_line).transpose();
        let head = head.map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))?;
        let mut chain = Self::new(path, file, head.unwrap_or_default())?;
        write_head_file(&head_file, &chain.head)?;
        job(&mut chain)
    }

    /// If the head file is ahead of the log, records were rotated out or removed, and the chain goes on from that file.
    fn new(path: &Path, file: LineFile, last: ChainHead) -> io::Result<Self> {
        let head_file = head_file_path(path);
        let saved = read_head_file(&head_file).map_err(with_path(&head_file))?;
        let head = if saved.records > last.records {
            saved
        } else {
            last
        };
        Ok(Self {
            path: path.to_owned(),
            file,
            head,
            has_head_file: head_file.exists(),
        })
    }

    pub(super) fn head(&self) -> &ChainHead {
        &self.head
    }

    pub(super) fn append(&mut self, record: &RawValue) -> io::Result<()> {
        let head = self.head.after(record);
        let link = Link {
            version: ChainVersion::default(),
            number: head.records,
            record,
            hash: head.hash.clone(),
        };
        self.file.append(serde_json::to_vec(&link)?)?;
        self.head = head;
        if self.has_head_file {
            write_head_file(&head_file_path(&self.path), &self.head)?;
        }
        Ok(())
    }

    pub(super) fn rotate(&mut self, to: &Path) -> io::Result<ChainHead> {
        let head_file = head_file_path(&self.path);
        open_private(&head_file)?;
        self.has_head_file = true;
        write_head_file(&head_file, &self.head)?.sync_data()?;
        rename_to_new(&self.path, to)?;
        (self.file, _) = LineFile::open_at_end(&self.path, LOCK_TIMEOUT)?;
        Ok(self.head.clone())
    }
}

/// The file beside a log that holds its head, so that the chain can go on in a new file.
fn head_file_path(log: &Path) -> PathBuf {
    let mut path = log.as_os_str().to_owned();
    path.push(".head");
    path.into()
}

#[derive(Serialize, Deserialize)]
struct HeadFile {
    version: ChainVersion,
    head: ChainHead,
}

fn read_head_file(path: &Path) -> io::Result<ChainHead> {
    if !fs::exists(path)? {
        return Ok(ChainHead::default());
    }
    match read_last_line(&File::open(path)?)? {
        (Some(line), _) => Ok(serde_json::from_slice::<HeadFile>(&line)?.head),
        (None, _) => Ok(ChainHead::default()),
    }
}

/// Overwrites the head file in one write. A head only grows, so no old bytes are left after it.
fn write_head_file(path: &Path, head: &ChainHead) -> io::Result<File> {
    let head_file = HeadFile {
        version: ChainVersion::default(),
        head: head.clone(),
    };
    let line = serde_json::to_string(&head_file)? + "\n";
    let mut file = File::options().write(true).open(path)?;
    file.write_all(line.as_bytes())?;
    Ok(file)
}
