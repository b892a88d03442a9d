//! The handle that starts commands.

use std::path::{Path, PathBuf};

use super::command::Command;
use super::error::SandboxError;
use super::program::{Program, ProgramError, Trust, is_executable};
use super::report::Report;
use super::runner::Runner;
use super::running::child::Child;
use super::running::egress::Route;
use super::spec::SandboxSpec;
use crate::fs::{Jail, JailError};

/// The authority to run commands in one workspace. Clones share it, and may run commands at the same time.
///
/// An idle sandbox has no thread or process. Its commands share a private home and temporary folder, which
/// are removed when the last clone and the last command are gone.
#[derive(Debug, Clone)]
pub struct Sandbox(pub(super) Runner);

impl Sandbox {
    /// What is enforced on this machine, and what is not.
    pub fn report(&self) -> &Report {
        &self.0.report
    }

    /// What commands may reach, with the toolchains among the read grants.
    pub fn spec(&self) -> &SandboxSpec {
        &self.0.shared.plan.spec
    }

    /// The workspace.
    pub fn jail(&self) -> &Jail {
        &self.0.shared.jail
    }

    /// The path that commands have as `TMPDIR`, and a jail on that folder with the workspace's deny list.
    pub fn temporary_folder(&self) -> Result<(PathBuf, Jail), JailError> {
        let layout = &self.0.shared.plan.layout;
        let jail = Jail::open(&layout.tmp)?.with_deny_list(self.jail().deny_list().clone());
        Ok((layout.tmp_in(self.report().tier()), jail))
    }

    /// Resolves a program, by an absolute path or by a name in the toolchain and system folders.
    ///
    /// The first one that `trust` allows wins, and never one from a place where the agent can write. This
    /// examines a few paths, so it belongs with [`build`](super::SandboxBuilder::build) rather than with each command.
    pub fn program(&self, name: impl AsRef<Path>, trust: Trust) -> Result<Program, ProgramError> {
        let name = name.as_ref();
        let plan = &self.0.shared.plan;
        let check = |path: PathBuf| {
            let program = Program::at(path, trust)?;
            program
                .outside(plan.layout.agents_folders())
                .map(|()| program)
        };
        if name.file_name() != Some(name.as_os_str()) {
            return check(name.to_owned());
        }
        let candidates = plan.search_path.iter().map(|folder| folder.join(name));
        let mut verdicts = candidates.filter(|path| is_executable(path)).map(check);
        let first = verdicts.next().ok_or_else(|| {
            let folders: Vec<_> = plan
                .search_path
                .iter()
                .map(|folder| folder.to_string_lossy())
                .collect();
            let reason = format!(
                "it is not in {}; give its absolute path",
                folders.join(", ")
            );
            ProgramError::NotFound {
                program: name.to_owned(),
                reason,
            }
        })?;
        first.or_else(|refusal| verdicts.find_map(Result::ok).ok_or(refusal))
    }

    /// Starts a command. The runtime needs its I/O driver, and its timer too if there is an allowlist.
    ///
    /// Nothing blocks the runtime: each command is started and watched by a thread of its own.
    pub async fn spawn(&self, command: Command) -> Result<Child, SandboxError> {
        self.0.spawn(command, &Route::default(), None).await
    }
}
