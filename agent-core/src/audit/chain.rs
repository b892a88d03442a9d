//! Writes a log in which each record is tied to the one before.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::stored::lines::{
    LOCK_PATIENCE, LineFile, Locked, open_private, read_last_line, rename_to_new,
};
use crate::stored::version::ChainVersion;
use crate::stored::{naming, sha256_of_parts};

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
    has_note: bool,
}

impl Chain {
    /// Opens the log to keep it, unless it has a writer.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut head = ChainHead::default();
        let file = LineFile::open(path, |line| {
            head = ChainHead::of_line(line)?;
            Ok(())
        })?;
        Self::new(path, file, head)
    }

    /// Does `job` as the log's one writer, once those who share it are done.
    pub(super) fn in_turn<T>(
        path: &Path,
        job: impl FnOnce(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        // The log's own lock would not do, as the log may be renamed while a writer is at work on it.
        let note = note_path(path);
        let _turn = Locked::open(&note, LOCK_PATIENCE).map_err(naming(&note))?;
        let (file, last) = LineFile::open_at_end(path, LOCK_PATIENCE)?;
        let head = last.as_deref().map(ChainHead::of_line).transpose();
        let head = head.map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))?;
        let mut chain = Self::new(path, file, head.unwrap_or_default())?;
        write_note(&note, &chain.head)?;
        job(&mut chain)
    }

    /// A note that is ahead of the log tells of records that were rotated out, or removed.
    fn new(path: &Path, file: LineFile, last: ChainHead) -> io::Result<Self> {
        let note = note_path(path);
        let noted = read_note(&note).map_err(naming(&note))?;
        let head = if noted.records > last.records {
            noted
        } else {
            last
        };
        Ok(Self {
            path: path.to_owned(),
            file,
            head,
            has_note: note.exists(),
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
        if self.has_note {
            write_note(&note_path(&self.path), &self.head)?;
        }
        Ok(())
    }

    pub(super) fn rotate(&mut self, to: &Path) -> io::Result<ChainHead> {
        let note = note_path(&self.path);
        open_private(&note)?;
        self.has_note = true;
        write_note(&note, &self.head)?.sync_data()?;
        rename_to_new(&self.path, to)?;
        (self.file, _) = LineFile::open_at_end(&self.path, LOCK_PATIENCE)?;
        Ok(self.head.clone())
    }
}

/// The file beside a log that notes its head, so that the chain can go on in a new file.
fn note_path(log: &Path) -> PathBuf {
    let mut path = log.as_os_str().to_owned();
    path.push(".head");
    path.into()
}

#[derive(Serialize, Deserialize)]
struct Note {
    version: ChainVersion,
    head: ChainHead,
}

fn read_note(path: &Path) -> io::Result<ChainHead> {
    if !fs::exists(path)? {
        return Ok(ChainHead::default());
    }
    match read_last_line(&File::open(path)?)? {
        (Some(line), _) => Ok(serde_json::from_slice::<Note>(&line)?.head),
        (None, _) => Ok(ChainHead::default()),
    }
}

/// Overwrites the note in one write. A head only grows, so no old bytes are left after it.
fn write_note(path: &Path, head: &ChainHead) -> io::Result<File> {
    let note = Note {
        version: ChainVersion::default(),
        head: head.clone(),
    };
    let line = serde_json::to_string(&note)? + "\n";
    let mut file = File::options().write(true).open(path)?;
    file.write_all(line.as_bytes())?;
    Ok(file)
}
