//! Spells arguments as their schema does.

use serde_json::Value;

use super::lenient::unquoted;
use crate::message::JsonObject;

/// Takes the quotes off what is no string, and drops each field that is `null`, as reading the arguments would.
///
/// Without this, a rule about `"amount": 5000` would miss `"amount": "5000"`.
pub(super) fn canonicalize(fields: &mut JsonObject, schema: &Value) {
    let properties = &schema["properties"];
    fields.retain(|name, value| !value.is_null() || properties.get(name).is_none());
    for (name, value) in fields {
        canonicalize_value(
            value,
            properties
                .get(name)
                .unwrap_or(&schema["additionalProperties"]),
        );
    }
}

fn canonicalize_value(value: &mut Value, schema: &Value) {
    let kind = match &schema["type"] {
        Value::Array(kinds) => kinds.iter().find(|kind| *kind != "null"),
        kind => Some(kind),
    };
    if kind
        .and_then(Value::as_str)
        .is_none_or(|kind| kind == "string")
    {
        return;
    }
    *value = unquoted(value.take());
    match value {
        Value::Object(fields) => canonicalize(fields, schema),
        Value::Array(items) => {
            for item in items {
                canonicalize_value(item, &schema["items"]);
            }
        }
        _ => {}
    }
}
