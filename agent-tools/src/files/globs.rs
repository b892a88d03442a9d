//! Globs from a model or an ignore file.

use std::io::Read;
use std::path::{Path, PathBuf};

use agent_core::tool::ToolError;
use agent_jail::fs::{Entry, Jail};
use globset::{GlobBuilder, GlobSet};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::call::Result;
use super::encoding::lossy_text;

const GLOB_BYTES: usize = 4096;
const IGNORE_FILE_BYTES: usize = 1 << 20;

/// The rules of an ignore file, unless it is unreadable or beyond the limits. Like git, it passes over a bad line.
pub(super) fn ignore_rules(file: &Entry) -> Option<Gitignore> {
    let (mut bytes, mut builder) = (Vec::new(), GitignoreBuilder::new("."));
    file.open_file()
        .ok()?
        .take(IGNORE_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .ok()?;
    if bytes.len() > IGNORE_FILE_BYTES {
        return None;
    }
    lossy_text(&bytes)
        .lines()
        .for_each(|line| _ = builder.add_line(None, line));
    builder.build().ok()
}

/// An `include` argument.
pub(super) struct Include {
    glob: Option<(GlobSet, Subject)>,
    negated: bool,
}

/// What a glob is held against.
enum Subject {
    Name,
    /// The path from the root, or from this folder where the walk starts.
    RelativePath(PathBuf),
    /// The path with this root before it.
    AbsolutePath(PathBuf),
}

impl Include {
    pub fn new(jail: &Jail, start: &Entry, glob: Option<&str>) -> Result<Self> {
        let text = glob.unwrap_or_default();
        let pattern = text.strip_prefix('!').unwrap_or(text);
        let negated = pattern != text;
        let pattern = pattern.trim_start_matches("./");
        let subject = match pattern.find('/') {
            None => Subject::Name,
            Some(0) => Subject::AbsolutePath(jail.root().into()),
            Some(_) => Subject::RelativePath(start.path().into()),
        };
        let glob = if pattern.is_empty() {
            None
        } else {
            Some((compile(pattern)?, subject))
        };
        Ok(Self { glob, negated })
    }

    pub fn admits(&self, entry: &Entry) -> bool {
        let Some((glob, subject)) = &self.glob else {
            return true;
        };
        let (path, matches) = (entry.path(), |path: &Path| glob.is_match(path));
        let matched = match subject {
            Subject::Name => matches(entry.name().as_ref()),
            Subject::RelativePath(start) => {
                matches(path) || path.strip_prefix(start).is_ok_and(matches)
            }
            Subject::AbsolutePath(root) => matches(&root.join(path)),
        };
        matched != self.negated
    }
}

/// A set of one, because a lone matcher panics on a glob that is too complex.
fn compile(pattern: &str) -> Result<GlobSet> {
    let invalid = |cause: &str| ToolError::new("invalid_pattern", format!("include: {cause}"));
    if pattern.len() > GLOB_BYTES {
        return Err(invalid(&format!(
            "a glob can have {GLOB_BYTES} bytes at most. Use a wider one."
        )));
    }
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    GlobSet::new([glob.map_err(|error| invalid(&error.to_string()))?])
        .map_err(|_| invalid("the glob is too complex. Use a simpler one."))
}
