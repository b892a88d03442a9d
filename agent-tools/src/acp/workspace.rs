//! A session's folder, as the editor spells it and as it really is.

use std::path::{Component, Path, PathBuf};

use super::error::{Result, invalid};
use crate::files::blocking;

#[derive(Debug, Clone)]
pub(super) struct Workspace {
    /// The editor knows its files by paths under this one.
    named: PathBuf,
    real: PathBuf,
}

impl Workspace {
    pub async fn find(cwd: PathBuf) -> Result<Self> {
        if !cwd.is_absolute() {
            return Err(invalid(format!(
                "`cwd` must be an absolute path, and {cwd:?} is not"
            )));
        }
        blocking(move || match cwd.canonicalize() {
            Ok(real) if real.is_dir() => Ok(Self { named: cwd, real }),
            Ok(_) => Err(invalid(format!(
                "`cwd` must be a folder, and {cwd:?} is not"
            ))),
            Err(cause) => Err(invalid(format!("cannot open the `cwd` {cwd:?}: {cause}"))),
        })
        .await
    }

    pub fn real(&self) -> &Path {
        &self.real
    }

    /// `path` from the root, if by its spelling it is in the workspace.
    pub fn relative(&self, path: &Path) -> Option<PathBuf> {
        let beneath = |root: &PathBuf| path.strip_prefix(root).ok();
        let path = beneath(&self.named).or(beneath(&self.real)).unwrap_or(path);
        let steps = path.components().filter(|step| *step != Component::CurDir);
        let names = steps.map(|step| matches!(step, Component::Normal(_)).then_some(step));
        names.collect()
    }

    /// `path` as the editor knows it, if by its spelling it is in the workspace.
    pub fn absolute(&self, path: &str) -> Option<PathBuf> {
        let relative = self.relative(path.as_ref())?;
        Some(self.named.iter().chain(&relative).collect())
    }
}
