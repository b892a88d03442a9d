//! Why the jail refused or failed.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::kind::FileKind;

/// A refusal or a failure. Each carries the path as it was requested, and none reveals a path outside.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JailError {
    /// The text of the path leads outside the root.
    #[error("{path:?} is outside the working directory; use a path inside it")]
    #[non_exhaustive]
    LexicalEscape {
        /// The requested path.
        path: PathBuf,
    },
    /// A link on the way leads outside the root.
    #[error("{path:?} leads through a link to outside the working directory; use a path inside it")]
    #[non_exhaustive]
    RealpathEscape {
        /// The requested path.
        path: PathBuf,
    },
    /// The last component of a path to write is a link.
    #[error("{path:?} is a symbolic link, which is never written through; {}", instead(target.as_deref()))]
    #[non_exhaustive]
    SymlinkLeaf {
        /// The requested path.
        path: PathBuf,
        /// Where the link leads, if that is within reach.
        target: Option<PathBuf>,
    },
    /// The path is the root, where a file is needed.
    #[error("{path:?} is the working directory itself; name a file inside it")]
    #[non_exhaustive]
    IsCwdDir {
        /// The requested path.
        path: PathBuf,
    },
    /// The path, or a link on the way, has a name on the [`DenyList`](super::DenyList).
    #[error("{path:?} is protected by the deny rule `{rule}`; only the host can exempt a name")]
    #[non_exhaustive]
    SensitivePath {
        /// The requested path.
        path: PathBuf,
        /// The pattern that matched.
        rule: String,
    },
    /// The path is a credential file, and neither git's stored copy nor the agent's own work.
    #[error(
        "{path:?} may hold a credential, as it matches `{rule}` and is not git's stored copy; only the host can exempt a name"
    )]
    #[non_exhaustive]
    Credential {
        /// The requested path.
        path: PathBuf,
        /// The pattern that matched.
        rule: String,
    },
    /// The path to write is a hook or a setting of git's, or a part of a repository's own folder.
    #[error(
        "{path:?} is protected, as it would decide what the user's git runs; ask the user to change it"
    )]
    #[non_exhaustive]
    GitControl {
        /// The requested path.
        path: PathBuf,
    },
    /// The jail is [read-only](super::Jail::read_only).
    #[error(
        "{path:?} cannot be changed, as the working directory is read-only; describe the change instead"
    )]
    #[non_exhaustive]
    ReadOnly {
        /// The requested path.
        path: PathBuf,
    },
    /// The path holds a NUL byte.
    #[error("{path:?} holds a NUL byte, which no file name can; remove it")]
    #[non_exhaustive]
    NulByte {
        /// The requested path.
        path: PathBuf,
    },
    /// The path is a directory, a FIFO, a socket or a device, where a file is needed.
    #[error("{path:?} is not a regular file but a {kind}; name a file")]
    #[non_exhaustive]
    NotRegularFile {
        /// The requested path.
        path: PathBuf,
        /// What it is.
        kind: FileKind,
    },
    /// The operating system refused.
    #[error("{path:?}: {cause}")]
    #[non_exhaustive]
    Io {
        /// The requested path.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

impl JailError {
    /// A failure of the system on `path`, such as one met while reading a file that the jail opened.
    pub fn io(path: impl Into<PathBuf>, cause: impl Into<io::Error>) -> Self {
        Self::Io {
            path: path.into(),
            cause: cause.into(),
        }
    }

    /// A stable name for the cause: the variant's in snake case or, for [`Io`](Self::Io), one of
    /// `not_found`, `not_a_directory`, `permission_denied`, `disk_full` and `io_error`.
    /// [`Credential`](Self::Credential) and [`GitControl`](Self::GitControl) count as `sensitive_path`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::LexicalEscape { .. } => "lexical_escape",
            Self::RealpathEscape { .. } => "realpath_escape",
            Self::SymlinkLeaf { .. } => "symlink_leaf",
            Self::IsCwdDir { .. } => "is_cwd_dir",
            Self::SensitivePath { .. } | Self::Credential { .. } | Self::GitControl { .. } => {
                "sensitive_path"
            }
            Self::ReadOnly { .. } => "read_only",
            Self::NulByte { .. } => "nul_byte",
            Self::NotRegularFile { .. } => "not_regular_file",
            Self::Io { cause, .. } => match cause.kind() {
                ErrorKind::NotFound => "not_found",
                ErrorKind::NotADirectory => "not_a_directory",
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => "permission_denied",
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "disk_full",
                _ => "io_error",
            },
        }
    }

    /// The path as it was requested.
    pub fn path(&self) -> &Path {
        match self {
            Self::LexicalEscape { path }
            | Self::RealpathEscape { path }
            | Self::SymlinkLeaf { path, .. }
            | Self::IsCwdDir { path }
            | Self::SensitivePath { path, .. }
            | Self::Credential { path, .. }
            | Self::GitControl { path }
            | Self::ReadOnly { path }
            | Self::NulByte { path }
            | Self::NotRegularFile { path, .. }
            | Self::Io { path, .. } => path,
        }
    }

    /// Whether the path was allowed but nothing is there.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == ErrorKind::NotFound)
    }
}

fn instead(target: Option<&Path>) -> String {
    match target {
        Some(target) => format!("change its target {target:?} instead"),
        None => "its target is out of reach, so choose another path".into(),
    }
}
