//! The wire format: an event in a frame that says whose it is.

use std::time::SystemTime;

use serde::de::Error as _;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Event;
use crate::time;

const V1: &str = "tinyplace.harness.session.v1";
const V2: &str = "tinyplace.harness.session.v2";

/// A v2 event or a v1 message, with the session that it belongs to.
///
/// The frame's enumerations are strings, because other producers write values of their own.
#[derive(Debug, Clone, PartialEq)]
pub struct Envelope {
    pub(super) bucket: Bucket,
    pub(super) scope: Scope,
    pub(super) harness: Harness,
    pub(super) body: Body,
    pub(super) source: Source,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Body {
    V1(V1Message),
    V2(Numbered),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Numbered {
    pub id: String,
    pub seq: u64,
    #[serde(flatten)]
    pub event: Event,
}

/// The span of time that holds the event, for receivers that file by it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Bucket {
    /// `minute`, `hour` or `day`.
    pub unit: String,
    /// The start of the span, in RFC 3339.
    pub start: String,
    /// The start of the next span.
    pub end: String,
}

/// Which session an envelope belongs to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Scope {
    /// `folder` or `session`.
    #[serde(rename = "type")]
    pub kind: String,
    /// What receivers group sessions by: the folder's name and hash, or the wrapper session id.
    pub key: String,
    /// The agent's working directory, or empty if unknown.
    pub cwd: String,
    /// Names one run of the producer. Sequence numbers count within it.
    pub wrapper_session_id: String,
    /// The agent's own name for the session.
    pub harness_session_id: String,
}

/// The program that the agent runs in.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Harness {
    /// Such as `claude`, `codex` or `gemini`.
    pub provider: String,
    /// The program's name.
    pub command: String,
    /// Its arguments.
    pub argv: Vec<String>,
}

/// Where an event was read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Source {
    /// The file, or empty if there was none.
    pub path: String,
    /// The kind of record, such as `assistant:tool_use`.
    pub record_type: String,
    /// In v1, the role as the record named it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_role: Option<String>,
}

/// The content of a v1 envelope, which carries only prompts and replies.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct V1Message {
    /// A hash of the session, role, line and text.
    #[serde(default)]
    pub id: String,
    /// The record's number in its file.
    #[serde(default)]
    pub line: u64,
    /// Codex's label for a reply, such as `commentary`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// `user` or `agent`. Some producers write `owner` for `user`.
    #[serde(default)]
    pub role: String,
    /// The prompt or reply.
    #[serde(default)]
    pub text: String,
    /// When it was written.
    #[serde(
        default = "SystemTime::now",
        serialize_with = "time::serialize",
        deserialize_with = "time::or_now"
    )]
    pub timestamp: SystemTime,
}

impl Envelope {
    /// The event, unless this is a v1 envelope. It always has a time.
    pub fn event(&self) -> Option<&Event> {
        self.numbered().map(|numbered| &numbered.event)
    }

    /// The event's place in its producer's run, from 0, unless this is a v1 envelope.
    pub fn seq(&self) -> Option<u64> {
        self.numbered().map(|numbered| numbered.seq)
    }

    /// The message, if this is a v1 envelope.
    pub fn v1_message(&self) -> Option<&V1Message> {
        match &self.body {
            Body::V1(message) => Some(message),
            Body::V2(_) => None,
        }
    }

    /// The id of the event or message, which a repeated delivery shares.
    pub fn id(&self) -> &str {
        match &self.body {
            Body::V1(V1Message { id, .. }) | Body::V2(Numbered { id, .. }) => id,
        }
    }

    /// What to route by: the wrapper session id, or the harness's if that is empty.
    pub fn session_key(&self) -> &str {
        let Scope {
            wrapper_session_id,
            harness_session_id,
            ..
        } = &self.scope;
        if wrapper_session_id.is_empty() {
            harness_session_id
        } else {
            wrapper_session_id
        }
    }

    /// The span of time that holds the event.
    pub fn bucket(&self) -> &Bucket {
        &self.bucket
    }

    /// The session.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The program that the agent runs in.
    pub fn harness(&self) -> &Harness {
        &self.harness
    }

    /// Where the event was read.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The envelope as one line of JSON, without a line break.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("an envelope has only string keys")
    }

    pub(super) fn numbered(&self) -> Option<&Numbered> {
        match &self.body {
            Body::V1(_) => None,
            Body::V2(numbered) => Some(numbered),
        }
    }
}

impl Serialize for Envelope {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (tag, version) = if self.numbered().is_some() {
            (V2, 2)
        } else {
            (V1, 1)
        };
        let mut map = serializer.serialize_map(Some(7))?;
        map.serialize_entry("envelope_version", tag)?;
        map.serialize_entry("version", &version)?;
        map.serialize_entry("bucket", &self.bucket)?;
        map.serialize_entry("scope", &self.scope)?;
        map.serialize_entry("harness", &self.harness)?;
        match &self.body {
            Body::V1(message) => map.serialize_entry("message", message)?,
            Body::V2(numbered) => map.serialize_entry("event", numbered)?,
        }
        map.serialize_entry("source", &self.source)?;
        map.end()
    }
}

/// For untrusted bytes prefer [`Envelope::parse`], which also bounds the size.
impl<'de> Deserialize<'de> for Envelope {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Written {
            envelope_version: String,
            #[serde(default)]
            bucket: Bucket,
            #[serde(default)]
            scope: Scope,
            #[serde(default)]
            harness: Harness,
            message: Option<V1Message>,
            event: Option<Numbered>,
            #[serde(default)]
            source: Source,
        }
        let Written {
            envelope_version,
            bucket,
            scope,
            harness,
            message,
            event,
            source,
        } = Written::deserialize(deserializer)?;
        let body = match envelope_version.as_str() {
            V1 => Body::V1(message.ok_or_else(|| D::Error::missing_field("message"))?),
            V2 => {
                let mut numbered = event.ok_or_else(|| D::Error::missing_field("event"))?;
                numbered.event.time.get_or_insert_with(SystemTime::now);
                Body::V2(numbered)
            }
            _ => {
                return Err(D::Error::custom(format_args!(
                    "`envelope_version` is neither {V1} nor {V2}"
                )));
            }
        };
        let envelope = Self {
            bucket,
            scope,
            harness,
            body,
            source,
        };
        if envelope.numbered().is_some() && envelope.session_key().is_empty() {
            return Err(D::Error::custom("`scope` names no session"));
        }
        Ok(envelope)
    }
}
