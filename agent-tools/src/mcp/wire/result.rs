//! Results in a form that rmcp takes whatever is wrong with their details.
//!
//! rmcp tells results apart by their shape, and refuses a whole one for one bad part.

use rmcp::model::{CustomResult, ServerResult};
use serde_json::{Value, from_value, json};

const WRAPPER: &str = "opaque";

/// rmcp needs to read the handshake and the list of tools. Every other result passes it unread.
pub(super) fn wrap(mut result: Value) -> serde_json::Result<ServerResult> {
    let has = |key| result.get(key).is_some();
    if has("content") || has("structuredContent") {
        Ok(opaque(result))
    } else if has("protocolVersion") {
        from_value(initialize_result(&result)).map(ServerResult::InitializeResult)
    } else if has("supportedVersions") {
        from_value(result).map(ServerResult::DiscoverResult)
    } else if has("tools") {
        let tools = match result["tools"].take() {
            Value::Array(tools) => tools,
            // Go writes an empty list as null.
            Value::Null => Vec::new(),
            _ => return Err(serde::de::Error::custom("its `tools` is not a list")),
        };
        let tools: Value = tools.into_iter().filter_map(tool).collect();
        let page = json!({"tools": tools, "nextCursor": result["nextCursor"].as_str()});
        from_value(page).map(ServerResult::ListToolsResult)
    } else {
        Ok(opaque(result))
    }
}

/// The result as the server sent it, or null if it was one that rmcp reads.
pub(in crate::mcp) fn unwrap(result: ServerResult) -> Value {
    match result {
        ServerResult::CustomResult(CustomResult(mut wrapper)) => wrapper
            .get_mut(WRAPPER)
            .map(Value::take)
            .unwrap_or_default(),
        _ => Value::Null,
    }
}

fn opaque(result: Value) -> ServerResult {
    ServerResult::CustomResult(CustomResult(Value::from_iter([(WRAPPER, result)])))
}

/// The parts of an answer to `initialize` that this client uses.
fn initialize_result(result: &Value) -> Value {
    let capability = |name| (!result["capabilities"][name].is_null()).then(|| json!({}));
    json!({
        "protocolVersion": result["protocolVersion"],
        "capabilities": {"tools": capability("tools"), "resources": capability("resources")},
        "serverInfo": {"name": "", "version": ""},
        "instructions": result["instructions"].as_str(),
    })
}

/// The parts of a tool that this client uses. One without a name cannot be called.
fn tool(mut tool: Value) -> Option<Value> {
    let schema = tool.get_mut("inputSchema").map(Value::take);
    Some(json!({
        "name": tool["name"].as_str().filter(|name| !name.is_empty())?,
        "title": tool["title"].as_str(),
        "description": tool["description"].as_str(),
        "inputSchema": schema.filter(Value::is_object).unwrap_or(json!({})),
        "annotations": {"readOnlyHint": tool["annotations"]["readOnlyHint"].as_bool()},
    }))
}
