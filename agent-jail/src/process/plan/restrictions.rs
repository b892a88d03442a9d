//! What is withheld from one command, inside the folders that it may reach.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::layout::Layout;
use crate::process::error::SandboxError;
use crate::process::variables::Variables;
use crate::write_sets::WriteSet;

/// Each takes a mount, and the kernel allows 100,000 of those in a namespace.
const MAX_RESTRICTED: usize = 20_000;

/// What a hidden file reads as. It is a comment in most formats, so a program that loads one carries on.
pub(in crate::process) const NOTICE: &[u8] =
    b"# The sandbox hides this file: its path is denied to commands.\n";

/// What stand in for a hidden file and a hidden folder.
pub(in crate::process) const HIDDEN_FILE: &str = "/.sandbox/hidden-file";
pub(in crate::process) const HIDDEN_FOLDER: &str = "/.sandbox/hidden-folder";

/// Decided afresh for each command.
#[derive(Debug, Default)]
pub(in crate::process) struct Restrictions {
    /// Each `.git` in the workspace that was taken into account.
    pub repositories: BTreeSet<PathBuf>,
    /// Each path is absolute and exists. None passes through a link or lies beneath a hidden or replaced one.
    pub paths: BTreeMap<PathBuf, Restriction>,
    /// Read-only files to create in `/.sandbox`.
    pub files: BTreeMap<PathBuf, PrivateFile>,
    /// Set over the sandbox's variables, and under the command's own.
    pub env: Variables,
    /// Where a broker notes the paths that the command changes.
    pub write_set: Option<Arc<WriteSet>>,
}

/// Under each of these, a path cannot be changed, renamed or removed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::process) enum Restriction {
    ReadOnly,
    /// A file reads as a notice, and a folder as empty.
    Hidden,
    /// This file or folder of the sandbox's own stands in its place.
    ReplacedBy(PathBuf),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::process) struct PrivateFile {
    pub content: Vec<u8>,
    /// The content is cut to this length, or padded with zeros.
    pub len: u64,
    pub executable: bool,
    /// Makes it a link, whose target is the content, of under 256 bytes.
    pub is_link: bool,
    /// In seconds since 1970.
    pub modified: Option<i64>,
}

impl From<Vec<u8>> for PrivateFile {
    fn from(content: Vec<u8>) -> Self {
        Self {
            len: content.len() as u64,
            content,
            executable: false,
            is_link: false,
            modified: None,
        }
    }
}

pub(in crate::process) fn check_count(layout: &Layout, count: usize) -> Result<(), SandboxError> {
    if count <= MAX_RESTRICTED {
        return Ok(());
    }
    let advice = "remove some, mask the folder that holds them, or shorten the deny list";
    Err(SandboxError::path(
        &layout.workspace,
        format!("it holds over {MAX_RESTRICTED} paths to hide; {advice}"),
    ))
}
