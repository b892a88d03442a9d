//! Finds a manifest's programs among its candidates. `PATH` plays no part.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use agent_jail::process::{Program, ProgramError, Trust};

use super::manifest::{Executable, Installer};

/// A trusted program, with the folder that it needs beside it.
#[derive(Debug, Clone)]
pub(super) struct Installed {
    pub program: Program,
    pub runtime_root: Option<PathBuf>,
}

/// The first candidate that is trusted, or else why the first one that exists is not.
pub(super) fn find(
    name: &str,
    executable: &Executable,
    home: Option<&Path>,
) -> Result<Installed, String> {
    let trust = match executable.trust {
        Installer::System => Trust::System,
        Installer::UserRuntime => Trust::UserRuntime,
    };
    let escaped_home = home
        .and_then(Path::to_str)
        .map(|home| PathBuf::from(glob::Pattern::escape(home)));
    let patterns = executable
        .candidates
        .iter()
        .filter_map(|path| expand(path, escaped_home.as_deref()).ok());
    let mut refusal = None;
    for path in patterns
        .filter_map(|pattern| glob::glob(pattern.to_str()?).ok())
        .flatten()
        .flatten()
    {
        match Program::at(path, trust) {
            Ok(program) if searches_path(&program) => {
                let path = program.path().display();
                refusal.get_or_insert(format!(
                    "{path} finds its interpreter through PATH; name a program that does not"
                ));
            }
            Ok(program) => {
                let runtime_root = runtime_root(&program, &executable.runtime_roots, home);
                return Ok(Installed {
                    program,
                    runtime_root,
                });
            }
            Err(ProgramError::NotFound { .. }) => {}
            Err(error) => refusal = refusal.or(Some(error.to_string())),
        }
    }
    Err(refusal.unwrap_or_else(|| {
        let places = executable.candidates.join(", ");
        let note = if home.is_none() && places.contains("~/") {
            " (the registry has no home folder)"
        } else {
            ""
        };
        format!("the program {name} is not at {places}{note}")
    }))
}

/// `path` with a leading `~/` replaced.
pub(super) fn expand(path: &str, home: Option<&Path>) -> Result<PathBuf, String> {
    match (path.strip_prefix("~/"), home) {
        (None, _) => Ok(path.into()),
        (Some(rest), Some(home)) => Ok(home.join(rest.trim_start_matches('/'))),
        (Some(_), None) => Err(format!("{path} needs a home folder; give the registry one")),
    }
}

/// Whether it is a script that begins like `#!/usr/bin/env node`.
fn searches_path(program: &Program) -> bool {
    let mut start = Vec::new();
    let _ = File::open(program.real_path()).and_then(|file| file.take(256).read_to_end(&mut start));
    let line = start
        .strip_prefix(b"#!")
        .unwrap_or_default()
        .trim_ascii_start();
    line.split(u8::is_ascii_whitespace)
        .next()
        .is_some_and(|interpreter| interpreter.ends_with(b"/env"))
}

/// Never the home folder or one above it, whatever they happen to be called.
fn runtime_root(program: &Program, names: &[String], home: Option<&Path>) -> Option<PathBuf> {
    let home = home.and_then(|home| home.canonicalize().ok());
    let is_root = |folder: &&Path| names.iter().any(|name| folder.ends_with(name));
    let root = program.real_path().ancestors().skip(1).find(is_root)?;
    (!home.is_some_and(|home| home.starts_with(root))).then(|| root.to_owned())
}
