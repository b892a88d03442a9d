//! One message as it arrives.

use rmcp::model::{
    CustomRequest, ErrorCode, ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
    ServerRequest,
};
use serde_json::Value;

use super::envelope::Envelope;
use super::{json, result};

/// The codes of the errors that stand in for an answer. A server that sends one only changes the wording of a failure.
pub(in crate::mcp) const TOO_LARGE: ErrorCode = ErrorCode(-32_900);
pub(in crate::mcp) const UNREADABLE: ErrorCode = ErrorCode(-32_901);
/// The method of a request that could not be read.
pub(in crate::mcp) const NO_METHOD: &str = "";

pub(in crate::mcp) struct Incoming {
    max_bytes: usize,
    bytes: Vec<u8>,
    /// All that is kept once the message is too large.
    overflow: Option<Envelope>,
}

impl Incoming {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            bytes: Vec::new(),
            overflow: None,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.overflow.is_none() && bytes.len() <= self.max_bytes - self.bytes.len() {
            return self.bytes.extend_from_slice(bytes);
        }
        let envelope = self.overflow.get_or_insert_default();
        envelope.push(&std::mem::take(&mut self.bytes));
        envelope.push(bytes);
    }

    #[cfg(feature = "mcp-http")]
    pub fn is_too_large(&self) -> bool {
        self.overflow.is_some()
    }

    /// Takes what has arrived: one message, a batch, or noise. `request` gets an answer that names none.
    pub fn finish(&mut self, request: Option<&RequestId>) -> Vec<ServerJsonRpcMessage> {
        if let Some(envelope) = self.overflow.take() {
            let limit = self.max_bytes;
            let text =
                format!("it sent a message of more than {limit} bytes (`max_message_bytes`)");
            let error = ErrorData::new(TOO_LARGE, text, None);
            return Vec::from_iter(stand_in(envelope, error, request));
        }
        let bytes = std::mem::take(&mut self.bytes);
        let text = String::from_utf8_lossy(&bytes);
        let Some(start) = text.find('{') else {
            return Vec::new();
        };
        match text[..start].trim_start_matches('\u{feff}').trim() {
            "" | "[" => decode(text.trim_start_matches('\u{feff}'), request),
            _ => answers_after_noise(&text[start..]),
        }
    }
}

fn decode(text: &str, request: Option<&RequestId>) -> Vec<ServerJsonRpcMessage> {
    let mut messages = Vec::new();
    for value in serde_json::Deserializer::from_str(&json::mend(text)).into_iter() {
        match value {
            Ok(Value::Array(batch)) => {
                messages.extend(batch.into_iter().filter_map(|it| message(it, request)));
            }
            Ok(value) => messages.extend(message(value, request)),
            Err(cause) if messages.is_empty() => {
                let mut envelope = Envelope::default();
                envelope.push(text.as_bytes());
                let error = ErrorData::new(UNREADABLE, format!("it is not JSON ({cause})"), None);
                return Vec::from_iter(stand_in(envelope, error, request));
            }
            Err(_) => break,
        }
    }
    messages
}

/// A program may print something without ending the line. Only a whole answer is believed after that.
fn answers_after_noise(text: &str) -> Vec<ServerJsonRpcMessage> {
    let value: Value = serde_json::from_str(&json::mend(text)).unwrap_or_default();
    let is_answer = value["jsonrpc"] == "2.0" && value.get("method").is_none();
    Vec::from_iter(message(value, None).filter(|_| is_answer))
}

fn message(mut value: Value, request: Option<&RequestId>) -> Option<ServerJsonRpcMessage> {
    let members = value.as_object_mut()?;
    let id = members.get("id").cloned();
    let id = id.and_then(|id| serde_json::from_value(id).ok());
    if let Some(method) = members.get("method") {
        return match id {
            Some(id) => Some(bare_request(method.as_str().unwrap_or(NO_METHOD), id)),
            None => serde_json::from_value(value)
                .ok()
                .map(JsonRpcMessage::notification),
        };
    }
    let id = id.or(request.cloned());
    // A program's log may be JSON too, with an `id` or a `result` of its own.
    let is_answer =
        members.contains_key("jsonrpc") || (members.contains_key("result") && id.is_some());
    if !is_answer {
        return None;
    }
    let error = members.remove("error").filter(|error| !error.is_null());
    let unreadable = |cause| ErrorData::new(UNREADABLE, cause, None);
    let answer = match (error, members.remove("result")) {
        (Some(error), _) => Err(error_data(error)),
        (None, Some(result)) => result::wrap(result).map_err(|it| unreadable(it.to_string())),
        (None, None) => Err(unreadable("it has neither a result nor an error".into())),
    };
    Some(match (answer, id) {
        (Ok(result), Some(id)) => JsonRpcMessage::response(result, id),
        (Ok(_), None) => JsonRpcMessage::error(unreadable("it has no id".into()), None),
        (Err(error), id) => JsonRpcMessage::error(error, id),
    })
}

fn error_data(error: Value) -> ErrorData {
    let whole = || ErrorData::internal_error(error.to_string(), None);
    serde_json::from_value(error.clone()).unwrap_or_else(|_| whole())
}

/// No request's parameters are of use to this client.
fn bare_request(method: &str, id: RequestId) -> ServerJsonRpcMessage {
    let request = ServerRequest::CustomRequest(CustomRequest::new(method, None));
    JsonRpcMessage::request(request, id)
}

fn stand_in(
    envelope: Envelope,
    error: ErrorData,
    request: Option<&RequestId>,
) -> Option<ServerJsonRpcMessage> {
    let envelope = envelope.finish();
    if envelope.has_method {
        return Some(bare_request(NO_METHOD, envelope.id?));
    }
    let id = envelope.id.or(request.cloned());
    let is_answer = envelope.is_protocol || request.is_some();
    is_answer.then(|| JsonRpcMessage::error(error, id))
}
