//! A spec's paths, resolved against the real file system.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::process::error::SandboxError;
use crate::process::report::Tier;
use crate::process::spec::{SandboxSpec, WorkspaceMode};

/// Where the sandbox keeps its own files in a command's private root.
pub(in crate::process) const PRIVATE: &str = "/.sandbox";

/// Every path here is absolute, and was free of links when the sandbox was built.
#[derive(Debug)]
pub(in crate::process) struct Layout {
    pub workspace: PathBuf,
    /// The private folders, as the host sees them.
    pub home: PathBuf,
    pub tmp: PathBuf,
    pub readable: BTreeSet<PathBuf>,
    pub writable: BTreeSet<PathBuf>,
    /// Grants that were named through a link, as (name, real path).
    pub aliases: Vec<(PathBuf, PathBuf)>,
    /// These two also hold each path as it was named. It may not exist yet, so it is resolved for each command.
    pub read_only: BTreeSet<PathBuf>,
    pub masked: BTreeSet<PathBuf>,
}

impl Layout {
    /// `private` is the folder that holds the sandbox's own.
    pub fn resolve(root: &Path, private: &Path, spec: &SandboxSpec) -> Result<Self, SandboxError> {
        let workspace = root
            .canonicalize()
            .map_err(|error| SandboxError::path(root, error))?;
        let resolved = |path: &Path| {
            workspace
                .join(path)
                .canonicalize()
                .into_iter()
                .chain([workspace.join(path)])
        };
        let mut layout = Self {
            read_only: spec.read_only_paths().flat_map(resolved).collect(),
            masked: spec.masked_paths().flat_map(resolved).collect(),
            home: private.join("home"),
            tmp: private.join("tmp"),
            readable: BTreeSet::new(),
            writable: BTreeSet::new(),
            aliases: Vec::new(),
            workspace: workspace.clone(),
        };
        if let Some(mask) = layout
            .masked
            .iter()
            .find(|mask| workspace.starts_with(mask))
        {
            return Err(SandboxError::path(
                mask,
                "masking it would hide the whole workspace",
            ));
        }
        let writes = spec.workspace_mode() == WorkspaceMode::Write;
        let root = layout.grant(&workspace)?;
        if writes {
            layout.writable.insert(root);
        } else {
            layout.readable.insert(root);
        }
        for path in spec.write_grants() {
            let real = layout.grant(path)?;
            if !writes
                && workspace
                    .parent()
                    .is_some_and(|parent| parent.starts_with(&real))
            {
                return Err(SandboxError::path(
                    path,
                    "it holds the read-only workspace; grant less",
                ));
            }
            layout.writable.insert(real);
        }
        for path in spec.read_grants() {
            let real = layout.grant(path)?;
            if layout.is_writable(&real) {
                let advice =
                    "it is inside a writable folder; list it as a read-only path to protect it";
                return Err(SandboxError::path(path, advice));
            }
            layout.readable.insert(real);
        }
        Ok(layout)
    }

    fn grant(&mut self, path: &Path) -> Result<PathBuf, SandboxError> {
        let named = self.workspace.join(path);
        let real = named
            .canonicalize()
            .map_err(|error| SandboxError::path(path, error))?;
        if real.parent().is_none() {
            return Err(SandboxError::path(
                path,
                "it is the whole file system; name the folders needed",
            ));
        }
        if real.starts_with("/proc") {
            return Err(SandboxError::path(
                path,
                "commands always get a /proc, which no grant can change",
            ));
        }
        let mut folders_with_links = named
            .ancestors()
            .filter(|step| step.is_symlink())
            .filter_map(Path::parent);
        if folders_with_links.any(|folder| {
            folder
                .canonicalize()
                .is_ok_and(|folder| self.is_agents(&folder))
        }) {
            let advice =
                "it passes through a link that the agent could have made; name the real path";
            return Err(SandboxError::path(path, advice));
        }
        if named != real && !named.components().any(|part| part.as_os_str() == "..") {
            self.aliases.push((named, real.clone()));
        }
        Ok(real)
    }

    /// The workspace and every grant.
    pub fn granted(&self) -> impl Iterator<Item = &PathBuf> {
        self.readable.iter().chain(&self.writable)
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|folder| path.starts_with(folder))
    }

    fn is_agents(&self, path: &Path) -> bool {
        self.agents_folders().any(|folder| path.starts_with(folder))
    }

    /// Where the agent can write, by a command or by a file tool.
    pub fn agents_folders(&self) -> impl Iterator<Item = &Path> {
        let always = [&self.workspace, &self.home, &self.tmp];
        self.writable.iter().chain(always).map(PathBuf::as_path)
    }

    /// What a broker gives for `/dev/shm`.
    pub fn shm(&self) -> PathBuf {
        self.tmp.with_file_name("shm")
    }

    /// The home folder, as commands see it.
    pub fn home_in(&self, tier: Tier) -> PathBuf {
        if tier == Tier::Namespaces {
            Path::new(PRIVATE).join("home")
        } else {
            self.home.clone()
        }
    }

    /// The temporary folder, as commands see it.
    pub fn tmp_in(&self, tier: Tier) -> PathBuf {
        let usual = Path::new("/tmp");
        match tier {
            Tier::Namespaces if self.readable.contains(usual) || self.writable.contains(usual) => {
                Path::new(PRIVATE).join("tmp")
            }
            Tier::Namespaces => usual.to_owned(),
            Tier::Broker | Tier::Baseline | Tier::Unconfined => self.tmp.clone(),
        }
    }
}
