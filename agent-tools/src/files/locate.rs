//! Finds what a tool is asked to read: in the workspace, in saved output, or in the commands' temporary folder.

use std::fs::File;
use std::path::{Path, PathBuf};

use agent_core::tool::ToolError;
use agent_jail::fs::{Entry, Jail};

use super::call::Call;
use super::error::{Result, refused};
use super::names::{Spelled, shown};
use super::reviewed;
use crate::activity::temporary_folder;

/// A file or a folder, and the jail that it is in.
pub(super) struct Located {
    pub jail: Jail,
    pub entry: Entry,
    /// What commands call the temporary folder, if it is in there.
    outside: Option<PathBuf>,
    /// A line for the result, or nothing.
    pub note: String,
}

impl Located {
    pub fn new(call: &Call, typed: &str) -> Result<Self> {
        let in_workspace = || {
            let jail = call.workspace.jail.clone();
            let Spelled { path, note } = Spelled::new(&jail, typed)?;
            let entry = jail.entry(path).map_err(refused)?;
            reviewed::check_read(call, entry.path())?;
            Ok(Self {
                jail,
                entry,
                outside: None,
                note,
            })
        };
        in_workspace().or_else(|error: ToolError| match error.code.as_str() {
            "lexical_escape" => Self::temporary(call, typed.as_ref()).ok_or(error),
            _ => Err(error),
        })
    }

    fn temporary(call: &Call, typed: &Path) -> Option<Self> {
        let folder = temporary_folder(&call.cx, &call.workspace.jail)?;
        let names = [&folder.name, Path::new("$TMPDIR"), Path::new("${TMPDIR}")];
        let rest = names
            .iter()
            .find_map(|name| typed.strip_prefix(name).ok())?;
        Some(Self {
            entry: folder.jail.entry(rest).ok()?,
            outside: Some(folder.name),
            jail: folder.jail,
            note: String::new(),
        })
    }

    pub fn is_in_workspace(&self) -> bool {
        self.outside.is_none()
    }

    /// The path by which the model can name an entry of the same jail.
    pub fn name_of(&self, entry: &Entry) -> String {
        match &self.outside {
            Some(folder) => shown(&folder.join(entry.path())),
            None => shown(entry.path()),
        }
    }
}

/// The saved output of a command, if `path` names one.
pub(super) fn saved_output(call: &Call, path: &str) -> Result<Option<File>> {
    let spills = call.cx.spills();
    match spills.open(path) {
        None if spills.is_own(path) => {
            let text = format!(
                "{path:?} is not kept: saved output is removed, oldest first, to make room. Run the command again."
            );
            Err(ToolError::new("not_found", text))
        }
        file => Ok(file),
    }
}
