//! Finds what a mission changed by looking, and not by asking the provider.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use agent_core::CancellationToken;
use agent_core::capability::{Access, Change, ChangeKind};
use agent_jail::fs::{FileKind, Jail};
use sha2::{Digest, Sha256};

use super::Artifact;
use super::diff::Diff;
use super::support::hex;

const MAX_FILES: usize = 1_000_000;
/// Files up to this size are copied aside, those nearest the root first, until the total is reached.
const MAX_COPY_BYTES: u64 = 1 << 20;
const MAX_COPIES_BYTES: u64 = 256 << 20;
/// A sparse file of any size costs its maker nothing.
const MAX_HASHED_BYTES: u64 = 64 << 30;

/// The workspace as it was before the work.
pub(super) struct Snapshot {
    jail: Jail,
    access: Access,
    files: BTreeMap<PathBuf, Before>,
    copies: File,
    stop: CancellationToken,
}

struct Before {
    stamp: Stamp,
    /// Where its copy begins, if it has one.
    copy: Option<u64>,
}

/// No program can set the time of a change, so a file with the same stamp has the same content.
#[derive(Clone, Copy, Default, PartialEq)]
struct Stamp {
    inode: u64,
    mode: u32,
    size: u64,
    changed: (i64, i64),
    is_file: bool,
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        let changed = (file.ctime(), file.ctime_nsec());
        Self {
            inode: file.ino(),
            mode: file.mode(),
            size: file.len(),
            changed,
            is_file: file.is_file(),
        }
    }
}

#[derive(Default)]
pub(super) struct Difference {
    pub changes: Vec<Change>,
    pub artifacts: Vec<Artifact>,
    pub diff: String,
}

impl Snapshot {
    pub fn take(jail: Jail, access: Access, stop: CancellationToken) -> io::Result<Self> {
        let (mut files, mut copies, mut copied) = (BTreeMap::new(), tempfile::tempfile()?, 0);
        for (path, stamp) in walk(&jail, &access)? {
            if stop.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let content = (copied < MAX_COPIES_BYTES)
                .then(|| small_content(&jail, &path, stamp))
                .flatten();
            let copy = content.as_ref().map(|_| copied);
            let content = content.unwrap_or_default();
            copies.write_all(&content)?;
            copied += content.len() as u64;
            files.insert(path, Before { stamp, copy });
        }
        Ok(Self {
            jail,
            access,
            files,
            copies,
            stop,
        })
    }

    pub fn compare(self) -> io::Result<Difference> {
        let mut all: BTreeMap<_, _> = self.files.keys().map(|path| (path.clone(), None)).collect();
        all.extend(
            walk(&self.jail, &self.access)?
                .into_iter()
                .map(|(path, stamp)| (path, Some(stamp))),
        );
        let (mut found, mut diff, mut budget) =
            (Difference::default(), Diff::new(), MAX_HASHED_BYTES);
        for (path, now) in all {
            let before = self.files.get(&path);
            // A copy is compared whatever its stamp, since some file systems keep only coarse times.
            if before.is_some_and(|before| before.copy.is_none() && Some(before.stamp) == now) {
                continue;
            }
            let old = before.map_or(Ok(Some(Vec::new())), |before| self.copy(before))?;
            let new = now.map_or(Some(Vec::new()), |stamp| {
                small_content(&self.jail, &path, stamp)
            });
            let kind = match (before, now) {
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Removed,
                (Some(before), Some(now))
                    if old.is_some() && old == new && before.stamp.mode == now.mode =>
                {
                    continue;
                }
                _ => ChangeKind::Modified,
            };
            diff.add(&path, kind, old.as_deref(), new.as_deref());
            let size = now
                .filter(|now| now.is_file && now.size <= budget)
                .map(|now| now.size);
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
        let (mut hash, mut chunk) = (Sha256::new(), vec![0; 64 << 10]);
        while let length @ 1.. = file.read(&mut chunk).ok()? {
            if size > MAX_COPY_BYTES && self.stop.is_cancelled() {
                return None;
            }
            hash.update(&chunk[..length]);
        }
        Some(hex(hash))
    }

    fn copy(&self, before: &Before) -> io::Result<Option<Vec<u8>>> {
        let Some(start) = before.copy else {
            return Ok(None);
        };
        let mut content = vec![0; before.stamp.size as usize];
        self.copies
            .read_exact_at(&mut content, start)
            .map(|()| Some(content))
    }
}

/// Everything but folders, those nearest the root first. A folder that cannot be listed counts as one entry.
fn walk(jail: &Jail, access: &Access) -> io::Result<Vec<(PathBuf, Stamp)>> {
    let stamp = |path: &Path| match jail.root().join(path).symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        // A path that is too long to examine is still there.
        found => Some((
            path.to_owned(),
            found.as_ref().map(Stamp::of).unwrap_or_default(),
        )),
    };
    let (mut files, mut folders) = (Vec::new(), VecDeque::from([PathBuf::new()]));
    let mut seen = 0;
    while let Some(folder) = folders.pop_front() {
        let Ok(listing) = jail
            .entry(Path::new(".").join(&folder))
            .and_then(|folder| folder.read_dir())
        else {
            files.extend(stamp(&folder));
            continue;
        };
        for entry in listing
            .entries
            .iter()
            .filter(|entry| entry.path() != ".git" && access.tracks(entry.path()))
        {
            seen += 1;
            match entry.kind() {
                FileKind::Directory => folders.push_back(entry.path().to_owned()),
                _ => files.extend(stamp(entry.path())),
            }
        }
        seen += listing.denied;
        if seen > MAX_FILES {
            let advice = "mark build folders as untracked, or use a smaller workspace";
            return Err(io::Error::other(format!(
                "the workspace has over {MAX_FILES} entries; {advice}"
            )));
        }
        if listing.denied > 0 {
            files.extend(denied(jail, &folder).filter(|(path, _)| access.tracks(path)));
        }
    }
    Ok(files)
}

/// The names that the jail withholds, since a program can make a new `.envrc` or `.git`. None is ever opened.
fn denied(jail: &Jail, folder: &Path) -> impl Iterator<Item = (PathBuf, Stamp)> {
    let entries = jail
        .root()
        .join(folder)
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    entries
        .filter(|entry| jail.deny_list().denies(&entry.file_name()))
        .filter_map(|entry| {
            let found = entry.metadata().ok()?;
            // The host's own git may be at work in one, so a folder counts only by being there.
            let stamp = if found.is_dir() {
                Stamp::default()
            } else {
                Stamp::of(&found)
            };
            Some((folder.join(entry.file_name()), stamp))
        })
}

fn small_content(jail: &Jail, path: &Path, stamp: Stamp) -> Option<Vec<u8>> {
    let mut content =
        vec![0; (stamp.is_file && stamp.size <= MAX_COPY_BYTES).then_some(stamp.size as usize)?];
    jail.open_file(path)
        .ok()?
        .read_exact(&mut content)
        .ok()
        .map(|()| content)
}
