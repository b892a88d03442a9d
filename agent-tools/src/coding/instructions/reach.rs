//! The folders that a call works in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use agent_core::tool::Effect;
use agent_jail::fs::{FileKind, Jail};

/// Of one command. A longer one is mostly a document that it writes.
const MOST_WORDS: usize = 256;

/// Each folder below the root that holds something which `effects` touch, outer ones first.
pub(super) fn folders(jail: &Jail, effects: &[Effect]) -> BTreeSet<PathBuf> {
    let touched = effects.iter().flat_map(|effect| match effect {
        Effect::Read(path) | Effect::Write(path) => vec![PathBuf::from(path)],
        Effect::Command { line, folder, .. } => mentioned(jail, line, folder),
        _ => Vec::new(),
    });
    let innermost = touched.filter_map(|path| innermost_folder(jail, &path));
    let mut folders = BTreeSet::new();
    for folder in innermost {
        folders.extend(folder.ancestors().map(PathBuf::from));
    }
    folders.remove(Path::new(""));
    folders
}

/// The folder that a command starts in, and each of its words as a path.
///
/// A wrong guess only shows the model more or less guidance, so this needs no shell parser.
fn mentioned(jail: &Jail, line: &str, start: impl AsRef<Path>) -> Vec<PathBuf> {
    let is_separator = |c: char| c.is_whitespace() || ";&|<>()='\"`".contains(c);
    let words = line.split(is_separator).filter(|word| !word.is_empty());
    let mut folder = start.as_ref().to_owned();
    let mut paths = vec![folder.clone()];
    let mut previous = "";
    for word in words.take(MOST_WORDS) {
        let path = folder.join(word);
        if previous == "cd" {
            folder = innermost_folder(jail, &path).unwrap_or_default();
        }
        paths.push(path);
        previous = word;
    }
    paths
}

/// `path` if it is a folder, or else the nearest around it, from the root and with links resolved.
fn innermost_folder(jail: &Jail, path: &Path) -> Option<PathBuf> {
    /// The jail refuses a deeper path, and a word with more slashes is no path.
    const DEEPEST: usize = 256;

    let candidates = path.ancestors().take(DEEPEST);
    let mut entries = candidates.filter_map(|path| jail.entry(path).ok());
    let folder = entries.find(|entry| entry.kind() == FileKind::Directory)?;
    Some(folder.path().into())
}

/// `path` as an effect names it, with its links resolved.
pub(super) fn resolved(jail: &Jail, path: &Path) -> String {
    let entry = jail.entry(path);
    let path = entry.as_ref().map_or(path, |entry| entry.path());
    path.to_string_lossy().into()
}
