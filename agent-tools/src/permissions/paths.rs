//! Patterns over the paths of a workspace.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use unicode_normalization::UnicodeNormalization;

const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

/// A pattern as in `.gitignore`. If it matches a folder, it matches all that lies beneath.
#[derive(Debug, Clone)]
pub(super) struct PathPattern {
    steps: Vec<Step>,
    /// The same for [`folded`] paths, which is how a rule that restricts is matched.
    folded: Vec<Step>,
}

#[derive(Debug, Clone)]
enum Step {
    /// `**`.
    AnyFolders,
    Name(String),
    /// Its text counts as a name too, as in `[id].tsx`.
    Glob(GlobMatcher),
}

/// How much of the tree at a path a pattern matches.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Match {
    Nothing,
    /// It may match something beneath the path.
    Beneath,
    All,
}

impl PathPattern {
    pub fn new(text: &str) -> Result<Self, String> {
        if text.starts_with(['/', '~', '$']) {
            return Err("a path is from the workspace's root, as in `./src`; the sandbox governs what is outside".into());
        }
        if text.starts_with('!') {
            return Err(
                "`!` makes no exception; use a `deny` or `ask` rule, which outweighs `allow`"
                    .into(),
            );
        }
        if text.split('/').any(|name| name == "..") {
            return Err("a path cannot hold `..`".into());
        }
        if text
            .replace(r"\\", "_")
            .split('\\')
            .skip(1)
            .any(|rest| rest.starts_with(|c: char| c.is_alphanumeric() || c == '.'))
        {
            return Err("folders are separated by `/`".into());
        }
        Ok(Self {
            steps: steps(text)?,
            folded: steps(&folded(text))?,
        })
    }

    /// The pattern for one path from the root.
    pub fn spelling_of(path: &str) -> String {
        let escape = |c: char| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c]);
        "./".chars().chain(path.chars().flat_map(escape)).collect()
    }

    pub fn matches_everything(&self) -> bool {
        self.steps
            .iter()
            .all(|step| matches!(step, Step::AnyFolders))
    }

    pub fn matches(&self, path: &str) -> bool {
        match_path(&self.steps, path) == Match::All
    }

    /// Matches as a file system that ignores case would, so that no spelling slips past a rule that restricts.
    pub fn match_in_any_spelling(&self, path: &str) -> Match {
        match_path(&self.folded, &folded(path))
    }

    /// The same pattern, with the names that it starts with replaced by where `resolve` says that they lead.
    pub fn through_links(&self, resolve: impl Fn(&Path) -> Option<String>) -> Option<Self> {
        let skipped = self
            .steps
            .iter()
            .take_while(|step| matches!(step, Step::AnyFolders))
            .count();
        let names = self.steps[skipped..].iter().map_while(|step| match step {
            Step::Name(name) => Some(name.as_str()),
            _ => None,
        });
        let names: Vec<_> = names.collect();
        let (length, typed, real) = (1..=names.len()).rev().find_map(|length| {
            let typed = names[..length].join("/");
            resolve(typed.as_ref()).map(|real| (length, typed, real))
        })?;
        let moved = |real: &str, steps: &[Step]| {
            let start = names_in(real).map(|name| Step::Name(name.into()));
            start
                .chain(steps[skipped + length..].iter().cloned())
                .collect()
        };
        (real != typed).then(|| Self {
            steps: moved(&real, &self.steps),
            folded: moved(&folded(&real), &self.folded),
        })
    }
}

fn names_in(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|name| !matches!(*name, "" | "."))
}

fn folded(text: &str) -> String {
    match text.is_ascii() {
        true => text.to_ascii_lowercase(),
        false => text.to_uppercase().to_lowercase().nfc().collect(),
    }
}

fn steps(text: &str) -> Result<Vec<Step>, String> {
    let is_anchored = text.trim_end_matches('/').contains('/');
    let step = |name: &str| match name {
        "**" => Ok(Step::AnyFolders),
        "*" if !is_anchored => Ok(Step::AnyFolders),
        _ if !name.contains(SPECIAL) => Ok(Step::Name(name.into())),
        _ => match GlobBuilder::new(name).backslash_escape(true).build() {
            Ok(glob) => Ok(Step::Glob(glob.compile_matcher())),
            Err(error) => Err(error.kind().to_string()),
        },
    };
    let any_depth = (!is_anchored).then_some(Ok(Step::AnyFolders));
    any_depth
        .into_iter()
        .chain(names_in(text).map(step))
        .collect()
}

/// Keeps every position in the pattern that the path so far can have reached, so no input makes it backtrack.
fn match_path(steps: &[Step], path: &str) -> Match {
    let mut reached = vec![false; steps.len() + 1];
    reached[0] = true;
    let mut names = names_in(path);
    loop {
        for (index, step) in steps.iter().enumerate() {
            reached[index + 1] |= reached[index] && matches!(step, Step::AnyFolders);
        }
        if reached[steps.len()] {
            return Match::All;
        }
        if !reached.contains(&true) {
            return Match::Nothing;
        }
        let Some(name) = names.next() else {
            return Match::Beneath;
        };
        for (index, step) in steps.iter().enumerate().rev() {
            let is_match = match step {
                _ if !reached[index] => continue,
                Step::AnyFolders => continue,
                Step::Name(own) => own == name,
                Step::Glob(glob) => glob.is_match(name) || glob.glob().glob() == name,
            };
            reached[index] = false;
            reached[index + 1] |= is_match;
        }
    }
}
