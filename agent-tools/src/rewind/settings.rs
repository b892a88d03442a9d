//! What checkpoints cover, and within which limits.

use std::io;
use std::path::{Path, PathBuf};

use agent_core::Store;
use agent_core::text::Redactor;
use agent_jail::fs::Jail;

#[derive(Debug, Clone)]
pub(super) struct Settings {
    pub max_file_bytes: u64,
    pub max_total_bytes: u64,
    pub max_entries: usize,
    pub excluded: Vec<PathBuf>,
    pub redactor: Redactor,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_file_bytes: 16 << 20,
            max_total_bytes: 4 << 30,
            max_entries: 500_000,
            excluded: Vec::new(),
            redactor: Redactor::new(),
        }
    }
}

impl Settings {
    /// Gives each excluded path from the root, and adds the store's folder if that is in the workspace.
    pub fn resolve_exclusions(mut self, store: &dyn Store, jail: &Jail) -> io::Result<Self> {
        if store.folder() == Some(jail.root()) {
            let text = "the store's folder is the workspace itself; keep the store outside it";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, text));
        }
        let from_root = |path: &Path| {
            let path = jail.root().join(path);
            let resolved = path.canonicalize().unwrap_or(path);
            Some(resolved.strip_prefix(jail.root()).ok()?.to_owned())
        };
        let paths = self
            .excluded
            .iter()
            .map(PathBuf::as_path)
            .chain(store.folder());
        self.excluded = paths.filter_map(from_root).collect();
        Ok(self)
    }
}
