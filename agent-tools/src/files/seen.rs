//! What the model was shown of each file. It is stored with the run, and also kept here for calls outside one.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use agent_core::tool::ToolContext;
use agent_jail::diff;
use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use crate::lock::lock;

/// Beyond this many separate parts of a file, the last ones count as unseen.
const MOST_PARTS: usize = 1_000;

/// A place in a text. Both count from 1, and columns in characters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const END: Self = Self::start_of(u32::MAX as usize);

    pub const fn start_of(line: usize) -> Self {
        Self { line, column: 1 }
    }
}

/// The parts of a text that were shown, in order and apart.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Parts(Vec<Range<Position>>);

impl Parts {
    pub fn whole() -> Self {
        Self::from_iter([Position::start_of(1)..Position::END])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_line(&self, line: usize) -> bool {
        let start = Position::start_of(line);
        let before = &self.0[..self.0.partition_point(|part| part.start <= start)];
        before.last().is_some_and(|part| part.end.line > line)
    }

    fn joined(&self, other: &Self) -> Self {
        self.0.iter().chain(&other.0).cloned().collect()
    }

    /// What the model has seen after editing `old` into `new`: the lines that it had seen, and those that it wrote.
    pub fn after_edit(&self, old: &str, new: &str) -> Self {
        if self.is_empty() || *self == Self::whole() {
            return self.clone();
        }
        let origins = (1..).zip(diff::origins(old, new));
        let seen = origins.filter(|(_, origin)| origin.is_none_or(|line| self.has_line(line)));
        seen.map(|(line, _)| Position::start_of(line)..Position::start_of(line + 1))
            .collect()
    }
}

impl FromIterator<Range<Position>> for Parts {
    fn from_iter<I: IntoIterator<Item = Range<Position>>>(parts: I) -> Self {
        let mut parts = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty()));
        parts.sort_by_key(|part| part.start);
        parts.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });
        parts.truncate(MOST_PARTS);
        Self(parts)
    }
}

/// What the model knows of one file.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Seen {
    content: String,
    pub parts: Parts,
    /// A command changed the file after the model last read it, and the model has only edited it since.
    pub is_outdated: bool,
    /// Counts up, to tell which of two records from one run is the later.
    revision: u64,
}

impl Seen {
    pub fn new(content: &Fingerprint, parts: Parts) -> Self {
        Self {
            content: hex::encode(content),
            parts,
            is_outdated: false,
            revision: 0,
        }
    }

    pub fn is_of(&self, content: &Fingerprint) -> bool {
        self.content == hex::encode(content)
    }
}

/// The latest record of each file, and the run that made it.
type Records = HashMap<PathBuf, (Option<String>, Seen)>;

#[derive(Default)]
pub(super) struct Memory {
    of_agent: Mutex<Records>,
    /// Kept apart, since an agent has not seen what its sub-agents were shown.
    of_sub_agents: Mutex<Records>,
}

impl Memory {
    fn records(&self, cx: &ToolContext) -> &Mutex<Records> {
        match cx.parent_call_id() {
            None => &self.of_agent,
            Some(_) => &self.of_sub_agents,
        }
    }

    pub fn recall(&self, cx: &ToolContext, path: &Path) -> Option<Seen> {
        latest(&lock(self.records(cx)), cx, path)
    }

    /// Adds to what was seen of the same content, and replaces what was seen of any other.
    pub fn remember(&self, cx: &ToolContext, path: &Path, mut seen: Seen) {
        let mut records = lock(self.records(cx));
        if let Some(earlier) = latest(&records, cx, path) {
            seen.revision = earlier.revision + 1;
            if earlier.content == seen.content {
                seen.parts = seen.parts.joined(&earlier.parts);
            }
        }
        if cx.state().set(key(path), &seen).is_err() {
            cx.state().remove(&key(path));
        }
        records.insert(path.into(), (cx.run_id().map(Into::into), seen));
    }

    pub fn forget(&self, cx: &ToolContext, path: &Path) {
        cx.state().remove(&key(path));
        lock(self.records(cx)).remove(path);
    }
}

/// Prefers the record in the run's state. Parallel calls do not see each other's records there, so a later one in
/// `records` from the same run wins.
fn latest(records: &Records, cx: &ToolContext, path: &Path) -> Option<Seen> {
    let is_own_run = |run: &Option<String>| run.as_deref() == cx.run_id();
    let kept = records.get(path);
    let trusts_other_runs = cx.parent_call_id().is_none() && !cx.state().is_lasting();
    let kept = kept.filter(|(run, _)| trusts_other_runs || is_own_run(run));
    match (cx.state().get::<Seen>(&key(path)), kept) {
        (Some(stored), Some((run, kept))) => {
            let is_later = is_own_run(run) && kept.revision > stored.revision;
            Some(if is_later { kept.clone() } else { stored })
        }
        (stored, kept) => stored.or_else(|| kept.map(|(_, kept)| kept.clone())),
    }
}

fn key(path: &Path) -> String {
    format!(
        "files:{}",
        path.as_os_str().as_encoded_bytes().escape_ascii()
    )
}
