//! Reads one file of instructions through the jail.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use agent_jail::fs::{Jail, JailError};

pub(super) const MAX_BYTES: usize = 128 << 10;

/// A file of instructions that was passed over.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// Its path from the workspace's root.
    pub path: PathBuf,
    /// The cause and the way forward.
    pub reason: String,
}

impl Skipped {
    pub(super) fn new(path: &Path, reason: impl ToString) -> Self {
        Self {
            path: path.into(),
            reason: reason.to_string(),
        }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} was passed over: {}", self.path, self.reason)
    }
}

/// Whether nothing is at the path, or a file stands where it has a folder.
pub(super) fn is_absent(error: &JailError) -> bool {
    matches!(error.code(), "not_found" | "not_a_directory")
}

/// The file's text with no byte order mark and LF at each line's end, or `None` if there is no such file.
pub(super) fn read(jail: &Jail, path: &Path) -> Result<Option<String>, Skipped> {
    let file = match jail.open_file(path) {
        Ok(file) => file,
        Err(error) if is_absent(&error) => return Ok(None),
        Err(error) => return Err(Skipped::new(path, error)),
    };
    let mut bytes = Vec::new();
    let outcome = file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    outcome.map_err(|error| Skipped::new(path, error))?;
    if bytes.len() > MAX_BYTES {
        let reason = format!(
            "it is over {} KiB; move details to other files, and name them in it",
            MAX_BYTES >> 10
        );
        return Err(Skipped::new(path, reason));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(Skipped::new(path, "it is not UTF-8 text; save it as UTF-8"));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    Ok(Some(text.trim().into()))
}

/// `text` marked off from what surrounds it in a prompt or a result.
pub(super) fn framed(path: &Path, text: &str) -> String {
    format!("<instructions file={path:?}>\n{text}\n</instructions>")
}
