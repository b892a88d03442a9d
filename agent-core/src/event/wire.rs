//! An event as JSON. Writing is exact; reading takes whatever another producer could mean.

use serde::de::Error as _;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::{Event, EventKind, Phase, Status, scrub};
use crate::time;

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        optional(&mut map, "ts", &self.time.map(time::format))?;
        optional(&mut map, "turn_id", &self.turn_id)?;
        optional(&mut map, "model", &self.model)?;
        optional(&mut map, "parent_call_id", &self.parent_call_id)?;
        map.serialize_entry("kind", self.kind.name())?;
        map.serialize_entry("role", &self.role())?;
        map.serialize_entry("payload", &Payload(&self.kind))?;
        map.end()
    }
}

struct Payload<'a>(&'a EventKind);

impl Serialize for Payload<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match self.0 {
            EventKind::UserPrompt { text, source } => {
                map.serialize_entry("text", text)?;
                map.serialize_entry("source", source)?;
            }
            EventKind::AgentMessage { text } | EventKind::AgentThinking { text } => {
                map.serialize_entry("text", text)?;
            }
            EventKind::ToolCall {
                call_id,
                tool_name,
                tool_kind,
                display,
                input,
            } => {
                map.serialize_entry("call_id", call_id)?;
                map.serialize_entry("tool_name", tool_name)?;
                map.serialize_entry("tool_kind", tool_kind)?;
                map.serialize_entry("display", display)?;
                optional(
                    &mut map,
                    "input",
                    &Some(input).filter(|input| !input.is_null()),
                )?;
            }
            EventKind::ToolResult {
                call_id,
                ok,
                exit_code,
                output,
                output_bytes,
            } => {
                map.serialize_entry("call_id", call_id)?;
                map.serialize_entry("ok", ok)?;
                optional(&mut map, "exit_code", exit_code)?;
                map.serialize_entry("is_error", &!ok)?;
                map.serialize_entry("output", output)?;
                map.serialize_entry("output_bytes", output_bytes)?;
            }
            EventKind::ApprovalRequest {
                call_id,
                tool_name,
                display,
                reason,
            } => {
                optional(&mut map, "call_id", call_id)?;
                map.serialize_entry("tool_name", tool_name)?;
                map.serialize_entry("display", display)?;
                optional(&mut map, "reason", reason)?;
            }
            EventKind::Status(Status {
                state,
                detail,
                active_call_id,
            }) => {
                map.serialize_entry("state", state)?;
                map.serialize_entry("detail", detail)?;
                optional(&mut map, "active_call_id", active_call_id)?;
            }
            EventKind::Lifecycle { phase } => map.serialize_entry("phase", phase)?,
            EventKind::Error { message, fatal } => {
                map.serialize_entry("message", message)?;
                map.serialize_entry("fatal", fatal)?;
            }
            EventKind::Unknown { raw } => map.serialize_entry("raw", raw)?,
        }
        map.end()
    }
}

fn optional<M: SerializeMap>(
    map: &mut M,
    key: &str,
    value: &Option<impl Serialize>,
) -> Result<(), M::Error> {
    value
        .as_ref()
        .map_or(Ok(()), |value| map.serialize_entry(key, value))
}

/// Reads an event as its producer wrote it, without redacting or capping it again. A kind, state or phase
/// that this release does not know becomes [`EventKind::Unknown`].
impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Written {
            #[serde(default)]
            ts: Value,
            turn_id: Option<String>,
            model: Option<String>,
            #[serde(default)]
            parent_call_id: Value,
            kind: String,
            payload: Option<Map<String, Value>>,
        }
        let Written {
            ts,
            turn_id,
            model,
            parent_call_id,
            kind,
            payload,
        } = Written::deserialize(deserializer)?;
        let kind = read_kind(&kind, payload).map_err(D::Error::custom)?;
        let event = Event {
            time: ts.as_str().and_then(time::parse),
            ..Event::new(kind)
        };
        Ok(event
            .with_turn_id(turn_id.unwrap_or_default())
            .with_model(model.unwrap_or_default())
            .with_parent_call_id(parent_call_id.as_str().unwrap_or_default()))
    }
}

fn read_kind(name: &str, payload: Option<Map<String, Value>>) -> serde_json::Result<EventKind> {
    let is_absent = payload.is_none();
    let mut p = Fields(payload.unwrap_or_default());
    let kind = match name {
        "user_prompt" => EventKind::UserPrompt {
            text: p.take("text")?,
            source: p.take("source")?,
        },
        "agent_message" => EventKind::AgentMessage {
            text: p.take("text")?,
        },
        "agent_thinking" => EventKind::AgentThinking {
            text: p.take("text")?,
        },
        "tool_call" => EventKind::ToolCall {
            call_id: p.take("call_id")?,
            tool_name: p.take("tool_name")?,
            tool_kind: p.take("tool_kind")?,
            display: p.take("display")?,
            input: p.take("input")?,
        },
        "tool_result" => EventKind::ToolResult {
            call_id: p.take("call_id")?,
            ok: !p.take::<bool>("is_error")? && p.take::<Option<bool>>("ok")?.unwrap_or(true),
            exit_code: p.take("exit_code").unwrap_or(None),
            output: p.take("output")?,
            output_bytes: p.take("output_bytes")?,
        },
        "approval_request" => EventKind::ApprovalRequest {
            call_id: p.take("call_id")?,
            tool_name: p.take("tool_name")?,
            display: p.take("display")?,
            reason: p.take("reason")?,
        },
        "status" => Status::deserialize(&p.0).map_or_else(|_| p.unknown(), EventKind::Status),
        "lifecycle" => match p.0.get("phase").map(Phase::deserialize) {
            Some(Ok(phase)) => EventKind::Lifecycle { phase },
            _ => p.unknown(),
        },
        "error" => EventKind::Error {
            message: p.take("message")?,
            fatal: p.take("fatal")?,
        },
        "unknown" => {
            return Ok(EventKind::Unknown {
                raw: p.take("raw")?,
            });
        }
        _ => return Ok(p.unknown()),
    };
    if is_absent {
        Err(serde_json::Error::missing_field("payload"))
    } else {
        Ok(kind)
    }
}

struct Fields(Map<String, Value>);

impl Fields {
    /// A missing or null field has its default. One of the wrong type is an error.
    fn take<T: Default + for<'de> Deserialize<'de>>(&mut self, key: &str) -> serde_json::Result<T> {
        match self.0.get_mut(key).map(Value::take) {
            None | Some(Value::Null) => Ok(T::default()),
            Some(value) => T::deserialize(value),
        }
    }

    fn unknown(self) -> EventKind {
        EventKind::Unknown {
            raw: scrub::shallow(self.0.into()),
        }
    }
}
