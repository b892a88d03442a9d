//! A file of JSON lines in which a record is either whole or not there.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::Mutex;

use super::file_id::FileId;
use super::unblock;

const MAX_LINE_BYTES: usize = 512 << 20;
/// A writer that shares a file holds its lock for one record, so one that holds it this long is stuck.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// Opens a file to append to, and creates it readable by its owner alone.
pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).append(true).create(true).open(path)
}

/// Makes a name that was added to or removed from the folder of `path` outlive a power cut.
pub(crate) fn sync_folder_of(path: &Path) -> io::Result<()> {
    match std::path::absolute(path)?.parent() {
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}

/// Renames a file for good, unless that would replace another.
pub(crate) fn rename_to_new(from: &Path, to: &Path) -> io::Result<()> {
    if to.symlink_metadata().is_ok() {
        let cause = format!("{} exists already; choose a new name", to.display());
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, cause));
    }
    std::fs::rename(from, to)?;
    sync_folder_of(to)?;
    sync_folder_of(from)
}

/// A regular file that no other writer has locked while this lives.
#[derive(Debug)]
pub(crate) struct Locked(pub(crate) File);

impl Locked {
    /// Opens or creates the file at `path`, and waits up to `timeout` for its lock.
    pub(crate) fn open(path: &Path, timeout: Duration) -> io::Result<Self> {
        Self::at(open_private(path)?, path, timeout)
    }

    /// Locks `file`, or else whichever file has taken its place at `path`.
    pub(crate) fn at(mut file: File, path: &Path, timeout: Duration) -> io::Result<Self> {
        let deadline = Instant::now() + timeout;
        loop {
            let metadata = file.metadata()?;
            if !metadata.is_file() {
                return Err(io::Error::other("not a regular file"));
            }
            lock_before(&file, deadline)?;
            let locked = Self(file);
            match path.metadata() {
                Ok(named) if FileId::of(&named) != FileId::of(&metadata) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                _ => return Ok(locked),
            }
            file = open_private(path)?;
        }
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough: a child that is being spawned holds a copy of the descriptor.
        let _ = self.0.unlock();
    }
}

fn lock_before(file: &File, deadline: Instant) -> io::Result<()> {
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if Instant::now() >= deadline => {
                let cause = "another writer has it open; close that one first";
                return Err(io::Error::new(io::ErrorKind::ResourceBusy, cause));
            }
            Err(TryLockError::WouldBlock) => {
                std::thread::sleep(Duration::from_micros(fastrand::u64(100..1000)));
            }
        }
    }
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
    visit: impl FnMut(&[u8]) -> Result<(), String>,
) -> io::Result<u64> {
    read_remaining(BufReader::new(file), true, visit)
}

/// The last line that is neither blank nor torn, and the length of the file up to a torn one.
pub(crate) fn read_last_line(mut file: &File) -> io::Result<(Option<Vec<u8>>, u64)> {
    let length = file.metadata()?.len();
    let mut window = 4096_u64;
    loop {
        let mut start = length.saturating_sub(window);
        file.seek(SeekFrom::Start(start))?;
        let mut reader = BufReader::new(file);
        let is_whole_file = start == 0;
        if !is_whole_file {
            start += reader.skip_until(b'\n')? as u64;
        }
        let mut last = None;
        let read = read_remaining(reader, is_whole_file, |line| {
            last = Some(line.to_vec());
            Ok(())
        })?;
        if last.is_some() || is_whole_file {
            return Ok((last, start + read));
        }
        window = window.saturating_mul(4);
    }
}

fn read_remaining(
    mut reader: impl BufRead,
    mut is_first: bool,
    mut visit: impl FnMut(&[u8]) -> Result<(), String>,
) -> io::Result<u64> {
    let mut line = Vec::new();
    let mut length = 0;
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

/// Whether a last line is half of a record, as a crash leaves it. Such a line gets overwritten, so neither a whole
/// record nor the first line of an unrelated file may count.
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

/// The one writer of a file of JSON lines. Opening it changes nothing that the file holds.
#[derive(Debug)]
pub(crate) struct LineFile {
    file: Locked,
    whole_length: u64,
}

impl LineFile {
    /// Opens or creates the file, unless it has a writer, and shows `visit` its records.
    pub(crate) fn open(
        path: &Path,
        visit: impl FnMut(&[u8]) -> Result<(), String>,
    ) -> io::Result<Self> {
        let file = Locked::open(path, Duration::ZERO)?;
        let whole_length = read_lines(&file.0, visit)?;
        Self::new(file, whole_length, path)
    }

    /// Opens or creates the file once it has no writer, and returns its last record too.
    pub(crate) fn open_at_end(
        path: &Path,
        timeout: Duration,
    ) -> io::Result<(Self, Option<Vec<u8>>)> {
        let file = Locked::open(path, timeout)?;
        let (last, whole_length) = read_last_line(&file.0)?;
        Ok((Self::new(file, whole_length, path)?, last))
    }

    fn new(file: Locked, whole_length: u64, path: &Path) -> io::Result<Self> {
        if whole_length == 0 {
            sync_folder_of(&path.canonicalize()?)?;
        }
        Ok(Self { file, whole_length })
    }

    /// Adds one record and syncs it, in place of whatever a crash or a full disk left of the last.
    pub(crate) fn append(&mut self, mut json: Vec<u8>) -> io::Result<()> {
        if json.len() >= MAX_LINE_BYTES {
            return Err(io::Error::other(too_long()));
        }
        let mut file = &self.file.0;
        if ends_mid_line(file, self.whole_length)? {
            json.insert(0, b'\n');
        }
        json.push(b'\n');
        if file.metadata()?.len() != self.whole_length {
            file.set_len(self.whole_length)?;
        }
        file.write_all(&json)?;
        file.sync_data()?;
        self.whole_length += json.len() as u64;
        Ok(())
    }
}

/// A file for async code. Jobs are done in the order given, even if a caller stops waiting for its own.
#[derive(Debug)]
pub(crate) struct Queued<F>(Arc<Mutex<F>>);

impl<F: Send + 'static> Queued<F> {
    pub(crate) fn new(file: F) -> Self {
        Self(Arc::new(Mutex::new(file)))
    }

    pub(crate) async fn with<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut F) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let mut file = self.0.clone().lock_owned().await;
        unblock(move || job(&mut file)).await
    }
}

impl<F> Clone for Queued<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
