//! A server's reading of one message, and the error that answers one that it cannot read.

use std::fmt;

use agent_core::message::JsonObject;
use serde_json::{Value, json};

use super::buffer::{RawMessage, without_bom};
use super::envelope::{Envelope, is_id};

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

    pub fn too_large(id: Value, limit: usize) -> Self {
        let message =
            format!("The message is over the limit of {limit} bytes. Send less at a time.");
        Self::invalid(id, message)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let error = json!({"code": self.code, "message": self.message});
        json!({"jsonrpc": "2.0", "id": self.id, "error": error}).fmt(f)
    }
}

/// Reads one JSON object, nested at most 127 deep.
pub(crate) fn parse(message: RawMessage) -> Result<JsonObject, Refusal> {
    let bytes = match message {
        RawMessage::Whole(bytes) => bytes,
        RawMessage::TooLarge { envelope, limit } => {
            return Err(Refusal::too_large(request_id(envelope), limit));
        }
    };
    match serde_json::from_slice(without_bom(&bytes)) {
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
            id: request_id(Envelope::of(&bytes)),
            code: PARSE_ERROR,
            message: format!("The message is not valid JSON in UTF-8: {error}."),
        }),
    }
}

/// The id with which to refuse `message`: `null` unless it has a valid one.
pub(crate) fn id_of(message: &JsonObject) -> Value {
    message.get("id").cloned().filter(is_id).into()
}

/// `null` for a response, whose id is the other side's and may match a request of the sender's.
fn request_id(envelope: Envelope) -> Value {
    let is_response = envelope.has("result") || envelope.has("error");
    envelope.id.filter(|_| !is_response).unwrap_or_default()
}
