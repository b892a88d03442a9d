//! One entry of a journal: what has changed in a run since the entry before.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::calls::CallState;
use super::delta::{Delta, Segment};
use super::stored::Stored;
use super::tracked::Changes;
use super::{Progress, Run, Setup};
use crate::message::{CallId, Message};
use crate::stored::version::EntryVersion;

/// An entry records the state that was reached, and not the events that led to it. Reading it runs none of the loop's
/// logic, so a later release with other logic reads the same run.
#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    version: EntryVersion,
    /// Present when it differs from the entry before.
    #[serde(skip_serializing_if = "Option::is_none")]
    setup: Option<Cow<'a, Setup>>,
    /// That setup leaves out its system prompt, which is the one before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    keeps_system: bool,
    /// How many messages stay as they were.
    keep: usize,
    append: Vec<Cow<'a, Message>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    order: Vec<Segment>,
    /// Its stamp is that of the entry before. In version 1 it is this entry's own.
    progress: Cow<'a, Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<Changes<CallId, CallState>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_state: Option<Changes<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sub_agent_entries: Option<Changes<String, Arc<str>>>,
}

impl<'a> Entry<'a> {
    fn parse(json: &str) -> Result<Self, String> {
        serde_json::from_str(json).map_err(|error| format!("not a journal entry: {error}"))
    }

    fn take_delta(&mut self) -> Delta<'a> {
        Delta {
            keep: self.keep,
            append: std::mem::take(&mut self.append),
            order: std::mem::take(&mut self.order),
        }
    }
}

/// Adds the messages that are new in an entry to all that was `said` before.
pub(super) fn add_new_messages(json: &str, said: &mut Vec<Message>) -> Result<(), String> {
    Entry::parse(json)?.take_delta().add_new_to(said);
    Ok(())
}

impl Run {
    /// The entry that brings a journal up to date. The run takes that entry's stamp.
    ///
    /// `saved_setup` is given only if the journal's last entry is this run's last save. Otherwise the entry holds the
    /// whole run.
    pub(super) fn next_entry(&mut self, saved_setup: Option<&Setup>) -> serde_json::Result<String> {
        let has_last_save = saved_setup.is_some();
        let mut setup = (saved_setup != Some(&self.setup)).then_some(Cow::Borrowed(&self.setup));
        let keeps_system = setup
            .as_ref()
            .zip(saved_setup)
            .is_some_and(|(setup, saved)| setup.system.is_some() && setup.system == saved.system);
        if let Some(setup) = setup.as_mut().filter(|_| keeps_system) {
            setup.to_mut().system = None;
        }
        let Delta {
            keep,
            append,
            order,
        } = self.history.delta(has_last_save);
        let entry = serde_json::to_string(&Entry {
            version: EntryVersion::default(),
            setup,
            keeps_system,
            keep,
            append,
            order,
            progress: Cow::Borrowed(&self.progress),
            calls: self.calls.changes(has_last_save),
            tool_state: self.tool_state.changes(has_last_save),
            sub_agent_entries: self.sub_agent_entries.changes(has_last_save),
        })?;
        self.progress.stamp = stamp_of(&entry);
        Ok(entry)
    }

    /// Whether its history, calls and tools' state are as they were last saved.
    pub(super) fn is_saved(&self) -> bool {
        self.history.is_saved()
            && self.calls.changes(true).is_none()
            && self.tool_state.changes(true).is_none()
            && self.sub_agent_entries.changes(true).is_none()
    }

    pub(super) fn mark_saved(&mut self) {
        self.history.mark_saved();
        self.calls.mark_saved();
        self.tool_state.mark_saved();
        self.sub_agent_entries.mark_saved();
    }
}

/// Puts a run together from its entries.
#[derive(Default)]
pub(super) struct RunLoader(Option<Stored>);

impl RunLoader {
    /// Loads a sub-agent's entries. An empty one has been merged into a later one, and is skipped.
    pub(super) fn of(entries: &[Arc<str>]) -> Result<Self, String> {
        let mut loader = Self::default();
        for entry in entries.iter().filter(|entry| !entry.is_empty()) {
            loader.apply(entry)?;
        }
        Ok(loader)
    }

    /// Goes on from a run that is just as it was last saved.
    pub(super) fn from_saved(run: Run) -> Self {
        let mut stored = Stored::default();
        stored.setup = run.setup;
        stored.history = run.history;
        stored.progress = run.progress;
        stored.calls = run.calls;
        stored.tool_state = run.tool_state;
        stored.sub_agent_entries = run.sub_agent_entries;
        Self(Some(stored))
    }

    pub(super) fn apply(&mut self, json: &str) -> Result<(), String> {
        let mut entry = Entry::parse(json)?;
        let lacks_setup = self.0.is_none() && entry.setup.is_none();
        let run = self.0.get_or_insert_default();
        if lacks_setup || run.history.restore(entry.take_delta()).is_none() {
            return Err(
                "an entry before this one is missing; restore the journal from a backup".into(),
            );
        }
        if let Some(setup) = entry.setup {
            let earlier = std::mem::replace(&mut run.setup, setup.into_owned());
            if entry.keeps_system {
                run.setup.system = earlier.system;
            }
        }
        run.progress = entry.progress.into_owned();
        run.calls.apply(entry.calls);
        run.tool_state.apply(entry.tool_state);
        run.sub_agent_entries.apply(entry.sub_agent_entries);
        if entry.version.0 > 1 {
            run.progress.stamp = stamp_of(json);
        }
        Ok(())
    }

    /// The run, if there was any entry.
    pub(super) fn finish(self) -> Option<Run> {
        let mut stored = self.0?;
        // Marked first, so that what an upgrade changes goes into the next entry.
        stored.history.mark_saved();
        stored.calls.mark_saved();
        stored.tool_state.mark_saved();
        stored.sub_agent_entries.mark_saved();
        Some(stored.into())
    }
}

/// A short hash that names an entry. Each entry includes the stamp before it, so a run that returns to an earlier state
/// still gets a new one.
fn stamp_of(entry: &str) -> u32 {
    let hash = Sha256::digest(entry);
    u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]).max(1)
}
