//! JSON Schemas in the plain form that every server reads.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

/// The schema of `T` with references inlined, since Ollama drops them, and nothing that only costs tokens.
pub(crate) fn schema_for<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings
        .with_transform(RecursiveTransform(trim))
        .into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    schema.remove("title");
    schema.remove("description");
    // LM Studio refuses an object with no `properties`.
    if schema.get("type").is_some_and(|kind| kind == "object") {
        schema
            .ensure_object()
            .entry("properties")
            .or_insert(json!({}));
    }
    schema.to_value()
}

/// The schema of a tool's arguments. Servers want it to name an object, even where `T` is a unit or any value.
pub(super) fn parameters_for<T: JsonSchema>() -> Value {
    let mut schema = schema_for::<T>();
    if let Some(schema) = schema.as_object_mut()
        && schema.get("type").is_none_or(|kind| kind == "null")
    {
        schema.extend([
            ("type".into(), json!("object")),
            ("properties".into(), json!({})),
        ]);
    }
    schema
}

fn trim(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    if schema.contains_key("format") && !mentions(schema.get("type"), "string") {
        schema.shift_remove("format");
    }
    if schema.get("default").is_some_and(Value::is_null) {
        schema.shift_remove("default");
    }
    // An optional field is left out, so it need not also be nullable, which Gemini refuses.
    let required = schema.get("required").cloned();
    let properties = schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten();
    for (_, property) in properties.filter(|(name, _)| !mentions(required.as_ref(), name)) {
        if let Some(Value::Array(variants)) = property.get_mut("enum") {
            variants.retain(|variant| !variant.is_null());
        }
        if let Some([kind, null]) = property["type"].as_array().map(Vec::as_slice)
            && null == "null"
        {
            property["type"] = kind.clone();
        }
    }
}

/// Whether `value` is `word`, or a list that holds it.
fn mentions(value: Option<&Value>, word: &str) -> bool {
    value.is_some_and(|value| {
        value == word
            || value
                .as_array()
                .is_some_and(|list| list.iter().any(|w| w == word))
    })
}

/// An object's fields in one line, such as `{path, start_line?}`.
pub(super) fn signature(schema: &Value) -> String {
    let fields = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, field)| {
            let optional = if mentions(schema.get("required"), name) {
                ""
            } else {
                "?"
            };
            match field["items"].get("properties") {
                Some(_) => format!("{name}{optional}: [{}]", signature(&field["items"])),
                None => format!("{name}{optional}"),
            }
        });
    format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
}
