//! Turns a path into a directory handle and one name. This is the only code that interprets paths.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{OFlags, readlinkat};
use rustix::io::Errno;

use super::error::JailError;
use super::root::Root;
use crate::disk::{MAX_LINKS, TRAVERSE, enter};

const MAX_PATH_BYTES: usize = 4096;
/// The walk holds a descriptor for each level.
const MAX_DEPTH: usize = 256;

/// What to do when the last component is a link.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Leaf {
    Follow,
    Keep,
}

/// Where a path ended.
#[derive(Debug, Clone)]
pub(super) struct Place {
    /// The deepest folder on the way that exists.
    pub dir: Arc<OwnedFd>,
    /// The folders that are missing between `dir` and the name.
    pub missing: Vec<OsString>,
    /// The way from the root, without links or dots. Empty for the root.
    pub path: PathBuf,
}

impl Place {
    pub fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or(OsStr::new("."))
    }

    pub fn is_root(&self) -> bool {
        self.path.as_os_str().is_empty()
    }

    /// The folder that holds the name.
    pub fn parent(&self) -> Result<BorrowedFd<'_>, Errno> {
        if self.missing.is_empty() {
            Ok(self.dir.as_fd())
        } else {
            Err(Errno::NOENT)
        }
    }
}

impl Root {
    /// Judges the text of a path, and makes it relative to the root.
    pub fn admit<'a>(&self, path: &'a Path) -> Result<&'a Path, JailError> {
        let bytes = path.as_os_str().as_bytes();
        if bytes.len() <= MAX_DEPTH && is_plain(bytes) && self.deny.denies_only_dot_names() {
            return Ok(path);
        }
        if bytes.len() > MAX_PATH_BYTES {
            return Err(over_limit(path, MAX_PATH_BYTES, "bytes"));
        }
        if bytes.contains(&0) {
            return Err(JailError::NulByte { path: path.into() });
        }
        let escape = || JailError::LexicalEscape { path: path.into() };
        let relative = if path.is_absolute() {
            self.strip_root(path).ok_or_else(escape)?
        } else {
            path
        };
        let mut depth = 0usize;
        for name in names(relative) {
            if name == ".." {
                depth = depth.checked_sub(1).ok_or_else(escape)?;
                continue;
            }
            self.allow(name, path)?;
            depth += 1;
            if depth > MAX_DEPTH {
                return Err(too_deep(path));
            }
        }
        Ok(relative)
    }

    /// Opens an admitted path in one system call, if it holds no link. On `None` the walk finds out why.
    // Inlined because the first return after a system call is mispredicted, at each level.
    #[inline]
    pub fn open_directly(&self, relative: &Path, flags: OFlags) -> Option<OwnedFd> {
        self.openat2
            .then(|| open_beneath(self.dir.as_fd(), relative, flags))?
    }

    pub fn resolve(&self, path: &Path, leaf: Leaf) -> Result<Place, JailError> {
        let relative = self.admit(path)?;
        self.resolve_directly(relative, leaf)
            .map_or_else(|| self.walk(path, relative, leaf), Ok)
    }

    fn resolve_directly(&self, relative: &Path, leaf: Leaf) -> Option<Place> {
        let path: PathBuf = names(relative)
            .map(|name| (name != "..").then_some(name))
            .collect::<Option<_>>()?;
        let dir = match path.parent()? {
            parent if parent.as_os_str().is_empty() => self.dir.clone(),
            parent => Arc::new(self.open_directly(parent, TRAVERSE)?),
        };
        let place = Place {
            dir,
            missing: Vec::new(),
            path,
        };
        (leaf == Leaf::Keep || link_target(&place.dir, place.name()).is_none()).then_some(place)
    }

    /// `..` returns to a handle already held, and a link's text joins the names still to be walked.
    fn walk(&self, requested: &Path, relative: &Path, leaf: Leaf) -> Result<Place, JailError> {
        let escape = || JailError::RealpathEscape {
            path: requested.into(),
        };
        let mut pending: Vec<OsString> = names(relative).rev().map(Into::into).collect();
        let mut dirs: Vec<Arc<OwnedFd>> = Vec::new();
        let mut path = PathBuf::new();
        let mut links = 0;
        let mut count_link = || {
            links += 1;
            if links > MAX_LINKS {
                Err(over_limit(requested, MAX_LINKS, "links"))
            } else {
                Ok(())
            }
        };
        while let Some(name) = pending.pop() {
            if name == ".." {
                if dirs.pop().is_none() {
                    // A link may climb out of the root only to come straight back in by the root's name.
                    count_link()?;
                    let mut outside = self
                        .canonical
                        .parent()
                        .unwrap_or(&self.canonical)
                        .to_owned();
                    outside.extend(pending.drain(..).rev());
                    let inside = self.strip_root(&outside).ok_or_else(escape)?;
                    pending.extend(names(inside).rev().map(Into::into));
                }
                path.pop();
                continue;
            }
            self.allow(&name, requested)?;
            let dir = dirs.last().unwrap_or(&self.dir).clone();
            let follow = leaf == Leaf::Follow || !pending.is_empty();
            if follow && let Some(target) = link_target(&dir, &name) {
                count_link()?;
                let mut target = target.as_path();
                if target.is_absolute() {
                    target = self.strip_root(target).ok_or_else(escape)?;
                    dirs.clear();
                    path.clear();
                }
                pending.extend(names(target).rev().map(Into::into));
                continue;
            }
            path.push(&name);
            if pending.is_empty() {
                return Ok(Place {
                    dir,
                    missing: Vec::new(),
                    path,
                });
            }
            match enter(&dir, &name) {
                Ok(_) if dirs.len() == MAX_DEPTH => return Err(too_deep(requested)),
                Ok(child) => dirs.push(Arc::new(child)),
                Err(Errno::NOENT) if pending.iter().all(|name| name != "..") => {
                    if dirs.len() + pending.len() > MAX_DEPTH {
                        return Err(too_deep(requested));
                    }
                    pending
                        .iter()
                        .try_for_each(|name| self.allow(name, requested))?;
                    path.extend(pending.iter().rev());
                    let missing = [name].into_iter().chain(pending.drain(1..).rev()).collect();
                    return Ok(Place { dir, missing, path });
                }
                Err(cause) => return Err(JailError::io(requested, cause)),
            }
        }
        // The path ended on a folder already entered, which is named from its parent like anything else.
        dirs.pop();
        Ok(Place {
            dir: dirs.pop().unwrap_or_else(|| self.dir.clone()),
            missing: Vec::new(),
            path,
        })
    }

    fn allow(&self, name: &OsStr, requested: &Path) -> Result<(), JailError> {
        match self.deny.rule_against(name) {
            Some(rule) => Err(JailError::SensitivePath {
                path: requested.into(),
                rule: rule.into(),
            }),
            None => Ok(()),
        }
    }

    /// What follows the root in an absolute path. Whole components are compared, and nothing is opened.
    fn strip_root<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let mut rest = path.components();
        let mut walked = PathBuf::new();
        while walked != self.canonical {
            match rest.next() {
                Some(Component::ParentDir) => _ = walked.pop(),
                Some(component) => walked.push(component),
                None => return path.strip_prefix(&self.alias).ok(),
            }
        }
        Some(rest.as_path())
    }
}

/// Whether a path is relative ASCII with no NUL and no name that starts with a dot. Most are.
fn is_plain(path: &[u8]) -> bool {
    let [first @ 1..=127, rest @ ..] = path else {
        return false;
    };
    // With no early exit, this compiles to vector instructions.
    let odd = |(&before, &byte): (&u8, &u8)| {
        (byte == 0) | !byte.is_ascii() | (before == b'/') & (byte == b'.')
    };
    !matches!(first, b'/' | b'.')
        && !path
            .iter()
            .zip(rest)
            .fold(false, |found, pair| found | odd(pair))
}

fn too_deep(path: &Path) -> JailError {
    over_limit(path, MAX_DEPTH, "folders")
}

fn over_limit(path: &Path, limit: usize, unit: &str) -> JailError {
    let text = format!("the path takes more than {limit} {unit}; use a more direct one");
    JailError::io(path, io::Error::new(io::ErrorKind::InvalidFilename, text))
}

fn names(path: &Path) -> impl DoubleEndedIterator<Item = &OsStr> {
    let pieces = path.as_os_str().as_bytes().split(|&byte| byte == b'/');
    pieces
        .filter(|name| !matches!(name, [] | [b'.']))
        .map(OsStr::from_bytes)
}

fn link_target(dir: &OwnedFd, name: &OsStr) -> Option<PathBuf> {
    readlinkat(dir, name, Vec::new())
        .ok()
        .map(|target| OsString::from_vec(target.into_bytes()).into())
}

/// Links are refused rather than confined, since the kernel would not apply the deny list to their text.
#[cfg(target_os = "linux")]
#[inline]
fn open_beneath(dir: BorrowedFd<'_>, path: &Path, flags: OFlags) -> Option<OwnedFd> {
    use rustix::fs::{Mode, ResolveFlags, openat2};
    openat2(
        dir,
        path,
        flags,
        Mode::empty(),
        ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS,
    )
    .ok()
}

#[cfg(not(target_os = "linux"))]
fn open_beneath(_: BorrowedFd<'_>, _: &Path, _: OFlags) -> Option<OwnedFd> {
    None
}
