//! Finds the toolchains that a user installed outside the system folders.

use std::path::{Path, PathBuf};
use std::{env, fs, io, mem};

use super::layout::Layout;
use crate::process::program::is_executable;
use crate::process::spec::SandboxSpec;
use crate::process::variables::Variables;

#[derive(Debug, Default)]
pub(in crate::process) struct Toolchains {
    readable: Vec<PathBuf>,
    pub search_path: Vec<PathBuf>,
    pub env: Variables,
    /// The crates that cargo has already downloaded.
    cargo_registry: Option<PathBuf>,
}

impl Toolchains {
    pub fn from_env() -> Self {
        let home = env::home_dir().and_then(|home| home.canonicalize().ok());
        let folder = |variable: &str, default: &str| {
            let named = env::var_os(variable)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from);
            named
                .or_else(|| Some(home.as_ref()?.join(default)))?
                .canonicalize()
                .ok()
        };
        let mut found = Self::default();
        if let Some(rustup) = folder("RUSTUP_HOME", ".rustup") {
            found.env.set("RUSTUP_HOME", &rustup);
            found.readable.push(rustup);
        }
        // Not the whole of cargo's folder, which also holds registry tokens.
        if let Some(cargo) = folder("CARGO_HOME", ".cargo") {
            found.add(&cargo.join("bin"), &[""]);
            found.cargo_registry = cargo.join("registry").canonicalize().ok();
            found.readable.extend(found.cargo_registry.clone());
        }
        if let Some(pyenv) = folder("PYENV_ROOT", ".pyenv") {
            found.env.set("PYENV_ROOT", &pyenv);
            found.add(&pyenv, &["shims", "bin"]);
        }
        // A prefix shared with other software, such as `~/.local`, holds the user's data too.
        let is_shared = |prefix: &Path| {
            prefix.starts_with("/usr")
                || home
                    .iter()
                    .any(|home| home.join(".local").starts_with(prefix))
        };
        if let Some(node) = node_prefix_from_env().filter(|prefix| !is_shared(prefix)) {
            found.add(&node, &["bin"]);
        }
        for choice in ["RUSTUP_TOOLCHAIN", "PYENV_VERSION"] {
            if let Some(value) = env::var_os(choice) {
                found.env.set(choice, value);
            }
        }
        found
    }

    /// Grants the folders, and points the private home at cargo's downloads if commands have no network.
    pub fn install(&mut self, layout: &mut Layout, spec: &mut SandboxSpec) -> io::Result<()> {
        for folder in self.readable.drain(..) {
            if !layout.is_writable(&folder) {
                *spec = mem::take(spec).with_read_grant(&folder);
                layout.readable.insert(folder);
            }
        }
        if let Some(registry) = self
            .cargo_registry
            .as_ref()
            .filter(|_| spec.network().hosts().is_empty())
        {
            let cargo = layout.home.join(".cargo");
            fs::create_dir(&cargo)?;
            std::os::unix::fs::symlink(registry, cargo.join("registry"))?;
            self.env.set("CARGO_NET_OFFLINE", "true");
        }
        Ok(())
    }

    fn add(&mut self, root: &Path, program_folders: &[&str]) {
        if let Ok(root) = root.canonicalize() {
            self.search_path.extend(
                program_folders
                    .iter()
                    .map(|name| root.join(name).components().collect()),
            );
            self.readable.push(root);
        }
    }
}

/// The installation that the `node` on `PATH` belongs to, whichever version manager made it.
fn node_prefix_from_env() -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
    let node = folders
        .map(|folder| folder.join("node"))
        .find(|node| is_executable(node))?;
    let prefix = node.canonicalize().ok()?.parent()?.parent()?.to_owned();
    prefix.join("include/node").is_dir().then_some(prefix)
}
