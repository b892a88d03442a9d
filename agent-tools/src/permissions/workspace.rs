//! Turns a call's effects into parts, with each path and program in its one spelling. All of this blocks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use agent_core::tool::Effect;
use agent_jail::fs::{FileKind, Jail};
use agent_jail::process::{Sandbox, Tier, Trust};

use super::part::{Command, Part, Place};
use super::prefix::spelling_of;
use super::routine;
use super::shell::{self, Candidates, Step, Word, normalized};
use crate::files::name_of;

/// To read or write these changes no file.
const DEVICES: [&str; 5] = [
    "/dev/null",
    "/dev/stdout",
    "/dev/stderr",
    "/dev/zero",
    "/dev/urandom",
];

#[derive(Debug, Clone)]
pub(super) struct Workspace {
    pub jail: Jail,
    pub sandbox: Option<Sandbox>,
}

/// What is known of a tool beyond a call's effects.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ToolKind {
    /// It asks the policies about each path that it finds beneath a folder.
    Files,
    SubAgent,
    Other,
}

impl Workspace {
    pub fn parts(&self, effects: &[Effect], kind: ToolKind) -> Vec<Part> {
        let has_command = effects
            .iter()
            .any(|effect| matches!(effect, Effect::Command { .. }));
        let mut parts = Vec::new();
        for effect in effects {
            match effect {
                Effect::Read(path) => parts.push(Part::Read(
                    self.place_of_effect(path, kind == ToolKind::Files),
                )),
                Effect::Write(path) => parts.push(Part::Write(self.place_of_effect(path, false))),
                Effect::Connect(host) => parts.push(Part::Connect(host.clone())),
                Effect::Command { line, folder } => {
                    parts.extend(self.parts_of_script(line, folder))
                }
                Effect::Run(_) if has_command => {}
                Effect::Run(_) => parts.push(Part::RunUnknown),
                _ => parts.push(Part::Tool),
            }
        }
        match kind {
            _ if !effects.is_empty() => {}
            ToolKind::SubAgent => parts.push(Part::SubAgent),
            ToolKind::Files | ToolKind::Other => parts.push(Part::Tool),
        }
        parts
    }

    /// Where `path` leads, from the root, if there is something there.
    pub fn existing(&self, path: &Path) -> Option<String> {
        self.jail
            .entry(path)
            .ok()
            .map(|entry| name_of(entry.path()))
    }

    /// `path` from the root, if as text it lies inside.
    fn inside(&self, path: &Path) -> Option<String> {
        let path = normalized(&self.jail.root().join(path));
        path.strip_prefix(self.jail.root()).ok().map(name_of)
    }

    /// A tool has resolved the links, unless the path leads nowhere.
    fn place_of_effect(&self, path: &str, is_alone: bool) -> Place {
        let is_folder = |path: &str| {
            self.jail
                .entry(path)
                .is_ok_and(|it| it.kind() == FileKind::Directory)
        };
        match self.inside(path.as_ref()) {
            Some(path) if !is_alone && is_folder(&path) => Place::Tree(path),
            Some(path) => Place::Path(path),
            None => Place::Outside(path.into()),
        }
    }

    fn parts_of_script(&self, script: &str, folder: &str) -> Vec<Part> {
        let mut parts = Vec::new();
        for step in shell::steps(script, folder) {
            match step {
                Step::Read(file, folders) => {
                    parts.extend(self.redirection(Part::Read, &file, &folders))
                }
                Step::Write(file, folders) => {
                    parts.extend(self.redirection(Part::Write, &file, &folders))
                }
                Step::Set { name, value } => parts.push(Part::Set { name, value }),
                Step::Unclear(cause) => parts.push(Part::Unclear(cause)),
                Step::Run {
                    words,
                    is_incidental,
                    folders,
                } => parts.extend(self.run(&words, is_incidental, &folders)),
            }
        }
        // If every command is incidental, they are the point of the call and each needs a rule.
        if !parts
            .iter()
            .any(|part| matches!(part, Part::Run(command) if !command.is_incidental))
        {
            let mut has_command = false;
            for part in &mut parts {
                if let Part::Run(command) = part {
                    command.is_incidental = false;
                    has_command = true;
                }
            }
            if !has_command && !parts.iter().any(|part| matches!(part, Part::Unclear(_))) {
                parts.extend(self.run(&[Word::Known(":".into())], false, &None));
            }
        }
        parts
    }

    fn redirection(&self, part: fn(Place) -> Part, file: &Word, folders: &Candidates) -> Vec<Part> {
        let unknown = || Place::Unknown(file.known().map_or_else(|| file.to_string(), Into::into));
        let Some(text) = file.known() else {
            return vec![part(unknown())];
        };
        // Bash itself opens a socket for these.
        if let Some(address) = text
            .strip_prefix("/dev/tcp/")
            .or(text.strip_prefix("/dev/udp/"))
        {
            return vec![Part::Connect(
                address.split('/').next().unwrap_or_default().into(),
            )];
        }
        let Some(paths) = joined(folders, text) else {
            return vec![part(unknown())];
        };
        let mut places = Vec::new();
        for path in paths {
            if DEVICES.iter().any(|device| path == Path::new(device)) {
                continue;
            }
            let slot = || self.jail.slot(&path).ok().map(|slot| name_of(slot.path()));
            match self.existing(&path).or_else(slot) {
                Some(found) => places.push(Place::Path(found)),
                None if self.is_temporary(&path) => {}
                // The jail refuses it, but a command may get further. Its name can still be denied.
                None => places.extend(
                    self.inside(&path)
                        .map(Place::Path)
                        .into_iter()
                        .chain([unknown()]),
                ),
            }
        }
        places.into_iter().map(part).collect()
    }

    /// Whether `path` stays in the temporary folder that only the agent's commands see.
    fn is_temporary(&self, path: &Path) -> bool {
        let Some(sandbox) = &self.sandbox else {
            return false;
        };
        let Ok((name, jail)) = sandbox.temporary_folder() else {
            return false;
        };
        // The broker leads `/tmp` there too, but for some of the entries that it really has.
        let is_led_there = |rest: &&Path| {
            let is_absent = |entry| Path::new("/tmp").join(entry).symlink_metadata().is_err();
            sandbox.report().tier() == Tier::Broker && rest.iter().next().is_some_and(is_absent)
        };
        let aliased = || path.strip_prefix("/tmp").ok().filter(is_led_there);
        let rest = path.strip_prefix(name).ok().or_else(aliased);
        self.inside(path).is_none() && rest.is_some_and(|rest| jail.slot(rest).is_ok())
    }

    fn run(&self, words: &[Word], is_incidental: bool, folders: &Candidates) -> Vec<Part> {
        let Some((written, arguments)) = words.split_first() else {
            return Vec::new();
        };
        let written = written.start();
        let program = self.program(written, folders);
        let is_incidental = is_incidental && program.as_ref().is_some_and(|it| !it.contains('/'));
        let is_routine = program
            .as_ref()
            .is_some_and(|it| routine::subcommands(it, arguments).is_some());
        let command = Command {
            program,
            written: written.into(),
            targets: self.targets(written, folders),
            arguments: arguments.into(),
            is_incidental,
        };
        let named = arguments
            .iter()
            .filter(|_| !is_incidental)
            .flat_map(|word| self.named(word, is_routine, folders));
        [Part::Run(command)]
            .into_iter()
            .chain(named.map(|part| Part::Named(part.into())))
            .collect()
    }

    /// The one spelling of a program. A path to the file that the bare name finds is that name.
    fn program(&self, written: &str, folders: &Candidates) -> Option<String> {
        let Some((_, name)) = written.rsplit_once('/') else {
            return Some(written.into());
        };
        let trusted = |program: &str| {
            let program = self
                .sandbox
                .as_ref()?
                .program(program, Trust::UserRuntime)
                .ok()?;
            Some(program.real_path().to_owned())
        };
        if trusted(written).is_some_and(|file| trusted(name) == Some(file)) {
            return Some(name.into());
        }
        // Only the folder is resolved, since one file can be many programs, each known by its name.
        let spelling = |path: PathBuf| match self.in_folder(&path) {
            Some(found) => Some(spelling_of(&found)),
            None if path.iter().any(|step| step == "..") => None,
            None => Some(spelling_of(&normalized(&path).to_string_lossy())),
        };
        let spellings: BTreeSet<_> = joined(folders, written)?
            .into_iter()
            .map(spelling)
            .collect();
        (spellings.len() == 1).then(|| spellings.into_iter().next()?)?
    }

    /// Where a program's path leads, also outside the workspace.
    fn targets(&self, written: &str, folders: &Candidates) -> Vec<String> {
        let paths = joined(folders, written).filter(|_| written.contains('/'));
        let files = paths
            .iter()
            .flatten()
            .flat_map(|path| self.jail.root().join(path).canonicalize());
        files.map(|file| name_of(&file)).collect()
    }

    /// The files or the host that an argument names, as in `a.txt`, `--file=a.txt` and `src/*.rs`.
    ///
    /// A [routine] is taken to read them. Any other command may change or create them.
    fn named(&self, word: &Word, is_routine: bool, folders: &Candidates) -> Vec<Part> {
        let text = match word {
            Word::Known(text) => text,
            Word::One(start) | Word::Many(start) => {
                start.rsplit_once('/').map_or("", |(folder, _)| folder)
            }
        };
        let value = text.split_once('=').map(|(_, value)| value);
        let mut parts = Vec::new();
        for text in [text].into_iter().chain(value).filter(|it| !it.is_empty()) {
            let url = text
                .contains("://")
                .then(|| url::Url::parse(text).ok())
                .flatten();
            if let Some(host) = url.as_ref().and_then(url::Url::host_str) {
                parts.push(Part::Connect(host.into()));
                break;
            }
            let may_be_new = text.contains(['/', '.']) && !text.contains(char::is_whitespace);
            // The root is the best guess at a folder that is not known.
            for path in joined(folders, text).unwrap_or_else(|| [text.into()].into()) {
                let found = self.existing(&path);
                parts.extend(match is_routine {
                    true => found.map(Place::Path).map(Part::Read),
                    false if may_be_new => found
                        .or_else(|| self.in_folder(&path))
                        .map(Place::Path)
                        .map(Part::Write),
                    false => found.map(Place::Path).map(Part::Write),
                });
            }
        }
        parts
    }

    /// `path` from the root with only its folder resolved, if that exists.
    fn in_folder(&self, path: &Path) -> Option<String> {
        let folder = self.existing(&Path::new(".").join(path.parent()?))?;
        Some(name_of(&normalized(
            &Path::new(&folder).join(path.file_name()?),
        )))
    }
}

/// `path` from each of the folders, unless that depends on one that is not known.
fn joined(folders: &Candidates, path: &str) -> Option<BTreeSet<PathBuf>> {
    match path.starts_with('/') {
        true => Some([path.into()].into()),
        false => Some(
            folders
                .as_ref()?
                .iter()
                .map(|folder| folder.join(path))
                .collect(),
        ),
    }
}
