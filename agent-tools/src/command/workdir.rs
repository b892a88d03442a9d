//! The folder that one call runs in.

use std::path::PathBuf;

use agent_core::tool::ToolError;
use agent_jail::fs::FileKind;
use agent_jail::process::Sandbox;

use super::failure::Failure;
use super::preview::quoted;

/// The absolute path of a call's `workdir`, which must be a folder in the workspace.
pub(super) async fn resolve(
    sandbox: &Sandbox,
    workdir: Option<&str>,
) -> Result<Option<PathBuf>, ToolError> {
    let Some(typed) = workdir.map(str::to_owned) else {
        return Ok(None);
    };
    let jail = sandbox.jail().clone();
    let find = move || match jail.entry(&typed) {
        Ok(entry) if entry.kind() == FileKind::Directory => {
            Ok(Some(jail.root().join(entry.path())))
        }
        Ok(_) => Err(ToolError::new(
            "not_a_directory",
            format!("workdir: {typed:?} is no folder."),
        )),
        Err(error) => Err(ToolError::new(error.code(), format!("workdir: {error}"))),
    };
    let found = tokio::task::spawn_blocking(find).await;
    found.map_err(|error| Failure::Start(error.into()))?
}

/// A command line for a preview. Whoever approves `rm -r *` needs to know where.
pub(super) fn line_in(folder: Option<&str>, line: &str) -> String {
    match folder {
        Some(folder) => format!("{}\n{line}", quoted(["cd", folder])),
        None => line.into(),
    }
}
