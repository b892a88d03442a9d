//! One message, or the error that answers it.

use std::fmt;

use agent_core::message::JsonObject;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Value, json};

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

/// The answer to a message that will not be served. It displays as a JSON-RPC error, on one line.
#[derive(Debug)]
pub(crate) struct Refusal {
    /// `null` unless it could be read.
    pub id: Value,
    pub code: i32,
    pub message: String,
}

impl Refusal {
    pub fn invalid(id: Value, message: impl Into<String>) -> Self {
        Self {
            id,
            code: INVALID_REQUEST,
            message: message.into(),
        }
    }

    /// For a message over `limit`, of which only the two ends were kept.
    pub fn too_large(head: &[u8], tail: &[u8], limit: usize) -> Self {
        let id = leading_id(head).or_else(|| trailing_id(tail));
        let message =
            format!("The message is over the limit of {limit} bytes. Send less at a time.");
        Self::invalid(id.unwrap_or_default(), message)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let error = json!({"code": self.code, "message": self.message});
        json!({"jsonrpc": "2.0", "id": self.id, "error": error}).fmt(f)
    }
}

/// Reads one JSON object, nested at most 127 deep.
pub(crate) fn parse(bytes: &[u8]) -> Result<JsonObject, Refusal> {
    match serde_json::from_slice(without_bom(bytes)) {
        Ok(Value::Object(message)) => Ok(message),
        Ok(Value::Array(_)) => Err(Refusal::invalid(
            Value::Null,
            "Batches are not supported. Send each message by itself.",
        )),
        Ok(_) => Err(Refusal::invalid(
            Value::Null,
            "A message must be a JSON object.",
        )),
        Err(error) => Err(Refusal {
            id: leading_id(bytes).unwrap_or_default(),
            code: PARSE_ERROR,
            message: format!("The message is not valid JSON in UTF-8: {error}."),
        }),
    }
}

pub(super) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes)
}

/// The id of a request, if it comes before the point at which the JSON breaks off.
///
/// Other fields are only skipped, which gets past invalid text and nesting of any depth.
fn leading_id(bytes: &[u8]) -> Option<Value> {
    let mut finder = IdFinder(None);
    let mut json = serde_json::Deserializer::from_slice(without_bom(bytes));
    let _broken = json.deserialize_map(&mut finder);
    finder.0.filter(is_id)
}

/// The id of a request that names it late, as the TypeScript SDK does.
fn trailing_id(tail: &[u8]) -> Option<Value> {
    let key = br#""id""#;
    let start = tail.windows(key.len()).rposition(|window| window == key)?;
    let fields = [b"{", &tail[start..]].concat();
    let mut fields: JsonObject = serde_json::from_slice(&fields).ok()?;
    fields.remove("id").filter(is_id)
}

fn is_id(value: &Value) -> bool {
    value.is_string() || value.is_number()
}

struct IdFinder(Option<Value>);

impl<'de> Visitor<'de> for &mut IdFinder {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "id" => self.0 = Some(fields.next_value()?),
                // The id of a response is the other side's, and may match a request of the sender's.
                "result" | "error" => {
                    self.0 = None;
                    break;
                }
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}
