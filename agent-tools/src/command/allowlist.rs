//! Which program a model's `command` stands for.

use std::path::Path;

use agent_jail::process::{Program, ProgramError, Sandbox, Trust};

use super::failure::Failure;

const SHELLS: [&str; 14] = [
    "sh", "bash", "zsh", "fish", "ksh", "csh", "tcsh", "dash", "ash", "env", "xargs", "eval",
    "exec", "source",
];

pub(super) struct Allowlist {
    /// As resolved when the tool was made. It is these that run, whatever path a model writes.
    programs: Vec<Program>,
    /// Listed names that are shells, or lead to one.
    shells: Vec<String>,
}

impl Allowlist {
    pub(super) fn resolve(
        sandbox: &Sandbox,
        listed: &[String],
        trust: Trust,
    ) -> Result<Self, ProgramError> {
        let mut list = Self {
            programs: Vec::new(),
            shells: Vec::new(),
        };
        for entry in listed.iter().map(Path::new) {
            // Some are built-ins, with no file to resolve.
            let program = (!is_shell(entry))
                .then(|| sandbox.program(entry, trust))
                .transpose()?;
            match program.filter(|program| !is_shell(program.real_path())) {
                Some(program) if list.programs.contains(&program) => {}
                Some(program) => list.programs.push(program),
                None => list.shells.push(name(entry).into()),
            }
        }
        Ok(list)
    }

    /// The names to show to a model.
    pub(super) fn names(&self) -> String {
        let names: Vec<_> = self
            .programs
            .iter()
            .map(|program| name(program.path()))
            .collect();
        if names.is_empty() {
            "(none)".into()
        } else {
            names.join(", ")
        }
    }

    /// Finds a program by its bare name, or by an absolute path to the same file. This blocks.
    ///
    /// A path must end in the listed name too, since one file can be many programs, as rustup and BusyBox are.
    pub(super) fn find(&self, command: &str) -> Result<&Program, Failure> {
        let path = Path::new(command);
        if self.programs.is_empty() && self.shells.is_empty() {
            return Err(Failure::Disabled);
        }
        if is_shell(path) || self.shells.iter().any(|shell| shell == name(path)) {
            return Err(Failure::Shell(name(path).into()));
        }
        let leads_to =
            |file: &Path| path.is_absolute() && path.canonicalize().is_ok_and(|real| real == file);
        let mut same_name = self
            .programs
            .iter()
            .filter(|program| name(program.path()) == name(path));
        same_name
            .find(|program| !command.contains('/') || leads_to(program.real_path()))
            .ok_or_else(|| Failure::NotAllowed(self.names()))
    }

    /// The one spelling of `command`: its bare name if that finds the same program, or else its listed path. This blocks.
    pub(super) fn shortest_name(&self, command: String) -> String {
        let Ok(program) = self.find(&command) else {
            return command;
        };
        let bare = name(program.path());
        match self.listed(bare) == Some(program) {
            true => bare.to_owned(),
            false => program.path().to_str().map_or(command, str::to_owned),
        }
    }

    /// The program that has this bare name or this listed path.
    pub(super) fn listed(&self, command: &str) -> Option<&Program> {
        self.programs
            .iter()
            .find(|program| name(program.path()) == command || program.path() == Path::new(command))
    }
}

pub(super) fn name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

fn is_shell(path: &Path) -> bool {
    SHELLS.contains(&name(path))
}
