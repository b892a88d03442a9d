//! Where the conversation and its checkpoints are kept.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_core::Store;
use agent_core::store::{FileStore, LogId, MemoryStore};
use agent_jail::process::{Reach, Sandbox};

const TENANT: &str = "chat";

pub struct State {
    pub store: Arc<dyn Store>,
    _lock: Option<File>,
}

impl State {
    /// In `dir`, or else in memory.
    pub fn open(dir: Option<&Path>, sandbox: &Sandbox) -> examples::Result<Self> {
        match dir {
            Some(dir) => Self::in_folder(dir, sandbox)
                .map_err(|error| format!("--state {dir:?}: {error}").into()),
            None => Ok(Self {
                store: Arc::new(MemoryStore::new()),
                _lock: None,
            }),
        }
    }

    pub fn log() -> LogId {
        LogId::new(TENANT, "conversation")
    }

    fn in_folder(dir: &Path, sandbox: &Sandbox) -> examples::Result<Self> {
        let dir = out_of_reach(dir, sandbox)?;
        Ok(Self {
            store: Arc::new(FileStore::open(&dir)?),
            _lock: Some(claim(&dir, sandbox.jail().root())?),
        })
    }
}

/// Resolves `dir`, which need not exist yet. The agent must control no step of it: the state holds what the user has
/// allowed, and what an undo will write.
fn out_of_reach(dir: &Path, sandbox: &Sandbox) -> examples::Result<PathBuf> {
    let dir = std::path::absolute(dir)?;
    let existing = dir.ancestors().find(|path| path.symlink_metadata().is_ok());
    let existing = existing.unwrap_or(&dir);
    let missing = dir.strip_prefix(existing)?;
    let dir = Reach::from(sandbox)
        .resolve_outside(existing)?
        .join(missing);
    if missing.iter().any(|step| step == "..") {
        return Err("it goes up from a folder that does not exist; write it without `..`".into());
    }
    if sandbox.jail().root().starts_with(dir.join(TENANT)) {
        return Err("the workspace lies among its files; choose another folder".into());
    }
    Ok(dir)
}

/// Locks the folder, and ties it to one workspace so that an undo cannot land in another.
fn claim(dir: &Path, workspace: &Path) -> examples::Result<File> {
    let path = dir.join("workspace.lock");
    let mut file = File::options()
        .create(true)
        .read(true)
        .append(true)
        .open(&path)?;
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => {
            "another chat is using it; end that one, or choose another folder".into()
        }
        TryLockError::Error(error) => error.to_string(),
    })?;
    let mut owner = Vec::new();
    file.read_to_end(&mut owner)?;
    let workspace = workspace.as_os_str().as_bytes();
    if owner.is_empty() {
        file.write_all(workspace)?;
    } else if owner != workspace {
        let owner = String::from_utf8_lossy(&owner);
        return Err(format!(
            "it belongs to the workspace {owner:?}; if that has moved here, remove {path:?}"
        )
        .into());
    }
    Ok(file)
}
