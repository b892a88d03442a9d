use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tempfile::{NamedTempFile, TempDir};

const MIB: u64 = 1024 * 1024;

/// Private files that hold the whole of outputs too long to show. Clones share them.
///
/// The folder is made on first use in the system's temporary directory, for its owner alone, and is
/// removed when the last clone drops.
#[derive(Debug, Clone)]
pub struct Spills {
    file_cap: u64,
    total_cap: u64,
    store: Arc<Mutex<Store>>,
}

#[derive(Debug, Default)]
struct Store {
    /// Oldest first.
    files: VecDeque<Stored>,
    made: u64,
    folder: Option<TempDir>,
}

#[derive(Debug)]
struct Stored {
    path: String,
    /// Kept open so that no other file can take over its identity.
    file: NamedTempFile,
    size: u64,
}

impl Default for Spills {
    fn default() -> Self {
        Self::with_limits(32 * MIB, 256 * MIB)
    }
}

impl Spills {
    /// How many files are kept at most, since each holds a descriptor.
    const MOST_FILES: usize = 32;

    /// Spills of up to 32 MiB a file and 256 MiB in all.
    pub fn new() -> Self {
        Self::default()
    }

    /// Spills with other limits. A file stops growing at `file_bytes`; past `total_bytes`, or 32 files,
    /// the oldest are removed.
    pub fn with_limits(file_bytes: u64, total_bytes: u64) -> Self {
        Self {
            file_cap: file_bytes.min(total_bytes),
            total_cap: total_bytes,
            store: Arc::default(),
        }
    }

    /// Opens `path` for reading if it is exactly the path of a file made here and still kept. Blocks.
    pub fn open(&self, path: &str) -> Option<File> {
        let store = self.store();
        let stored = store.files.iter().find(|stored| stored.path == path)?;
        // `reopen` refuses a file that was swapped for another, but would wait for ever on a FIFO.
        std::fs::symlink_metadata(path)
            .ok()
            .filter(Metadata::is_file)?;
        stored.file.reopen().ok()
    }

    /// Makes an empty file and returns its path.
    fn create(&self) -> io::Result<String> {
        let store = &mut *self.store();
        let folder = match &mut store.folder {
            Some(folder) => folder,
            none => none.insert(private_folder()?),
        };
        store.made += 1;
        let name = format!("output-{}.txt", store.made);
        let file = tempfile::Builder::new()
            .prefix(&name)
            .rand_bytes(0)
            .tempfile_in(folder)?;
        let path = file.path().to_string_lossy().into_owned();
        if store.files.len() == Self::MOST_FILES {
            store.files.pop_front();
        }
        store.files.push_back(Stored {
            path: path.clone(),
            file,
            size: 0,
        });
        Ok(path)
    }

    /// Appends as much of `text` as the file has room for, and says whether that was all of it.
    fn append(&self, path: &str, text: &str) -> io::Result<bool> {
        let files = &mut self.store().files;
        let stored = files.iter_mut().find(|stored| stored.path == path);
        let stored = stored.ok_or_else(|| io::Error::other("newer output took its space"))?;
        let room = usize::try_from(self.file_cap - stored.size).unwrap_or(usize::MAX);
        let fitting = &text[..text.floor_char_boundary(room)];
        stored.size += fitting.len() as u64;
        stored.file.as_file().write_all(fitting.as_bytes())?;
        while files.iter().map(|stored| stored.size).sum::<u64>() > self.total_cap {
            files.remove(usize::from(files[0].path == path));
        }
        Ok(fitting.len() == text.len())
    }

    fn remove(&self, path: &str) {
        self.store().files.retain(|stored| stored.path != path);
    }

    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn private_folder() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("agent-output-").tempdir()
}

/// One output on its way to a file.
pub(super) struct Spill {
    spills: Spills,
    threshold: usize,
    state: State,
}

enum State {
    Buffering(String),
    Writing(String),
    Full(String),
    Failed(io::Error),
}

impl Spill {
    pub(super) fn new(spills: Spills, threshold: usize) -> Self {
        Self {
            spills,
            threshold,
            state: State::Buffering(String::new()),
        }
    }

    pub(super) fn push(&mut self, text: &str) {
        let next = match &mut self.state {
            State::Buffering(buffer) if buffer.len() + text.len() <= self.threshold => {
                return buffer.push_str(text);
            }
            State::Buffering(buffer) => {
                buffer.push_str(text);
                self.spills
                    .create()
                    .and_then(|path| Self::write(&self.spills, path, buffer))
            }
            State::Writing(path) => Self::write(&self.spills, std::mem::take(path), text),
            State::Full(_) | State::Failed(_) => return,
        };
        self.state = next.unwrap_or_else(State::Failed);
    }

    fn write(spills: &Spills, path: String, text: &str) -> io::Result<State> {
        let is_whole = spills.append(&path, text);
        Ok(if is_whole.inspect_err(|_| spills.remove(&path))? {
            State::Writing(path)
        } else {
            State::Full(path)
        })
    }

    pub(super) fn discard(self) {
        if let State::Writing(path) | State::Full(path) = &self.state {
            self.spills.remove(path);
        }
    }

    /// The file's path if there is one, and what to tell the reader about it.
    pub(super) fn finish(self) -> (Option<String>, Option<String>) {
        let (note, path) = match self.state {
            State::Buffering(_) => return (None, None),
            State::Writing(path) => (
                format!("read_file can page all of it at {path}"),
                Some(path),
            ),
            State::Full(path) => (
                format!(
                    "read_file can page its first {} bytes at {path}",
                    self.spills.file_cap
                ),
                Some(path),
            ),
            State::Failed(error) => (format!("it could not be saved: {error}"), None),
        };
        (path, Some(note))
    }
}
