//! Numbers events and frames them for the wire.

use std::time::{Duration, SystemTime};

use super::envelope::{Body, Numbered};
use super::{Bucket, Envelope, Event, EventKind, Harness, Scope, Source, V1Message};
use crate::stored::sha256;
use crate::text::Redactor;
use crate::time;

/// How long a [`Bucket`] is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BucketUnit {
    /// A minute.
    Minute,
    /// An hour.
    #[default]
    Hour,
    /// A day in UTC.
    Day,
}

/// What receivers should group sessions by.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScopeKind {
    /// The working directory.
    #[default]
    Folder,
    /// Nothing: each run stands alone.
    Session,
}

/// Makes the envelopes of one run of one session.
#[derive(Debug, Clone)]
pub struct EnvelopeBuilder {
    harness: Harness,
    scope_kind: ScopeKind,
    unit: BucketUnit,
    wrapper_session_id: String,
    harness_session_id: String,
    cwd: String,
    folder_key: String,
    path: String,
    next_seq: u64,
}

impl EnvelopeBuilder {
    /// Starts a run with a fresh wrapper session id. `provider` names the harness, such as `claude`.
    pub fn new(provider: impl Into<String>) -> Self {
        let provider = provider.into();
        let started = time::format(SystemTime::now()).replace([':', '.'], "-");
        Self {
            wrapper_session_id: format!("tp-{provider}-{started}-{}", uuid::Uuid::new_v4()),
            harness: Harness {
                command: provider.clone(),
                provider,
                argv: Vec::new(),
            },
            scope_kind: ScopeKind::default(),
            unit: BucketUnit::default(),
            harness_session_id: String::new(),
            cwd: String::new(),
            folder_key: folder_key(""),
            path: String::new(),
            next_seq: 0,
        }
    }

    /// Names the run. Receivers drop a sequence number that they have seen under this name, so reuse a name
    /// only together with [`with_next_seq`](Self::with_next_seq). An empty name changes nothing.
    #[must_use]
    pub fn with_wrapper_session_id(mut self, id: impl Into<String>) -> Self {
        let id = id.into();
        if !id.is_empty() {
            self.wrapper_session_id = id;
        }
        self
    }

    /// Sets the agent's own name for the session. Without one, the wrapper session id stands in.
    #[must_use]
    pub fn with_harness_session_id(mut self, id: impl Into<String>) -> Self {
        self.harness_session_id = id.into();
        self
    }

    /// Sets the agent's working directory.
    #[must_use]
    pub fn with_cwd(mut self, cwd: impl Into<String>) -> Self {
        self.cwd = cwd.into();
        self.folder_key = folder_key(&self.cwd);
        self
    }

    /// Sets the harness's command line, which is redacted. The default is the provider's name alone.
    #[must_use]
    pub fn with_command(
        mut self,
        redactor: &Redactor,
        command: impl Into<String>,
        argv: impl IntoIterator<Item: AsRef<str>>,
    ) -> Self {
        self.harness.command = command.into();
        self.harness.argv = argv
            .into_iter()
            .map(|arg| redactor.redact(arg.as_ref()).into())
            .collect();
        self
    }

    /// Sets the file that the events are read from.
    #[must_use]
    pub fn with_source_path(mut self, path: impl Into<String>) -> Self {
        self.path = path.into();
        self
    }

    /// Sets what receivers should group by. The default is the folder.
    #[must_use]
    pub fn with_scope(mut self, kind: ScopeKind) -> Self {
        self.scope_kind = kind;
        self
    }

    /// Sets the length of a bucket. The default is an hour.
    #[must_use]
    pub fn with_bucket(mut self, unit: BucketUnit) -> Self {
        self.unit = unit;
        self
    }

    /// Continues an earlier run from this sequence number.
    #[must_use]
    pub fn with_next_seq(mut self, seq: u64) -> Self {
        self.next_seq = seq;
        self
    }

    /// The name of this run.
    pub fn wrapper_session_id(&self) -> &str {
        &self.wrapper_session_id
    }

    /// The sequence number that the next v2 envelope gets.
    pub fn next_seq(&self) -> u64 {
        self.next_seq
    }

    /// Wraps `event` as the next v2 envelope, dated `now` if it has no time. `record_type` says what it was
    /// made from; for a status from a [`StatusMachine`](super::StatusMachine) that is `derived:status`.
    pub fn wrap(&mut self, mut event: Event, record_type: &str, now: SystemTime) -> Envelope {
        let at = *event.time.get_or_insert(now);
        let seq = self.next_seq;
        self.next_seq = seq.saturating_add(1);
        let id = hash(&[
            &self.wrapper_session_id,
            record_type,
            &seq.to_string(),
            event.kind.name(),
        ]);
        self.frame(Body::V2(Numbered { id, seq, event }), at, record_type, None)
    }

    /// Wraps a prompt or reply from record number `line` as a v1 envelope. v1 has no other kinds, no place
    /// for a sub-agent's words, and no sequence number.
    pub fn wrap_v1(
        &self,
        event: &Event,
        record_type: &str,
        line: u64,
        now: SystemTime,
    ) -> Option<Envelope> {
        let (role, source_role, text) = match &event.kind {
            _ if !event.is_for_the_session() => return None,
            EventKind::UserPrompt { text, .. } => ("user", "user", text),
            EventKind::AgentMessage { text } => ("agent", "assistant", text),
            _ => return None,
        };
        let timestamp = event.time.unwrap_or(now);
        let id = hash(&[self.harness_session_id(), role, &line.to_string(), text]);
        let message = V1Message {
            id,
            line,
            phase: None,
            role: role.into(),
            text: text.clone(),
            timestamp,
        };
        Some(self.frame(
            Body::V1(message),
            timestamp,
            record_type,
            Some(source_role.into()),
        ))
    }

    /// Some receivers refuse an empty one.
    fn harness_session_id(&self) -> &str {
        if self.harness_session_id.is_empty() {
            &self.wrapper_session_id
        } else {
            &self.harness_session_id
        }
    }

    fn frame(
        &self,
        body: Body,
        at: SystemTime,
        record_type: &str,
        source_role: Option<String>,
    ) -> Envelope {
        let (kind, key) = match self.scope_kind {
            ScopeKind::Folder => ("folder", &self.folder_key),
            ScopeKind::Session => ("session", &self.wrapper_session_id),
        };
        Envelope {
            bucket: bucket(self.unit, at),
            scope: Scope {
                kind: kind.into(),
                key: key.clone(),
                cwd: self.cwd.clone(),
                wrapper_session_id: self.wrapper_session_id.clone(),
                harness_session_id: self.harness_session_id().into(),
            },
            harness: self.harness.clone(),
            body,
            source: Source {
                path: self.path.clone(),
                record_type: record_type.into(),
                source_role,
            },
        }
    }
}

fn bucket(unit: BucketUnit, at: SystemTime) -> Bucket {
    let (name, length) = match unit {
        BucketUnit::Minute => ("minute", 60),
        BucketUnit::Hour => ("hour", 3600),
        BucketUnit::Day => ("day", 86_400),
    };
    let age = at
        .duration_since(SystemTime::UNIX_EPOCH)
        .ok()
        .filter(|_| time::is_valid(at));
    let index = age.unwrap_or_default().as_secs() / length;
    let edge =
        |index: u64| time::format(SystemTime::UNIX_EPOCH + Duration::from_secs(index * length));
    Bucket {
        unit: name.into(),
        start: edge(index),
        end: edge(index + 1),
    }
}

fn folder_key(cwd: &str) -> String {
    let name = cwd
        .rsplit(['/', '\\'])
        .find(|part| !part.is_empty())
        .unwrap_or("root");
    format!("{name}-{}", &hash(&[cwd])[..12])
}

/// The SHA-256, in hex, of `parts` joined by NUL.
fn hash(parts: &[&str]) -> String {
    sha256(parts.join("\0"))
}
