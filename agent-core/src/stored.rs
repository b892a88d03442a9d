//! What the stored formats share: a version, a hash, and a file of JSON lines that survives a crash.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

const MAX_LINE_BYTES: usize = 512 << 20;

/// The format number, which opens every stored record. Reading any other is an error.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Version;

impl Version {
    const CURRENT: u64 = 1;
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(Self::CURRENT)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u64::deserialize(deserializer)? {
            Self::CURRENT => Ok(Self),
            other => Err(D::Error::custom(format!(
                "format version {other} is not the {} that this release reads; open it with a newer release",
                Self::CURRENT
            ))),
        }
    }
}

/// The SHA-256, in hex, of `parts` with a NUL byte after each.
pub(crate) fn sha256<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let hash = parts.into_iter().fold(Sha256::new(), |hash, part| {
        hash.chain_update(part).chain_update([0])
    });
    hash.finalize()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Runs file I/O off the runtime's threads.
pub(crate) async fn unblock<T: Send + 'static>(
    job: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(job).await?
}

/// Opens a file to append to, and creates it readable by its owner alone.
pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).append(true).create(true).open(path)
}

/// Whether the first `length` bytes of `file` stop in the middle of a line.
pub(crate) fn ends_mid_line(mut file: &File, length: u64) -> io::Result<bool> {
    let Some(last) = length.checked_sub(1) else {
        return Ok(false);
    };
    let mut byte = [0];
    file.seek(SeekFrom::Start(last))?;
    file.read_exact(&mut byte)?;
    Ok(byte != *b"\n")
}

/// Hands each line that is not blank to `visit`, and returns the length of the file less a torn last line.
///
/// An error from `visit` gets the line's number.
pub(crate) fn read_lines(
    file: &File,
    mut visit: impl FnMut(&[u8]) -> Result<(), String>,
) -> io::Result<u64> {
    let mut reader = BufReader::new(file);
    let (mut line, mut length, mut is_first) = (Vec::new(), 0, true);
    for number in 1.. {
        line.clear();
        let read = reader
            .by_ref()
            .take(MAX_LINE_BYTES as u64 + 1)
            .read_until(b'\n', &mut line)?;
        let invalid = |cause| {
            io::Error::new(
                io::ErrorKind::InvalidData,
                format!("line {number}: {cause}"),
            )
        };
        if read > MAX_LINE_BYTES {
            return Err(invalid(too_long()));
        }
        let json = line
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&line)
            .trim_ascii();
        if read == 0 || (!line.ends_with(b"\n") && is_torn(json, is_first)) {
            break;
        }
        if !json.is_empty() {
            visit(json).map_err(invalid)?;
            is_first = false;
        }
        length += read as u64;
    }
    Ok(length)
}

/// A torn line gets overwritten, so neither one with a whole record in it nor somebody else's file may pass for one.
fn is_torn(json: &[u8], is_first: bool) -> bool {
    let is_ours = !is_first
        || json
            .iter()
            .zip(br#"{"version":"#)
            .all(|(found, opening)| found == opening);
    is_ours && IgnoredAny::deserialize(&mut serde_json::Deserializer::from_slice(json)).is_err()
}

fn too_long() -> String {
    format!("a record is over the limit of {} MiB", MAX_LINE_BYTES >> 20)
}

/// A file of JSON lines with one writer, where a record is either whole and on disk or not there.
#[derive(Debug)]
pub(crate) struct LineFile {
    file: File,
    whole_length: u64,
}

impl LineFile {
    /// Opens or creates the file, locks it, and shows `visit` its records. Nothing is changed yet.
    pub(crate) fn open(
        path: &Path,
        visit: impl FnMut(&[u8]) -> Result<(), String>,
    ) -> io::Result<Self> {
        let file = open_private(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::new(
                io::ErrorKind::ResourceBusy,
                "another writer has it open; close that one first",
            ),
            TryLockError::Error(error) => error,
        })?;
        let mut opened = Self {
            file,
            whole_length: 0,
        };
        opened.whole_length = read_lines(&opened.file, visit)?;
        // A new file's name must outlive a power cut as its records do.
        if cfg!(unix)
            && let Some(folder) = path.canonicalize()?.parent()
        {
            File::open(folder)?.sync_all()?;
        }
        Ok(opened)
    }

    /// Adds one record, in place of whatever a crash or a full disk left of the last.
    pub(crate) fn append(&mut self, mut json: Vec<u8>) -> io::Result<()> {
        if json.len() >= MAX_LINE_BYTES {
            return Err(io::Error::other(too_long()));
        }
        if ends_mid_line(&self.file, self.whole_length)? {
            json.insert(0, b'\n');
        }
        json.push(b'\n');
        self.file.set_len(self.whole_length)?;
        self.file.write_all(&json)?;
        self.file.sync_data()?;
        self.whole_length += json.len() as u64;
        Ok(())
    }
}

impl Drop for LineFile {
    fn drop(&mut self) {
        // Closing is not enough: a child that is being spawned holds a copy of the descriptor.
        let _ = self.file.unlock();
    }
}

/// A [`LineFile`] for async code. Records land in the order given, even if a writer stops waiting for its own.
#[derive(Debug)]
pub(crate) struct LineWriter(Arc<Mutex<LineFile>>);

impl LineWriter {
    pub(crate) fn new(file: LineFile) -> Self {
        Self(Arc::new(Mutex::new(file)))
    }

    pub(crate) async fn append(&self, json: Vec<u8>) -> io::Result<()> {
        let mut file = self.0.clone().lock_owned().await;
        unblock(move || file.append(json)).await
    }
}

/// Puts the file's name on an error.
pub(crate) fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
