//! Carries the folder and the exported variables from one bash to the next.
//!
//! Each call has a fresh bash, so nothing that it does can wedge the next. That bash lists its state on the pipe
//! that was its standard error, once at the start and again at the end. Only the difference is kept, so the
//! variables that the sandbox sets stay current.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agent_core::text::Redactor;
use agent_jail::process::{Command, Program};
use serde::{Deserialize, Serialize};

/// The kernel takes 128 KiB in one variable.
const MAX_CHANGES: usize = 120 * 1024;
/// Room for both lists of the largest state that is kept.
pub(super) const MAX_LISTING: usize = 1 << 20;

// These scripts are passed in variables, so `pgrep -f` does not match them. Together they are one line, so the line
// numbers in errors are those of the model's command.
const START: &str = "export -n __shell_script __shell_command __shell_folder __shell_changes; ";
const LIST_FIRST: &str = r"exec 254>&2; { printf '\0'; declare -px; } >&254; ";
/// A command that was meant for a folder that is gone must not run in another, so it gets a removed one.
const RESTORE: &str = concat!(
    r#"exec 2>&1; if [[ $__shell_folder ]] && ! cd -- "$__shell_folder" 2>/dev/null; then "#,
    r#"cd -- "$(mktemp -d)" && rmdir -- "$PWD" || exit; fi; "#,
    r#"eval "$__shell_changes" 2>/dev/null; "#,
);
const RUN: &str = r#"eval -- "$__shell_command""#;
/// The trap is for `exit` and `set -e`, and the last call for a command that sets a trap of its own.
const RUN_AND_LIST: &str = concat!(
    r"__shell_list() { [[ ${__shell_listed-} ]] && return 0; __shell_listed=1; builtin printf '\0'; ",
    r"if [[ ${PWD-} -ef . ]]; then builtin pwd; else builtin pwd -P || :; fi; ",
    r"builtin printf '\0'; builtin declare -px; builtin printf '\0'; } >&254; ",
    r"trap '{ __shell_list; } 2>/dev/null' EXIT; ",
    r#"eval -- "$__shell_command"; "#,
    r#"{ __shell_status=$?; builtin set +x; __shell_list; } 2>/dev/null; builtin exit "$__shell_status""#,
);

/// How a call's bash differs from a fresh one.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct State {
    folder: Option<PathBuf>,
    /// Commands for bash, as it wrote them.
    changes: Vec<u8>,
}

/// A [`State`] as a run may store it.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Storable {
    folder: Option<String>,
    changes: String,
}

impl From<Storable> for State {
    fn from(stored: Storable) -> Self {
        Self {
            folder: stored.folder.map(PathBuf::from),
            changes: stored.changes.into(),
        }
    }
}

impl State {
    /// Leaves out what is not UTF-8, and variables that hold a secret. Masking could miss one behind bash's quoting.
    pub fn storable(&self, redactor: &Redactor) -> Storable {
        let is_harmless = |line: &&str| {
            let mut spellings = [(*line).to_owned(), unescaped(line)].into_iter();
            spellings.all(|text| redactor.secrets_in(&text).is_empty())
        };
        let mut quoting = Quoting::default();
        let lines = self
            .changes
            .split_inclusive(|byte| quoting.ends_line(*byte));
        let lines = lines.filter_map(|line| std::str::from_utf8(line).ok());
        Storable {
            folder: self.folder().and_then(Path::to_str).map(Into::into),
            changes: lines.filter(is_harmless).collect(),
        }
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// The same variables, in another folder.
    pub fn in_folder(&self, folder: Option<PathBuf>) -> Self {
        Self {
            folder,
            changes: self.changes.clone(),
        }
    }

    /// Runs `script` in this state, and writes the listing for [`update`](Self::update) to the standard error.
    pub fn foreground(&self, bash: &Program, script: &str) -> Command {
        self.command(bash, script, &[START, LIST_FIRST, RESTORE, RUN_AND_LIST])
    }

    /// Runs `script` in this state.
    pub fn background(&self, bash: &Program, script: &str) -> Command {
        self.command(bash, script, &[START, RESTORE, RUN])
    }

    fn command(&self, bash: &Program, script: &str, steps: &[&str]) -> Command {
        Command::new(bash)
            .args(["-c", r#"eval "$__shell_script""#, "bash"])
            .env("SHELL", bash.path())
            .env("__shell_script", steps.concat())
            .env("__shell_command", script)
            .env("__shell_folder", self.folder().unwrap_or("".as_ref()))
            .env("__shell_changes", OsStr::from_bytes(&self.changes))
    }

    /// Takes on the state in which a bash ended, if it got to list that. Gives notes for the model.
    pub fn update(&mut self, listing: &[u8]) -> Vec<String> {
        let too_large = || {
            let limit = MAX_CHANGES / 1024;
            format!(
                "This call's variables were not kept, as they exceed {limit} KiB. Keep long text in a file."
            )
        };
        if listing.len() >= MAX_LISTING {
            return vec![too_large()];
        }
        let parts: Vec<_> = listing.split(|byte| *byte == 0).collect();
        let [_warnings, first, folder, last, _, ..] = parts[..] else {
            return Vec::new();
        };
        let mut notes = Vec::new();
        self.folder = folder
            .strip_suffix(b"\n")
            .map(|path| OsStr::from_bytes(path).into());
        if self.folder.is_none() {
            notes.push(
                "The shell's folder is gone, so the next call starts in the working directory."
                    .into(),
            );
        }
        match changes(&declarations(first), &declarations(last)) {
            changes if changes.len() > MAX_CHANGES => notes.push(too_large()),
            changes => self.changes = changes,
        }
        notes
    }
}

/// A declaration without the escapes that bash writes, for all but control characters.
fn unescaped(declaration: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = declaration.as_bytes();
    loop {
        rest = match rest {
            [
                b'\\',
                a @ b'0'..=b'3',
                b @ b'0'..=b'7',
                c @ b'0'..=b'7',
                rest @ ..,
            ] => {
                bytes.push((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'));
                rest
            }
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
        };
    }
}

/// The commands that declare variables, by name.
type Declarations<'a> = BTreeMap<&'a [u8], &'a [u8]>;

fn changes(before: &Declarations<'_>, after: &Declarations<'_>) -> Vec<u8> {
    let mut script = Vec::new();
    for name in before.keys().filter(|name| !after.contains_key(*name)) {
        script.extend([b"unset -v ", *name, b"\n"].concat());
    }
    for (name, declaration) in after {
        if before.get(name) != Some(declaration) {
            script.extend(*declaration);
        }
    }
    script
}

/// Splits what `declare -px` wrote, less the variables that each bash sets for itself.
fn declarations(listing: &[u8]) -> Declarations<'_> {
    let mut found = Declarations::new();
    let mut quoting = Quoting::default();
    for declaration in listing.split_inclusive(|byte| quoting.ends_line(*byte)) {
        let words = declaration.split(|byte| b"=\n".contains(byte)).next();
        let name = words.and_then(|words| words.rsplit(|byte| *byte == b' ').next());
        let is_bashs = |name: &&[u8]| {
            matches!(*name, b"PWD" | b"SHLVL" | b"_") || name.starts_with(b"__shell_")
        };
        found.extend(
            name.filter(|name| !is_bashs(name))
                .map(|name| (name, declaration)),
        );
    }
    found
}

/// Bash quotes a value as `"…"` or `$'…'`. Older versions leave its line breaks as they are.
#[derive(Default)]
struct Quoting {
    open: Option<u8>,
    is_escaped: bool,
}

impl Quoting {
    fn ends_line(&mut self, byte: u8) -> bool {
        match (byte, self.open) {
            _ if self.is_escaped => self.is_escaped = false,
            (b'\\', _) => self.is_escaped = true,
            (b'"' | b'\'', None) => self.open = Some(byte),
            (_, Some(quote)) if byte == quote => self.open = None,
            (b'\n', None) => return true,
            _ => {}
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_changed_is_kept_however_it_is_quoted() {
        let first = "declare -x GONE=\"1\"\ndeclare -x PWD=\"/a\"\ndeclare -x SAME=\"it's\"\n";
        let new =
            "declare -x A=\"x\\\"\ndeclare -x SAME=y\"\ndeclare -rx B=$'\\'\"\\n'\ndeclare -x C\n";
        let last = format!("{new}declare -x PWD=\"/b\"\ndeclare -x SAME=\"it's\"\n");
        let mut state = State::default();
        let notes = state.update(format!("warning\0{first}\0/b\n\0{last}\0").as_bytes());
        assert_eq!((state.folder(), notes.len()), (Some(Path::new("/b")), 0));
        assert_eq!(state.changes, format!("unset -v GONE\n{new}").as_bytes());
    }

    #[test]
    fn a_secret_is_not_stored_however_bash_has_quoted_it() {
        let redactor = Redactor::new();
        redactor.register("pa$s\\wörd-1");
        let harmless = "unset -v GONE\ndeclare -x PLAIN=\"a\nb\"\n";
        let secret = "declare -x A=\"pa\\$s\\\\wörd-1\"\ndeclare -x B=$'pa$s\\\\w\\303\\266rd-1'\n";
        let state = State {
            folder: None,
            changes: format!("{secret}{harmless}").into(),
        };
        assert_eq!(state.storable(&redactor).changes, harmless);
    }

    #[test]
    fn a_listing_that_was_cut_short_changes_nothing() {
        let listing = b"\0declare -x A=\"1\"\n\0/b\n\0declare -x A=\"2\"\n\0";
        for length in 0..listing.len() {
            let mut state = State::default();
            assert!(state.update(&listing[..length]).is_empty());
            assert_eq!(state, State::default());
        }
    }
}
