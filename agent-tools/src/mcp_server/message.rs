//! A JSON object as a message of the protocol.

use agent_core::message::JsonObject;
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, RequestId};
use serde_json::Value;

use crate::json_rpc::{Refusal, id_of};

/// Gives `None` for a malformed notification or response, to which no answer is due.
pub(super) fn decode(mut message: JsonObject) -> Result<Option<ClientJsonRpcMessage>, Refusal> {
    let id = id_of(&message);
    let is_unanswered = match message.get("method") {
        Some(method) => method.is_string() && !message.contains_key("id"),
        None => message.contains_key("result") || message.contains_key("error"),
    };

    // Some clients spell what is absent as `null`.
    if let Some(Value::Object(params)) = message.get_mut("params") {
        params.retain(|_, value| !value.is_null());
    }
    match serde_json::from_value(message.into()) {
        Ok(message) => Ok(Some(message)),
        Err(_) if is_unanswered => Ok(None),
        Err(_) => Err(Refusal::invalid(
            id,
            r#"A request has "jsonrpc": "2.0", a string or an integer as its "id", a "method", and any "params" in an object."#,
        )),
    }
}

/// For a request that has neither a session nor a version of its own.
pub(super) fn too_early(id: &RequestId) -> Refusal {
    Refusal {
        id: id.clone().into_json_value(),
        code: ErrorCode::INVALID_PARAMS.0,
        message: "First send initialize, with protocolVersion, capabilities and clientInfo. From protocol 2026-07-28, \
                  name the version and the capabilities in each request's _meta instead."
            .into(),
    }
}
