//! Decides which paths are hidden from a command, and which are read-only to it.

#[cfg(target_os = "linux")]
mod covers;
mod git;
#[cfg(target_os = "linux")]
mod scan;
#[cfg(target_os = "linux")]
mod visit;

use std::fs;

use super::error::SandboxError;
use super::plan::{Layout, Restrictions, System};
use super::spec::{SandboxSpec, WorkspaceMode};
use crate::fs::Jail;

#[derive(Debug)]
pub(super) struct Hiding {
    jail: Jail,
    #[cfg(target_os = "linux")]
    scanner: std::sync::Mutex<scan::Scanner>,
}

impl Hiding {
    /// Adds the repository's folders to `layout`, and configures git in its home.
    pub fn new(jail: &Jail, spec: &SandboxSpec, layout: &mut Layout) -> Result<Self, SandboxError> {
        let commits = spec.workspace_mode() == WorkspaceMode::Write && spec.git_commits();
        for folder in git::folders(&layout.workspace) {
            if commits {
                let controls = git::CONTROLS.map(|name| folder.join(name));
                layout.read_only.extend(controls);
                layout.writable.insert(folder);
            } else if layout.is_writable(&folder) {
                layout.read_only.insert(folder);
            } else {
                layout.readable.insert(folder);
            }
        }
        fs::write(layout.home.join(".gitconfig"), git::config())
            .map_err(SandboxError::os("configure git"))?;
        Ok(Self {
            jail: jail.clone(),
            #[cfg(target_os = "linux")]
            scanner: Default::default(),
        })
    }

    /// Called once before each command, in every tier.
    pub fn command_starts(&self, _: &Layout) -> Result<(), SandboxError> {
        Ok(())
    }

    /// Called for each attempt to start a command, in the tiers that can enforce the answer.
    #[cfg(target_os = "linux")]
    pub fn restrictions(
        &self,
        layout: &Layout,
        system: &System,
    ) -> Result<Restrictions, SandboxError> {
        let scanner = self.scanner.lock();
        let mut scanner = scanner.unwrap_or_else(std::sync::PoisonError::into_inner);
        let paths = covers::find(&self.jail, layout, system, &mut scanner)?;
        let names = paths.keys().filter_map(|path| path.file_name());
        let rules = git::rules_for(names.filter(|name| self.jail.deny_list().denies(name)));
        let files = rules.map(|rules| (git::RULES.into(), rules.into_bytes().into()));
        Ok(Restrictions {
            paths,
            files: files.into_iter().collect(),
            env: Default::default(),
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn restrictions(&self, _: &Layout, _: &System) -> Result<Restrictions, SandboxError> {
        Ok(Restrictions::default())
    }

    /// Called once for each `command_starts` that succeeded. Gives notes for the model.
    pub fn command_ended(&self, _: &Layout, _left_running: bool) -> Vec<String> {
        Vec::new()
    }

    /// Called when the last process that a command left running is gone. Gives notes for the model.
    pub fn job_ended(&self, _: &Layout) -> Vec<String> {
        Vec::new()
    }
}
