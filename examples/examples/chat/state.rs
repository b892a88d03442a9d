//! Where the conversation and its checkpoints are kept.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use agent_core::Store;
use agent_core::store::{LogId, MemoryStore};
use agent_jail::process::Sandbox;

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
        LogId::new("chat", "conversation")
    }

    fn in_folder(dir: &Path, sandbox: &Sandbox) -> examples::Result<Self> {
        let dir = examples::out_of_reach(dir, sandbox)?;
        Ok(Self {
            store: Arc::new(examples::store_in(&dir)?),
            _lock: Some(claim(&dir, sandbox.jail().root())?),
        })
    }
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
