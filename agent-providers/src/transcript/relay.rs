//! Bytes in, envelopes out.

use std::path::Path;
use std::time::SystemTime;

use agent_core::event::{Envelope, EnvelopeBuilder, Event, EventKind, Status, StatusMachine};

use super::Mapper;

/// Turns the records of one session into v2 envelopes, each change of status straight after its cause.
///
/// It does no I/O and reads no clock. Thinking whose text the vendor hides shows only in the status.
#[derive(Debug)]
pub struct Relay {
    pub(super) mapper: Mapper,
    pub(super) envelopes: EnvelopeBuilder,
    pub(super) machine: StatusMachine,
    /// The session id and directory that were last set on `envelopes`.
    last_id: String,
    last_cwd: String,
}

impl Relay {
    /// Starts a run with a fresh wrapper session id.
    pub fn new(mapper: Mapper) -> Self {
        let envelopes = EnvelopeBuilder::new(mapper.format().provider());
        Self {
            mapper,
            envelopes,
            machine: StatusMachine::new(),
            last_id: String::new(),
            last_cwd: String::new(),
        }
    }

    /// Names the file that is read. Its stem is the session's id until a record gives one.
    #[must_use]
    pub fn with_source(self, path: &Path) -> Self {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        self.with_envelopes(|builder| {
            builder
                .with_source_path(path.to_string_lossy())
                .with_harness_session_id(stem)
        })
    }

    /// Changes the frame of the envelopes. A session id or directory in the records takes precedence.
    #[must_use]
    pub fn with_envelopes(
        mut self,
        change: impl FnOnce(EnvelopeBuilder) -> EnvelopeBuilder,
    ) -> Self {
        self.envelopes = change(self.envelopes);
        self
    }

    /// Replaces the status machine, for one with other timers.
    #[must_use]
    pub fn with_status_machine(mut self, machine: StatusMachine) -> Self {
        self.machine = machine;
        self
    }

    /// As [`Mapper::push`], for bytes received at `now`.
    pub fn push(&mut self, bytes: &[u8], now: SystemTime) -> Vec<Envelope> {
        self.read(bytes, false, now)
    }

    /// As [`Mapper::push_last`], for bytes received at `now`.
    pub fn push_last(&mut self, bytes: &[u8], now: SystemTime) -> Vec<Envelope> {
        self.read(bytes, true, now)
    }

    /// Lets time pass. Returns a status if the session fell idle or a heartbeat is due.
    pub fn tick(&mut self, now: SystemTime) -> Option<Envelope> {
        self.machine
            .tick(now)
            .map(|status| wrap_status(&mut self.envelopes, status, now))
    }

    /// The mapper, for its counts.
    pub fn mapper(&self) -> &Mapper {
        &self.mapper
    }

    /// The present status, whether or not it has changed.
    pub(super) fn announce(&mut self, now: SystemTime) -> Envelope {
        self.machine.tick(now);
        wrap_status(&mut self.envelopes, self.machine.status().clone(), now)
    }

    fn read(&mut self, bytes: &[u8], is_last: bool, now: SystemTime) -> Vec<Envelope> {
        let Self {
            mapper,
            envelopes,
            machine,
            last_id,
            last_cwd,
        } = self;
        let mut out = Vec::new();
        mapper.read(bytes, is_last, |session, events| {
            if !session.id.is_empty() && session.id != *last_id {
                last_id.clone_from(&session.id);
                *envelopes = envelopes.clone().with_harness_session_id(&session.id);
            }
            if !session.cwd.is_empty() && session.cwd != *last_cwd {
                last_cwd.clone_from(&session.cwd);
                *envelopes = envelopes.clone().with_cwd(&session.cwd);
            }
            for mapped in events.drain(..) {
                let change = machine.observe(&mapped.event, now);
                if !matches!(mapped.event.kind(), EventKind::AgentThinking { text, .. } if text.is_empty()) {
                    out.push(envelopes.wrap(mapped.event, &mapped.record_type, now));
                }
                out.extend(change.map(|status| wrap_status(envelopes, status, now)));
            }
        });
        out
    }
}

fn wrap_status(envelopes: &mut EnvelopeBuilder, status: Status, now: SystemTime) -> Envelope {
    envelopes.wrap(Event::status(status), "derived:status", now)
}
