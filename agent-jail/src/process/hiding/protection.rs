//! How one path is kept from a command.

use std::path::PathBuf;

/// What a command gets in place of a path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Protection {
    /// The path itself, which it cannot change.
    ReadOnly,
    /// These bytes, which are the file without its credentials.
    Scrubbed(Vec<u8>),
    /// A link to this path.
    Link(PathBuf),
    Hidden,
}
