//! What every dialect knows about the session, and where it puts its events.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::SystemTime;

use agent_core::event::{Event, Phase, Role};
use agent_core::text::Redactor;

use super::Mapped;

/// Stands for a picture, which events do not carry.
pub(super) const IMAGE: &str = "[image]";
/// At least this many of the latest records are recognised when they are written again.
const REMEMBERED: usize = 100_000;
const MAX_NAME_BYTES: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Context {
    pub redactor: Redactor,
    pub session: Session,
    /// The number of the present record in its file, from 1.
    pub line: u64,
    pub events: Vec<Mapped>,
    pub seen: Seen,
    time: Option<SystemTime>,
}

/// Each field is empty until a record gives it.
#[derive(Debug, Default)]
pub(super) struct Session {
    pub id: String,
    pub cwd: String,
    pub turn_id: String,
    pub model: String,
}

/// Sets `known` unless `value` is empty or too long for a name or a path. Every later event repeats it.
pub(super) fn set_if_valid(known: &mut String, value: &str) {
    if (1..=MAX_NAME_BYTES).contains(&value.len()) {
        value.clone_into(known);
    }
}

impl Context {
    pub fn new(redactor: Redactor) -> Self {
        Self {
            redactor,
            ..Self::default()
        }
    }

    /// Dates the events that follow. What is no RFC 3339 time leaves them undated.
    pub fn set_time(&mut self, text: &str) {
        self.time = Some(text)
            .filter(|text| !text.is_empty())
            .and_then(|text| text.parse::<jiff::Timestamp>().ok()?.try_into().ok());
    }

    pub fn emit(&mut self, record_type: impl Into<Cow<'static, str>>, mut event: Event) {
        if let Some(time) = self.time {
            event = event.with_time(time);
        }
        if event.role() == Role::Agent {
            event = event.with_model(&self.session.model);
        }
        let event = event.with_turn_id(&self.session.turn_id);
        self.events.push(Mapped {
            event,
            record_type: record_type.into(),
            line: self.line,
        });
    }

    pub fn prompt(&mut self, record_type: &'static str, text: &str) {
        if !text.is_empty() {
            self.emit(record_type, Event::prompt(&self.redactor, text));
        }
    }

    pub fn message(&mut self, record_type: &'static str, text: &str) {
        if !text.is_empty() {
            self.emit(record_type, Event::message(&self.redactor, text));
        }
    }

    pub fn error(&mut self, record_type: &'static str, message: &str, fatal: bool) {
        self.emit(record_type, Event::error(&self.redactor, message, fatal));
    }

    pub fn lifecycle(&mut self, record_type: &'static str, phase: Phase) {
        self.emit(record_type, Event::lifecycle(phase));
    }

    /// Emits a call, and then a request for approval if it waits on the user.
    pub fn call(&mut self, record_type: impl Into<Cow<'static, str>>, call: Event, waits: bool) {
        let record_type = record_type.into();
        let request = waits.then(|| call.to_approval_request()).flatten();
        self.emit(record_type.clone(), call);
        if let Some(request) = request {
            self.emit(record_type, request);
        }
    }
}

/// A set of hashes in two generations, so that memory stays bounded however long the session runs.
#[derive(Debug, Default)]
pub(super) struct Seen {
    hasher: RandomState,
    recent: HashSet<u64>,
    old: HashSet<u64>,
}

impl Seen {
    pub fn remember(&mut self, key: impl Hash) {
        self.is_new(key);
    }

    /// Whether `key` comes for the first time. It is remembered either way.
    pub fn is_new(&mut self, key: impl Hash) -> bool {
        if self.recent.len() == REMEMBERED {
            self.old = std::mem::take(&mut self.recent);
        }
        let hash = self.hasher.hash_one(key);
        self.recent.insert(hash) && !self.old.contains(&hash)
    }
}
