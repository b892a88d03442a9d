//! What commands may reach, as plain data. Nothing here enforces it.

mod checks;
mod environment;
mod layout;
mod restrictions;
mod system;
mod toolchains;

use std::fs;
use std::path::{Path, PathBuf};

pub(super) use self::checks::{check_command, check_spec};
pub(super) use self::environment::PROXY_PORT;
pub(super) use self::layout::{Layout, PRIVATE};
pub(super) use self::restrictions::{
    HIDDEN_FILE, HIDDEN_FOLDER, NOTICE, PrivateFile, Restriction, Restrictions, check_count,
};
pub(super) use self::system::{DEVICES, PROCESSORS, System};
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

    /// Whether `path` lies in a system folder, the workspace or a grant.
    pub fn is_readable(&self, path: &Path) -> bool {
        let mut folders = self.system.folders.iter().chain(self.layout.granted());
        folders.any(|folder| path.starts_with(folder))
    }

    pub fn has_proxy(&self) -> bool {
        !self.spec.network().hosts().is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::program::{Program, Trust};

    /// A workspace, and the folder of private ones, beside a system that has only `/usr`.
    fn plan(top: &Path, spec: SandboxSpec) -> Plan {
        fs::create_dir_all(top.join("work")).unwrap();
        fs::create_dir_all(top.join("private/home")).unwrap();
        let layout = Layout::resolve(&top.join("work"), &top.join("private"), &spec).unwrap();
        let system = System {
            folders: vec!["/usr".into()],
            ..System::default()
        };
        Plan::new(spec, layout, system, Toolchains::default()).unwrap()
    }

    #[test]
    fn only_the_system_the_workspace_and_the_grants_are_readable() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        fs::create_dir(top.join("sdk")).unwrap();
        let plan = plan(&top, SandboxSpec::new().with_read_grant("../sdk"));
        let paths = ["/usr/bin/x", "work/x", "sdk/x", "/usr2/x", "sdk2/x", "x"];
        let readable = paths.map(|path| plan.is_readable(&top.join(path)));
        assert_eq!(readable, [true, true, true, false, false, false]);
    }

    #[test]
    fn a_commands_variables_go_over_the_restrictions_and_those_over_the_plans() {
        let top = tempfile::tempdir().unwrap();
        let plan = plan(top.path(), SandboxSpec::new());
        let mut restrictions = Restrictions::default();
        restrictions.env.set("PAGER", "restricted");
        restrictions.env.set("EDITOR", "restricted");
        let program = Program::at("/bin/sh", Trust::UserRuntime).unwrap();
        let command = Command::new(&program)
            .env("EDITOR", "own")
            .current_dir("sub");

        let complete = plan.complete(&command, Tier::Namespaces, &restrictions);
        let value = |name| complete.env.iter().find(|(it, _)| *it == name).unwrap().1;
        let values = ["TMPDIR", "TERM", "PAGER", "EDITOR"].map(value);
        assert_eq!(values, ["/tmp", "dumb", "restricted", "own"]);
        assert_eq!(complete.current_dir, plan.layout.workspace.join("sub"));
    }
}
