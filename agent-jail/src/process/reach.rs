//! The places that an agent can write, and opening a file that lies in none of them.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::Mode;

use super::program::follow;
use super::report::Guarantee;
use super::sandbox::Sandbox;
use crate::disk::READ;
use crate::fs::Jail;

/// Where an agent can write: a [`Jail`]'s root, or all that a [`Sandbox`]'s commands and its file tools can change.
///
/// A workspace counts even if it is read-only, as whoever wrote it is not the host.
#[derive(Debug, Clone)]
pub struct Reach {
    places: Vec<PathBuf>,
    is_unconfined: bool,
}

/// Why a path is not known to be out of an agent's [`Reach`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReachError {
    /// The file, or a folder or link on the way to it, lies where the agent can write.
    #[error("the agent can write to {}; choose a path that neither lies there nor leads through it", place.display())]
    #[non_exhaustive]
    Within {
        /// The writable folder or file.
        place: PathBuf,
    },
    /// The file has a second name, which may lie anywhere.
    #[error("it has another hard link, which the agent may be able to write; use a copy")]
    HardLinked,
    /// The sandbox does not enforce [`Guarantee::Writes`].
    #[error(
        "the agent's commands can write anywhere, as the sandbox does not confine their writes"
    )]
    Unconfined,
    /// It is no regular file, or cannot be opened.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Reach {
    /// Adds what another of the agent's jails or sandboxes can write, such as an MCP server's.
    #[must_use]
    pub fn and(mut self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.places.extend(other.places);
        self.is_unconfined |= other.is_unconfined;
        self
    }

    /// Counts only the places that the agent was given, even if its commands can write anywhere.
    ///
    /// A path that passes may then still be writable. Use it only where the host has accepted [`Guarantee::Writes`] as a gap.
    #[must_use]
    pub fn ignoring_gaps(mut self) -> Self {
        self.is_unconfined = false;
        self
    }

    /// The folders and files that the agent was given, with those that a sandbox adds by itself.
    pub fn places(&self) -> impl Iterator<Item = &Path> {
        self.places.iter().map(PathBuf::as_path)
    }

    /// Resolves the links in `path`, unless the agent could change what is there or where it leads. This blocks.
    ///
    /// The path must exist. For a folder, what is beneath it is not examined.
    pub fn resolve_outside(&self, path: impl AsRef<Path>) -> Result<PathBuf, ReachError> {
        if self.is_unconfined {
            return Err(ReachError::Unconfined);
        }
        let mut route = Vec::new();
        let real_path = follow(PathBuf::new(), &std::path::absolute(path)?, &mut route)?;
        let exposed = |place: &&PathBuf| exposes(place, &route, &real_path);
        match self.places.iter().find(exposed) {
            Some(place) => Err(ReachError::Within {
                place: place.clone(),
            }),
            None => Ok(real_path),
        }
    }

    /// Like [`resolve_outside`](Self::resolve_outside), and opens the regular file there for reading.
    pub fn open_outside(&self, path: impl AsRef<Path>) -> Result<File, ReachError> {
        let real_path = self.resolve_outside(path)?;
        let file = rustix::fs::open(&real_path, READ, Mode::empty()).map_err(io::Error::from)?;
        let file = File::from(file);
        match file.metadata()? {
            found if !found.is_file() => Err(io::Error::other("it is not a regular file").into()),
            found if found.nlink() > 1 => Err(ReachError::HardLinked),
            _ => Ok(file),
        }
    }
}

/// Whether `place` is the file, or holds a step of the route. It is known by its inode, as a mount gives it more names.
fn exposes(place: &Path, route: &[(PathBuf, Metadata)], file: &Path) -> bool {
    let Ok(place) = place.metadata() else {
        return false;
    };
    let is_place = |step: &Metadata| step.dev() == place.dev() && step.ino() == place.ino();
    let mut names = route.iter().filter(|(_, step)| is_place(step));
    names.any(|(name, _)| name == file || route.iter().any(|(step, _)| step.parent() == Some(name)))
}

impl From<&Jail> for Reach {
    fn from(jail: &Jail) -> Self {
        Self {
            places: vec![jail.root().into()],
            is_unconfined: false,
        }
    }
}

impl From<&Sandbox> for Reach {
    fn from(sandbox: &Sandbox) -> Self {
        let layout = &sandbox.0.shared.plan.layout;
        let places = layout.agents_folders().map(Path::to_owned);
        Self {
            places: places.chain([layout.shm()]).collect(),
            is_unconfined: !sandbox.report().enforces(Guarantee::Writes),
        }
    }
}
