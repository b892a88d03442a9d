//! A glob from a model.

use std::path::{Path, PathBuf};

use agent_core::tool::ToolError;
use agent_jail::fs::{Entry, FileKind, Jail};
use globset::{GlobBuilder, GlobSet};

use super::error::Result;

const GLOB_BYTES: usize = 4096;

/// An `include` argument.
pub(super) struct Include {
    glob: Option<(GlobSet, Subject)>,
    negated: bool,
    /// Where to walk from: the folder that the glob begins by naming, if there is one.
    pub start: Entry,
    /// A part of it begins with a dot.
    pub names_hidden: bool,
}

/// What a glob is held against.
enum Subject {
    Name,
    /// The path from any of these folders.
    Path(Vec<PathBuf>),
}

impl Include {
    pub fn new(jail: &Jail, start: &Entry, glob: Option<&str>) -> Result<Self> {
        let text = glob.unwrap_or_default();
        if text.len() > GLOB_BYTES {
            let cause = format!("a glob can have {GLOB_BYTES} bytes at most. Use a wider one.");
            return Err(invalid(&cause));
        }
        let pattern = text.strip_prefix('!').unwrap_or(text);
        let negated = pattern != text;
        let mut pattern = pattern.trim_start_matches("./");
        let mut bases = vec![start.path().to_owned(), PathBuf::new()];
        let has_folders = pattern.contains('/');
        if let Ok(inside) = Path::new(pattern).strip_prefix(jail.root()) {
            pattern = inside.to_str().unwrap_or(pattern);
            bases.remove(0);
        }
        let mut include = Self {
            glob: None,
            negated,
            start: start.clone(),
            names_hidden: !negated && pattern.split(['/', '{', ',']).any(|it| it.starts_with('.')),
        };
        let mut named = bases
            .iter()
            .filter_map(|it| named_folder(jail, it, pattern));
        if let Some((folder, rest)) = named.find(|(it, _)| it.path().starts_with(start.path()))
            && !negated
            && start.kind() == FileKind::Directory
        {
            pattern = if rest.is_empty() { "**" } else { rest };
            bases = vec![folder.path().into()];
            include.start = folder;
        }
        if !pattern.is_empty() {
            let subject = match has_folders {
                true => Subject::Path(bases),
                false => Subject::Name,
            };
            include.glob = Some((compile(pattern)?, subject));
        }
        Ok(include)
    }

    pub fn admits(&self, entry: &Entry) -> bool {
        let Some((glob, subject)) = &self.glob else {
            return true;
        };
        let matches_from = |base| {
            entry
                .path()
                .strip_prefix(base)
                .is_ok_and(|it| glob.is_match(it))
        };
        let matched = match subject {
            Subject::Name => glob.is_match(entry.name()),
            Subject::Path(bases) => bases.iter().any(matches_from),
        };
        matched != self.negated
    }
}

/// The deepest folder under `base` that the start of `pattern` spells out, and the rest of the pattern.
fn named_folder<'a>(jail: &Jail, base: &Path, pattern: &'a str) -> Option<(Entry, &'a str)> {
    let folders = pattern.match_indices('/').map_while(|(at, _)| {
        let path = base.join(&pattern[..at]);
        let entry = jail.entry(&path).ok()?;
        let is_plain_folder = entry.kind() == FileKind::Directory && entry.path() == path;
        is_plain_folder.then(|| (entry, &pattern[at + 1..]))
    });
    folders.last()
}

/// Brackets may be a class of characters or part of a name such as `[id].tsx`, so both readings match.
fn compile(pattern: &str) -> Result<GlobSet> {
    let build = |text: &str| GlobBuilder::new(text).literal_separator(true).build();
    let as_name = pattern
        .contains(']')
        .then(|| build(&pattern.replace('[', r"\[").replace(']', r"\]")).ok());
    let globs = match (build(pattern), as_name.flatten()) {
        (Err(error), None) => return Err(invalid(&error.to_string())),
        (as_class, as_name) => as_class.into_iter().chain(as_name),
    };
    // A lone matcher would panic on a glob that is too complex.
    GlobSet::new(globs).map_err(|_| invalid("the glob is too complex. Use a simpler one."))
}

fn invalid(cause: &str) -> ToolError {
    ToolError::new("invalid_pattern", format!("include: {cause}"))
}
