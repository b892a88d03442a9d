//! What a server meant by one message.

use rmcp::model::{
    CustomRequest, ErrorCode, ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
    ServerRequest,
};
use serde_json::Value;

use super::{json, result};
use crate::json_rpc::{Envelope, RawMessage};

/// The codes of the errors that stand in for an answer. A server that sends one only changes the wording of a failure.
pub(in crate::mcp) const TOO_LARGE: ErrorCode = ErrorCode(-32_900);
pub(in crate::mcp) const UNREADABLE: ErrorCode = ErrorCode(-32_901);
/// The method of a request that could not be read.
pub(in crate::mcp) const NO_METHOD: &str = "";

/// Reads one message, a batch, or noise. `request` gets an answer that names none.
pub(in crate::mcp) fn decode(
    message: RawMessage,
    request: Option<&RequestId>,
) -> Vec<ServerJsonRpcMessage> {
    let bytes = match message {
        RawMessage::Whole(bytes) => bytes,
        RawMessage::TooLarge { envelope, limit } => {
            let text =
                format!("it sent a message of more than {limit} bytes (`max_message_bytes`)");
            let error = ErrorData::new(TOO_LARGE, text, None);
            return Vec::from_iter(substitute(envelope, error, request));
        }
    };
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    let Some(start) = text.find('{') else {
        return Vec::new();
    };
    match text[..start].trim() {
        "" | "[" => decode_json(text, request),
        _ => answers_after_noise(&text[start..]),
    }
}

fn decode_json(text: &str, request: Option<&RequestId>) -> Vec<ServerJsonRpcMessage> {
    let mut messages = Vec::new();
    for value in serde_json::Deserializer::from_str(&json::repair(text)).into_iter() {
        match value {
            Ok(Value::Array(batch)) => {
                messages.extend(batch.into_iter().filter_map(|it| message(it, request)));
            }
            Ok(value) => messages.extend(message(value, request)),
            Err(cause) if messages.is_empty() => {
                let envelope = Envelope::of(text.as_bytes());
                let error = ErrorData::new(UNREADABLE, format!("it is not JSON ({cause})"), None);
                return Vec::from_iter(substitute(envelope, error, request));
            }
            Err(_) => break,
        }
    }
    messages
}

/// A program may print something without ending the line. Only a whole answer is believed after that.
fn answers_after_noise(text: &str) -> Vec<ServerJsonRpcMessage> {
    let value: Value = serde_json::from_str(&json::repair(text)).unwrap_or_default();
    let is_answer = value["jsonrpc"] == "2.0" && value.get("method").is_none();
    Vec::from_iter(message(value, None).filter(|_| is_answer))
}

fn message(mut value: Value, request: Option<&RequestId>) -> Option<ServerJsonRpcMessage> {
    let members = value.as_object_mut()?;
    let id = members.get("id").and_then(request_id);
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

/// What rmcp gets in place of a message that could not be read.
fn substitute(
    envelope: Envelope,
    error: ErrorData,
    request: Option<&RequestId>,
) -> Option<ServerJsonRpcMessage> {
    let id = envelope.id.as_ref().and_then(request_id);
    if envelope.has("method") {
        return Some(bare_request(NO_METHOD, id?));
    }
    // A program's log may be JSON too, with an `id` or an `error` of its own.
    let is_answer = envelope.has("jsonrpc") || envelope.has("result") || request.is_some();
    is_answer.then(|| JsonRpcMessage::error(error, id.or(request.cloned())))
}

fn request_id(id: &Value) -> Option<RequestId> {
    serde_json::from_value(id.clone()).ok()
}
