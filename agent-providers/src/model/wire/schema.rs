//! JSON Schemas in the forms that servers take.

use agent_core::message::JsonObject;
use serde_json::{Value, json};

/// Keywords that Ollama drops and constrained decoders refuse. They are moved into the description.
const HINTS: &[&str] = &[
    "default",
    "format",
    "pattern",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
];
/// References can multiply, so only this many are inlined in one schema, and only this deep.
const MOST_REFERENCES: usize = 256;
const DEEPEST_REFERENCE: usize = 32;

/// `schema` with references inlined and bounds put into words.
pub(super) fn simplified(schema: &Value) -> Value {
    let mut copy = schema.clone();
    if let Some(root) = copy.as_object_mut() {
        root.retain(|name, _| !matches!(name.as_str(), "$schema" | "$defs" | "definitions"));
    }
    let root = copy.clone();
    let mut references = 0..MOST_REFERENCES;
    walk(&mut copy, 0, &mut |node, depth| {
        while let Some(Value::String(path)) = node.shift_remove("$ref") {
            let target = if path == "#" {
                Some(&root)
            } else {
                path.get(1..).and_then(|path| schema.pointer(path))
            };
            let target =
                target.filter(|_| depth < DEEPEST_REFERENCE && references.next().is_some());
            for (name, value) in target.and_then(Value::as_object).into_iter().flatten() {
                node.entry(name).or_insert_with(|| value.clone());
            }
        }
        if let Some(choices) = node.shift_remove("oneOf") {
            node.insert("anyOf".into(), choices);
        }
        if let Some(only) = node.shift_remove("const") {
            node.insert("enum".into(), json!([only]));
        }
        let hints: Vec<_> = HINTS
            .iter()
            .filter_map(|&name| Some(format!("{name}: {}", node.shift_remove(name)?)))
            .collect();
        if !hints.is_empty() {
            let words = format!(
                "{} ({})",
                super::layout::string(node, "description"),
                hints.join(", ")
            );
            node.insert("description".into(), words.trim_start().into());
        }
    });
    copy
}

/// A schema for a constrained decoder: every value has a type, and every object lists all its fields.
pub(super) struct Closed {
    pub schema: Value,
    pub optional_fields: usize,
    pub unions: usize,
}

/// `None` if `schema` is recursive, holds a map, or lets some value be anything.
pub(super) fn closed(schema: &Value) -> Option<Closed> {
    let mut schema = simplified(schema);
    let mut optional_fields = 0;
    let mut unions = 0;
    let mut open = false;
    walk(&mut schema, 0, &mut |node, _| {
        let kind = node.get("type").unwrap_or(&Value::Null);
        let is_object = kind == "object"
            || kind
                .as_array()
                .is_some_and(|kinds| kinds.contains(&"object".into()));
        unions += usize::from(kind.is_array() || node.contains_key("anyOf"));
        open |= kind.is_null() && !node.contains_key("anyOf");
        open |= node.contains_key("prefixItems") || node.contains_key("allOf");
        if is_object {
            let fields = node
                .get("properties")
                .and_then(Value::as_object)
                .map(JsonObject::len);
            let required = node
                .get("required")
                .and_then(Value::as_array)
                .map_or(0, Vec::len);
            optional_fields += fields.unwrap_or(0).saturating_sub(required);
            open |= fields.is_none()
                || *node.entry("additionalProperties").or_insert(false.into()) != false;
        }
    });
    (!open).then_some(Closed {
        schema,
        optional_fields,
        unions,
    })
}

/// The `name`, `schema` and `strict` of both OpenAI protocols, which take only an object.
///
/// Strict mode needs every field to be required. Making optional ones nullable instead would let the model
/// write a `null` that the host's type refuses, so such a schema is sent as a guide.
pub(super) fn openai_format(schema: &Value) -> Option<Value> {
    let strict = closed(schema)
        .filter(|closed| closed.optional_fields == 0)
        .map(|closed| closed.schema);
    let format = json!({"name": "output", "strict": strict.is_some(), "schema": strict.as_ref().unwrap_or(schema)});
    (schema["type"] == "object").then_some(format)
}

/// Visits every subschema, parents first.
pub(super) fn walk(
    schema: &mut Value,
    depth: usize,
    visit: &mut impl FnMut(&mut JsonObject, usize),
) {
    if schema == true {
        *schema = json!({});
    }
    let Some(node) = schema.as_object_mut() else {
        return;
    };
    visit(node, depth);
    for (name, inner) in node {
        match (name.as_str(), inner) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|f| walk(f, depth + 1, visit))
            }
            ("anyOf" | "oneOf" | "allOf", Value::Array(choices)) => {
                choices.iter_mut().for_each(|c| walk(c, depth + 1, visit))
            }
            ("items", items) => walk(items, depth + 1, visit),
            _ => {}
        }
    }
}
