//! What commands may reach, as plain data. Nothing here enforces it.

mod checks;
mod environment;
mod layout;
mod restrictions;
mod system;
mod toolchains;

use std::fs;
use std::path::PathBuf;

pub(super) use self::checks::{check_command, check_spec};
pub(super) use self::environment::PROXY_PORT;
pub(super) use self::layout::{Layout, PRIVATE};
pub(super) use self::restrictions::{NOTICE, PrivateFile, Restriction, Restrictions, check_count};
pub(super) use self::system::{DEVICES, System};
pub(super) use self::toolchains::Toolchains;
use super::command::Command;
use super::error::SandboxError;
use super::report::Tier;
use super::spec::SandboxSpec;
use super::variables::Variables;

/// What holds for every command of a sandbox. [`Restrictions`] hold for one.
#[derive(Debug)]
pub(super) struct Plan {
    /// With the toolchains among the read grants.
    pub spec: SandboxSpec,
    pub layout: Layout,
    pub system: System,
    pub search_path: Vec<PathBuf>,
    env: Variables,
}

impl Plan {
    /// Adds the toolchains to the spec and the layout, and sets them up in the private home.
    pub fn new(
        mut spec: SandboxSpec,
        mut layout: Layout,
        system: System,
        mut toolchains: Toolchains,
    ) -> Result<Self, SandboxError> {
        toolchains
            .install(&mut layout, &mut spec)
            .map_err(SandboxError::os("link cargo's downloads"))?;
        fs::write(
            layout.home.join(".profile"),
            environment::profile(&toolchains),
        )
        .map_err(SandboxError::os("write the private home's profile"))?;
        let search_path = environment::search_path(&toolchains);
        let env = environment::for_commands(&spec, &search_path, toolchains.env);
        Ok(Self {
            spec,
            layout,
            system,
            search_path,
            env,
        })
    }

    /// The command as it is to be executed: in an absolute folder, and with all its variables.
    pub fn complete(&self, command: &Command, tier: Tier, restrictions: &Restrictions) -> Command {
        let tmp = self.layout.tmp_in(tier);
        let mut env = Variables::default();
        env.set("HOME", self.layout.home_in(tier));
        // Zsh keeps here-documents here, whatever `TMPDIR` says.
        env.set("TMPPREFIX", tmp.join("zsh"));
        env.set("TMPDIR", tmp);
        env.set_all(&self.env);
        env.set_all(&restrictions.env);
        env.set_all(&command.env);
        Command {
            env,
            current_dir: self.layout.workspace.join(&command.current_dir),
            ..command.clone()
        }
    }

    pub fn has_proxy(&self) -> bool {
        !self.spec.network().hosts().is_empty()
    }
}
