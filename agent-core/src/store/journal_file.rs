//! One log as a file, with each entry on a line of its own.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::LogState;
use crate::stored::lines::{LOCK_TIMEOUT, LineFile, read_last_line, read_lines};
use crate::stored::version::JournalVersion;

/// A line says where it stands, so that appending and listing need to read only the last.
#[derive(Serialize, Deserialize)]
struct Line<'a> {
    version: JournalVersion,
    /// These three are absent in version 1, where the whole line is the entry.
    position: Option<u64>,
    state: Option<LogState>,
    #[serde(borrow)]
    entry: Option<&'a RawValue>,
}

impl<'a> Line<'a> {
    fn parse(line: &'a [u8]) -> Result<Self, String> {
        serde_json::from_slice(line).map_err(not_an_entry)
    }
}

/// The one writer of a log's file.
#[derive(Debug)]
pub(crate) struct JournalFile {
    file: LineFile,
    entries: u64,
}

impl JournalFile {
    /// Opens or creates the file, unless it has a writer, and shows `visit` its entries.
    pub(crate) fn open(
        path: &Path,
        mut visit: impl FnMut(&str) -> Result<(), String>,
    ) -> io::Result<Self> {
        let mut entries = 0;
        let file = LineFile::open(path, |line| visit(next_entry(line, &mut entries)?))?;
        Ok(Self { file, entries })
    }

    /// Opens or creates the file once it has no writer.
    pub(super) fn open_at_end(path: &Path) -> io::Result<Self> {
        let (file, last) = LineFile::open_at_end(path, LOCK_TIMEOUT)?;
        let last = last
            .as_deref()
            .map(Line::parse)
            .transpose()
            .map_err(invalid)?;
        let entries = match last.and_then(|line| line.position) {
            Some(position) => position.saturating_add(1),
            None => read(&File::open(path)?, |_| {})?,
        };
        Ok(Self { file, entries })
    }

    pub(super) fn entries(&self) -> u64 {
        self.entries
    }

    pub(crate) fn append(&mut self, state: LogState, entry: &str) -> io::Result<()> {
        let json: &RawValue = serde_json::from_str(entry)?;
        if entry.contains('\n') || json.get() != entry || entry == "null" {
            return Err(invalid(
                "an entry must be one line of JSON, with no blanks around it".into(),
            ));
        }
        self.file.append(serde_json::to_vec(&Line {
            version: JournalVersion::default(),
            position: Some(self.entries),
            state: Some(state),
            entry: Some(json),
        })?)?;
        self.entries += 1;
        Ok(())
    }
}

/// Shows `visit` each entry, and returns how many there are.
pub(super) fn read(file: &File, mut visit: impl FnMut(&str)) -> io::Result<u64> {
    let mut entries = 0;
    read_lines(file, |line| next_entry(line, &mut entries).map(&mut visit))?;
    Ok(entries)
}

/// The log's state, unless it has no entry.
pub(super) fn state(file: &File) -> io::Result<Option<LogState>> {
    let (Some(line), _) = read_last_line(file)? else {
        return Ok(None);
    };
    let state = match Line::parse(&line) {
        Ok(Line { state: None, .. }) => state_in_version_1(&line).ok(),
        Ok(Line { state, .. }) => state,
        Err(_) => None,
    };
    // One bad log must not keep the others from being found.
    Ok(Some(state.unwrap_or(LogState::Unreadable)))
}

fn state_in_version_1(line: &[u8]) -> serde_json::Result<LogState> {
    #[derive(Deserialize)]
    struct Entry {
        progress: Progress,
    }
    #[derive(Deserialize)]
    struct Progress {
        status: Option<IgnoredAny>,
        calls: BTreeMap<String, Value>,
    }

    let Entry { progress } = serde_json::from_slice(line)?;
    let is_waiting = progress
        .calls
        .values()
        .any(|call| call.get("waiting").is_some());
    Ok(match progress.status {
        Some(_) => LogState::Ended,
        None if is_waiting => LogState::Waiting,
        None => LogState::Running,
    })
}

/// The entry on `line`, which must be the one that comes after `entries` others.
fn next_entry<'a>(line: &'a [u8], entries: &mut u64) -> Result<&'a str, String> {
    let parsed = Line::parse(line)?;
    if parsed.position.is_some_and(|position| position != *entries) {
        return Err(
            "an entry before this one is missing or repeated; restore the file from a backup"
                .into(),
        );
    }
    *entries += 1;
    match parsed.entry {
        Some(entry) => Ok(entry.get()),
        None => str::from_utf8(line).map_err(not_an_entry),
    }
}

fn not_an_entry(cause: impl std::fmt::Display) -> String {
    format!("not a journal entry: {cause}")
}

fn invalid(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}
