//! What the tracker remembers of one entry.

use crate::disk::Stamp;
use crate::fs::FileKind;

/// An entry as it was at some moment. Two states of a file are equal only if its content is the same.
///
/// A folder's state does not change with what it holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct State {
    pub(crate) stamp: Stamp,
    pub(super) unsearchable: bool,
}

impl State {
    pub(super) fn new(mut stamp: Stamp) -> Self {
        if FileKind::from_mode(stamp.mode) == FileKind::Directory {
            stamp.size = 0;
            stamp.changed = (0, 0);
        }
        Self {
            stamp,
            unsearchable: false,
        }
    }

    /// Its type. A link is not followed.
    pub fn kind(&self) -> FileKind {
        FileKind::from_mode(self.stamp.mode)
    }

    /// Its size in bytes, or 0 for a folder.
    pub fn size(&self) -> u64 {
        self.stamp.size
    }

    /// Its permission bits, with the set-ID and sticky bits.
    pub fn permissions(&self) -> u32 {
        self.stamp.mode & 0o7777
    }

    /// Its number in its file system, which its hard links share.
    pub fn inode(&self) -> u64 {
        self.stamp.identity.1
    }

    /// Whether its last change is old enough that any further change is sure to give it another state.
    pub fn is_settled(&self) -> bool {
        self.stamp.is_settled()
    }

    /// Whether it is a folder of which nothing more is known, as it is locked or its path is too long.
    pub fn is_unsearchable(&self) -> bool {
        self.unsearchable
    }
}
