//! Temporary files for output that is too long to show.

use std::collections::VecDeque;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tempfile::{TempDir, TempPath};

use crate::stored::file_id::FileId;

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
    bytes: u64,
    folder: Option<TempDir>,
}

#[derive(Debug)]
struct Stored {
    path: TempPath,
    id: FileId,
    size: u64,
}

impl Store {
    fn position(&self, path: &str) -> Option<usize> {
        self.files
            .iter()
            .rposition(|stored| stored.path.as_os_str() == path)
    }

    fn evict(&mut self, index: usize) {
        self.bytes -= self.files.remove(index).map_or(0, |stored| stored.size);
    }
}

impl Default for Spills {
    fn default() -> Self {
        Self::with_limits(32 * MIB, 256 * MIB)
    }
}

impl Spills {
    /// Several times what one turn can make.
    const MOST_FILES: usize = 4096;

    /// Spills of up to 32 MiB a file and 256 MiB in all.
    pub fn new() -> Self {
        Self::default()
    }

    /// Spills with other limits. A file stops growing at `file_bytes`; past `total_bytes`, or 4,096 files,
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
        let stored = &store.files[store.position(path)?];
        // Opening a FIFO would wait for ever.
        fs::symlink_metadata(path).ok().filter(Metadata::is_file)?;
        let file = File::open(path).ok()?;
        let found = file.metadata().ok()?;
        (FileId::of(&found) == stored.id && found.len() <= stored.size).then_some(file)
    }

    /// Whether `path` lies in the folder of these spills, be it kept or not.
    pub fn is_own(&self, path: &str) -> bool {
        let store = self.store();
        let folder = store.folder.as_ref().map(TempDir::path);
        folder.is_some() && Path::new(path).parent() == folder
    }

    /// Makes an empty file.
    fn create(&self) -> io::Result<(String, File)> {
        let store = &mut *self.store();
        let folder = match &mut store.folder {
            Some(folder) => folder,
            none => none.insert(private_folder()?),
        };
        store.made += 1;
        let name = format!("output-{}.txt", store.made);
        let (file, path) = tempfile::Builder::new()
            .prefix(&name)
            .rand_bytes(0)
            .tempfile_in(folder)?
            .into_parts();
        let shown = path.to_string_lossy().into_owned();
        if store.files.len() == Self::MOST_FILES {
            store.evict(0);
        }
        store.files.push_back(Stored {
            path,
            id: FileId::of(&file.metadata()?),
            size: 0,
        });
        Ok((shown, file))
    }

    /// Appends as much of `text` as the file has room for, and says whether that was all of it.
    fn append(&self, path: &str, mut file: &File, text: &str) -> io::Result<bool> {
        let store = &mut *self.store();
        let index = store.position(path);
        let index = index.ok_or_else(|| io::Error::other("newer output took its space"))?;
        let stored = &mut store.files[index];
        let room = usize::try_from(self.file_cap - stored.size).unwrap_or(usize::MAX);
        let fitting = &text[..text.floor_char_boundary(room)];
        stored.size += fitting.len() as u64;
        store.bytes += fitting.len() as u64;
        file.write_all(fitting.as_bytes())?;
        while store.bytes > self.total_cap {
            store.evict(usize::from(store.files[0].path.as_os_str() == path));
        }
        Ok(fitting.len() == text.len())
    }

    fn remove(&self, path: &str) {
        let mut store = self.store();
        if let Some(index) = store.position(path) {
            store.evict(index);
        }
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
    Writing(String, File),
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

    /// A spill with the same settings, for the output that follows.
    pub(super) fn next(&self) -> Self {
        Self::new(self.spills.clone(), self.threshold)
    }

    pub(super) fn push(&mut self, text: &str) {
        let next = match std::mem::replace(&mut self.state, State::Buffering(String::new())) {
            State::Buffering(buffer) if buffer.len() + text.len() <= self.threshold => {
                Ok(State::Buffering(buffer + text))
            }
            State::Buffering(buffer) => self
                .spills
                .create()
                .and_then(|(path, file)| self.write(path, file, &(buffer + text))),
            State::Writing(path, file) => self.write(path, file, text),
            ended => Ok(ended),
        };
        self.state = next.unwrap_or_else(State::Failed);
    }

    fn write(&self, path: String, file: File, text: &str) -> io::Result<State> {
        let is_whole = self.spills.append(&path, &file, text);
        Ok(if is_whole.inspect_err(|_| self.spills.remove(&path))? {
            State::Writing(path, file)
        } else {
            State::Full(path)
        })
    }

    pub(super) fn discard(self) {
        if let State::Writing(path, _) | State::Full(path) = &self.state {
            self.spills.remove(path);
        }
    }

    /// The file's path if there is one, and what to tell the reader about it.
    pub(super) fn finish(self) -> (Option<String>, Option<String>) {
        let (note, path) = match self.state {
            State::Buffering(_) => return (None, None),
            State::Writing(path, _) => (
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
