//! What is withheld from one command, inside the folders that it may reach.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::layout::Layout;
use crate::process::error::SandboxError;
use crate::process::variables::Variables;

/// Each takes a mount, and the kernel allows 100,000 of those in a namespace.
const MAX_RESTRICTED: usize = 20_000;

/// Decided afresh for each command.
#[derive(Debug, Default)]
pub(in crate::process) struct Restrictions {
    /// Each path is absolute and exists. None passes through a link or lies beneath a hidden one.
    pub paths: BTreeMap<PathBuf, Restriction>,
    /// Read-only files to create in the sandbox's own folder, with their content.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// Set over the sandbox's variables, and under the command's own.
    pub env: Variables,
}

/// Under each of these, a path cannot be changed, renamed or removed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::process) enum Restriction {
    ReadOnly,
    /// A file reads as a notice, and a folder as empty.
    Hidden,
    /// A file reads as these bytes.
    #[allow(dead_code)]
    Replaced(Vec<u8>),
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
