//! Repairs a tool's schema, because model servers refuse a whole request over one that is malformed.

use agent_core::message::JsonObject;
use serde_json::{Value, json};

const TYPES: [&str; 7] = [
    "array", "boolean", "integer", "null", "number", "object", "string",
];

/// Drops each keyword whose value has the wrong form. The server still checks the arguments.
pub(super) fn acceptable(schema: JsonObject) -> Value {
    let mut schema = Value::Object(schema);
    repair(&mut schema);
    schema["type"] = "object".into();
    if schema.get("properties").is_none() {
        schema["properties"] = json!({});
    }
    schema
}

fn repair(schema: &mut Value) {
    match schema {
        Value::Bool(_) => {}
        Value::Object(keywords) => {
            keywords.retain(|keyword, value| repair_keyword(keyword, value));
            if keywords.get("type").is_some_and(|it| it == "array") {
                keywords.entry("items").or_insert(json!({}));
            }
        }
        _ => *schema = json!({}),
    }
}

/// Repairs the schemas within `value`, and says whether the keyword can stay.
fn repair_keyword(keyword: &str, value: &mut Value) -> bool {
    let is_type = |name: &Value| TYPES.iter().any(|known| name == known);
    match (keyword, value) {
        ("properties" | "patternProperties" | "$defs" | "definitions", value) => {
            let schemas = value.as_object_mut();
            schemas.map(|it| it.values_mut().for_each(repair)).is_some()
        }
        ("items", Value::Array(schemas)) => {
            schemas.iter_mut().for_each(repair);
            true
        }
        ("anyOf" | "oneOf" | "allOf" | "prefixItems", value) => {
            let schemas = value.as_array_mut().filter(|it| !it.is_empty());
            schemas.map(|it| it.iter_mut().for_each(repair)).is_some()
        }
        ("items" | "additionalProperties" | "not" | "if" | "then" | "else", schema) => {
            let is_schema = schema.is_object() || schema.is_boolean();
            repair(schema);
            is_schema
        }
        ("type", Value::Array(names)) => !names.is_empty() && names.iter().all(is_type),
        ("type", name) => is_type(name),
        ("required", names) => names
            .as_array()
            .is_some_and(|it| it.iter().all(Value::is_string)),
        ("enum", values) => values.is_array(),
        ("title" | "description" | "pattern" | "format" | "$ref", text) => text.is_string(),
        ("minimum" | "maximum" | "minLength" | "maxLength" | "minItems" | "maxItems", limit) => {
            limit.is_number()
        }
        _ => true,
    }
}
