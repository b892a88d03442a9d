//! Finds what a mission changed by comparing the workspace before and after. The provider's word is not used.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use agent_core::CancellationToken;
use agent_core::capability::{Access, Change, ChangeKind};
use agent_jail::changes::{self, Author, Moment, State, Tracker, Tracking};
use agent_jail::fs::{FileKind, Jail};
use sha2::{Digest, Sha256};

use super::Artifact;
use super::diff::Diff;

const MAX_FILES: usize = 1_000_000;
/// Files up to this size are copied aside, those nearest the root first, until the total is reached.
const MAX_COPY_BYTES: u64 = 1 << 20;
const MAX_COPIES_BYTES: u64 = 256 << 20;
/// Bounds the time spent hashing, as a program can make a huge sparse file at no cost.
const MAX_HASHED_BYTES: u64 = 64 << 30;

/// The workspace as it was before the work.
pub(super) struct Snapshot {
    jail: Jail,
    tracker: Tracker,
    start: Moment,
    copies: File,
    /// Where each copy begins.
    offsets: HashMap<PathBuf, u64>,
    stop: CancellationToken,
}

#[derive(Default)]
pub(super) struct Difference {
    pub changes: Vec<Change>,
    pub artifacts: Vec<Artifact>,
    pub diff: String,
}

impl Snapshot {
    pub fn take(jail: Jail, access: Access, stop: CancellationToken) -> io::Result<Self> {
        let deny = jail.deny_list().clone();
        let scope = move |path: &Path, _| match path.file_name() {
            _ if !access.tracks(path) => Tracking::Skip,
            // A program can make a new `.envrc` or `.git`, but the host's own git may be at work in one.
            Some(name) if deny.denies(name) || path == ".git" => Tracking::Entry,
            _ => Tracking::Tree,
        };
        // A scan also sees what was written through a hard link or a mapping.
        let mut tracker = Tracker::new(&jail, scope)
            .without_watches()
            .with_limit(MAX_FILES);
        tracker.update(Author::Other).map_err(with_advice)?;

        let mut offsets = HashMap::new();
        let mut copies = tempfile::tempfile()?;
        let mut copied = 0;
        for (path, state) in tracker.beneath(Path::new("")) {
            if stop.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            if copied >= MAX_COPIES_BYTES {
                break;
            }
            if let Some(content) = small_content(&jail, &path, state) {
                copies.write_all(&content)?;
                offsets.insert(path, copied);
                copied += content.len() as u64;
            }
        }
        Ok(Self {
            jail,
            start: tracker.now(),
            tracker,
            copies,
            offsets,
            stop,
        })
    }

    pub fn compare(mut self) -> io::Result<Difference> {
        self.tracker.update(Author::Agent).map_err(with_advice)?;
        let mut found = Difference::default();
        let mut diff = Diff::new();
        let mut budget = MAX_HASHED_BYTES;
        for changes::Change {
            path,
            before,
            after,
            ..
        } in self.start.changes()
        {
            let before = before.filter(|state| self.is_listed(&path, state));
            let after = after.filter(|state| self.is_listed(&path, state));
            let old = before.map_or(Ok(Some(Vec::new())), |state| self.copy(&path, state))?;
            let new = after.map_or(Some(Vec::new()), |state| {
                small_content(&self.jail, &path, state)
            });
            let kind = match (before, after) {
                (None, None) => continue,
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Removed,
                (Some(before), Some(after))
                    if old.is_some()
                        && old == new
                        && before.permissions() == after.permissions() =>
                {
                    continue;
                }
                _ => ChangeKind::Modified,
            };
            diff.add(&path, kind, old.as_deref(), new.as_deref());
            let size = after
                .filter(|after| after.kind() == FileKind::File && after.size() <= budget)
                .map(|after| after.size());
            budget -= size.unwrap_or(0);
            let sha256 = size.and_then(|size| self.hash(&path, size));
            found.artifacts.push(Artifact {
                path: path.to_string_lossy().into(),
                change: kind,
                sha256,
            });
            found.changes.push(Change::new(path, kind));
        }
        Ok(Difference {
            diff: diff.finish(),
            ..found
        })
    }

    /// Once the mission is stopped, its host waits only for small files.
    fn hash(&self, path: &Path, size: u64) -> Option<String> {
        let mut file = self.jail.open_file(path).ok()?.take(size);
        let mut hash = Sha256::new();
        let mut chunk = vec![0; 64 << 10];
        while let length @ 1.. = file.read(&mut chunk).ok()? {
            if size > MAX_COPY_BYTES && self.stop.is_cancelled() {
                return None;
            }
            hash.update(&chunk[..length]);
        }
        Some(hex::encode(hash.finalize()))
    }

    /// A folder is listed only if its contents cannot be, because it is denied or unsearchable.
    fn is_listed(&self, path: &Path, state: &State) -> bool {
        let is_denied = path
            .file_name()
            .is_some_and(|name| self.jail.deny_list().denies(name));
        state.kind() != FileKind::Directory || state.is_unsearchable() || is_denied
    }

    fn copy(&self, path: &Path, state: State) -> io::Result<Option<Vec<u8>>> {
        let Some(start) = self.offsets.get(path) else {
            return Ok(None);
        };
        let mut content = vec![0; state.size() as usize];
        self.copies.read_exact_at(&mut content, *start)?;
        Ok(Some(content))
    }
}

fn with_advice(error: io::Error) -> io::Error {
    if error.kind() != io::ErrorKind::QuotaExceeded {
        return error;
    }
    let advice = "mark build folders as untracked, or use a smaller workspace";
    io::Error::other(format!(
        "the workspace has over {MAX_FILES} entries; {advice}"
    ))
}

fn small_content(jail: &Jail, path: &Path, state: State) -> Option<Vec<u8>> {
    if state.kind() != FileKind::File || state.size() > MAX_COPY_BYTES {
        return None;
    }
    let mut content = vec![0; state.size() as usize];
    jail.open_file(path).ok()?.read_exact(&mut content).ok()?;
    Some(content)
}
