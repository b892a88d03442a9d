//! What a checkpoint knows of one path.

use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use agent_core::checkpoint::Reason;
use agent_core::store::BlobId;
use serde::{Deserialize, Serialize};

use super::any_path;

/// The clock that stamps files is behind by a tick, which is at most a tenth of this.
const CLOCK_LAG: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Node {
    Folder {
        mode: u32,
        identity: Identity,
    },
    File {
        content: BlobId,
        mode: u32,
        identity: Identity,
        /// It has had several names, which are to be joined again.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_shared: bool,
    },
    Link {
        /// Not a `PathBuf`, which takes `a/` for `a`.
        #[serde(with = "any_path")]
        target: OsString,
    },
    /// A pipe, a socket or a device. It holds nothing, so it can be removed, but it is never made.
    Special,
    LeftOut {
        gap: Gap,
        /// Of what is withheld for its name, so that it is still known under another.
        identity: Option<Identity>,
        /// A file's size and modification time, to tell that it has changed.
        version: Option<(u64, i64, i64)>,
    },
}

/// Why something's content is not kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Gap {
    Ignored,
    TooLarge,
    Secret,
    Repository,
    Unreadable,
}

/// Identifies a file under any name. It has the birth time because inodes are reused, and no device number because
/// those change when the machine restarts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Identity {
    inode: u64,
    born: Option<Time>,
}

impl Identity {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            born: metadata.created().ok().and_then(Time::of),
        }
    }

    /// Whether it is sure to have been made before `time`.
    pub fn is_older_than(self, time: Time) -> bool {
        self.born.is_some_and(|born| born.plus(CLOCK_LAG) < time)
    }

    /// Unlike equality, this holds where a file system gives its inodes other numbers at each mount.
    pub fn is_as_old_as(self, other: Self) -> bool {
        self.born.is_some() && self.born == other.born
    }
}

/// In nanoseconds since 1970.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(super) struct Time(u64);

impl Time {
    pub fn now() -> Self {
        Self::of(SystemTime::now()).unwrap_or_default()
    }

    /// Unlike the modification time, no program can set this.
    pub fn of_last_change(metadata: &Metadata) -> Self {
        let seconds = Duration::from_secs(metadata.ctime().try_into().unwrap_or(0));
        Self(metadata.ctime_nsec() as u64).plus(seconds)
    }

    pub fn plus(self, duration: Duration) -> Self {
        let nanos = duration.as_nanos().try_into().unwrap_or(u64::MAX);
        Self(self.0.saturating_add(nanos))
    }

    fn of(time: SystemTime) -> Option<Self> {
        let nanos = time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos();
        nanos.try_into().ok().filter(|nanos| *nanos > 0).map(Self)
    }
}

impl Node {
    pub fn left_out(gap: Gap, metadata: &Metadata) -> Self {
        Self::LeftOut {
            gap,
            identity: None,
            version: version(metadata),
        }
    }

    /// Left out under this name, and under any that it gets later.
    pub fn withheld(gap: Gap, metadata: &Metadata) -> Self {
        Self::LeftOut {
            gap,
            identity: Some(Identity::of(metadata)),
            version: version(metadata),
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn content(&self) -> Option<&BlobId> {
        match self {
            Self::File { content, .. } => Some(content),
            _ => None,
        }
    }

    /// Of a file that has had several names.
    pub fn shared_inode(&self) -> Option<u64> {
        match self {
            Self::File {
                identity,
                is_shared: true,
                ..
            } => Some(identity.inode),
            _ => None,
        }
    }

    /// Of a file or a folder that is saved.
    pub fn identity(&self) -> Option<Identity> {
        match self {
            Self::File { identity, .. } | Self::Folder { identity, .. } => Some(*identity),
            _ => None,
        }
    }

    pub fn withheld_identity(&self) -> Option<Identity> {
        match self {
            Self::LeftOut { identity, .. } => *identity,
            _ => None,
        }
    }

    pub fn gap(&self) -> Option<Gap> {
        match self {
            Self::LeftOut { gap, .. } => Some(*gap),
            _ => None,
        }
    }
}

fn version(metadata: &Metadata) -> Option<(u64, i64, i64)> {
    (!metadata.is_dir()).then(|| (metadata.len(), metadata.mtime(), metadata.mtime_nsec()))
}

/// Whether they are the same, but for which inode holds them.
pub(super) fn are_alike(one: Option<&Node>, other: Option<&Node>) -> bool {
    use Node::{File, Folder, LeftOut};
    match (one, other) {
        (
            Some(Folder { mode, .. }),
            Some(Folder {
                mode: same_mode, ..
            }),
        ) => mode == same_mode,
        (
            Some(File { content, mode, .. }),
            Some(File {
                content: same_content,
                mode: same_mode,
                ..
            }),
        ) => content == same_content && mode == same_mode,
        (
            Some(LeftOut { gap, version, .. }),
            Some(LeftOut {
                gap: same_gap,
                version: same_version,
                ..
            }),
        ) => gap == same_gap && version == same_version,
        _ => one == other,
    }
}

impl From<Gap> for Reason {
    fn from(gap: Gap) -> Self {
        match gap {
            Gap::Ignored => Self::Ignored,
            Gap::TooLarge => Self::TooLarge,
            Gap::Secret => Self::Secret,
            Gap::Repository => Self::Repository,
            Gap::Unreadable => Self::Unreadable,
        }
    }
}
