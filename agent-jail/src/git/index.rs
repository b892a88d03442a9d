//! Git's index: which paths are tracked, and the hash of each one's stored copy.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use super::config::{ALWAYS, Config};
use super::index_file::{MAX_BYTES, Tracked, parse};
use super::repository::Repository;
use crate::disk::{self, Stamp};
use crate::sync::lock;

/// Sorted by path. An index that is missing, damaged or too large tracks nothing.
#[derive(Debug, Default)]
pub struct Index(Vec<Tracked>);

impl Index {
    fn read(repository: &Repository) -> io::Result<Self> {
        let hash_bytes = hash_bytes(repository)?;
        let read = |name: &str| {
            let bytes = disk::read(&repository.folder.join(name), MAX_BYTES as u64)?;
            io::Result::Ok(
                bytes
                    .and_then(|it| parse(&it, hash_bytes))
                    .unwrap_or_default(),
            )
        };
        let mut file = read("index")?;
        if let Some(shared) = &file.shared {
            file.entries.extend(read(shared)?.entries);
        }
        file.entries.sort_by(|a, b| a.path.cmp(&b.path));
        file.entries.dedup_by(|a, b| a.path == b.path);
        Ok(Self(file.entries))
    }

    pub fn get(&self, path: &Path) -> Option<&Tracked> {
        let path = path.as_os_str().as_bytes();
        self.starting_at(path)
            .first()
            .filter(|it| *it.path == *path)
    }

    pub fn beneath(&self, folder: &Path) -> &[Tracked] {
        if folder.as_os_str().is_empty() {
            return &self.0;
        }
        let prefix = [folder.as_os_str().as_bytes(), b"/"].concat();
        let rest = self.starting_at(&prefix);
        &rest[..rest.partition_point(|it| it.path.starts_with(&prefix))]
    }

    fn starting_at(&self, path: &[u8]) -> &[Tracked] {
        &self.0[self.0.partition_point(|it| *it.path < *path)..]
    }
}

/// Whether `bytes` are an index of `repository` that names only paths in the worktree.
///
/// Git checks a path as it enters the index. Afterwards it writes wherever the entry says.
#[cfg(feature = "process")]
pub fn is_sound(bytes: &[u8], repository: &Repository) -> io::Result<bool> {
    let leads_out = |name: &[u8]| name == b".." || name.eq_ignore_ascii_case(b".git");
    let stays_inside = |entry: &Tracked| {
        !entry.path.starts_with(b"/") && !entry.path.split(|byte| *byte == b'/').any(leads_out)
    };
    let file = parse(bytes, hash_bytes(repository)?);
    Ok(file.is_some_and(|file| file.entries.iter().all(stays_inside)))
}

fn hash_bytes(repository: &Repository) -> io::Result<usize> {
    let mut config = Config::default();
    config.load(&repository.common.join("config"), ALWAYS)?;
    Ok(match config.get("extensions.objectformat") {
        Some(format) if format.value == b"sha256" => 32,
        _ => 20,
    })
}

/// The indexes that were last needed, each kept until its file changes.
#[derive(Default)]
pub struct Indexes(Mutex<HashMap<PathBuf, Kept>>);

struct Kept {
    stamp: Stamp,
    /// If not, the file is read once more when it has settled.
    was_settled: bool,
    index: Arc<Index>,
}

impl fmt::Debug for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Indexes").finish_non_exhaustive()
    }
}

impl Indexes {
    pub fn of(&self, repository: &Repository) -> io::Result<Arc<Index>> {
        let file = repository.folder.join("index");
        let Some(stamp) = disk::stamp(&file)? else {
            return Ok(Arc::default());
        };
        let mut kept = lock(&self.0);
        let is_settled = stamp.is_settled();
        let is_current = |old: &&Kept| old.stamp == stamp && old.was_settled == is_settled;
        if let Some(old) = kept.get(&file).filter(is_current) {
            return Ok(old.index.clone());
        }
        let index = Arc::new(Index::read(repository)?);
        let weight = |old: &Kept| old.stamp.size.max(1 << 20);
        if kept.values().map(weight).sum::<u64>() > MAX_BYTES as u64 {
            kept.clear();
        }
        let new = Kept {
            stamp,
            was_settled: is_settled,
            index: index.clone(),
        };
        kept.insert(file, new);
        Ok(index)
    }

    /// Whether `content` is what a repository around the absolute `path` has stored for it.
    pub fn have_copy(&self, path: &Path, content: &[u8]) -> io::Result<bool> {
        for repository in Repository::around(path)? {
            let index = self.of(&repository)?;
            let name = path.strip_prefix(&repository.worktree).unwrap_or(path);
            if index.get(name).is_some_and(|it| it.equals(content)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    use super::*;

    #[test]
    fn an_index_that_may_change_unseen_is_read_again_once() {
        let folder = tempfile::tempdir().unwrap();
        let repository = Repository {
            worktree: folder.path().into(),
            folder: folder.path().into(),
            common: folder.path().into(),
        };
        let file = folder.path().join("index");
        let stamp = || disk::stamp(&file).unwrap().unwrap();
        let indexes = Indexes::default();
        let read = || indexes.of(&repository).unwrap();

        // On a busy machine the file may settle before it is read.
        let early = loop {
            fs::write(&file, "").unwrap();
            let index = read();
            if !stamp().is_settled() {
                break index;
            }
        };
        while !stamp().is_settled() {
            thread::sleep(stamp().time_to_settle());
        }
        let settled = read();
        assert!(!Arc::ptr_eq(&early, &settled));
        assert!(Arc::ptr_eq(&settled, &read()));
    }
}
