//! The pieces of a request body that every protocol writes alike.

use agent_core::message::{Image, JsonObject, ToolCall};
use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::tools::{Function, Wrapped};

/// The fields of a body other than its history and tools.
#[derive(Serialize)]
pub(super) struct Fields(pub Value);

impl Fields {
    /// Sets the field at `path`, if there is a value for it.
    pub fn set(&mut self, path: &[&str], value: Option<impl Serialize>) {
        let Some(value) = value else { return };
        let mut target = &mut self.0;
        for name in path {
            target = field(target, name);
        }
        *target = serde_json::json!(value);
    }
}

/// The fields and the tools, as Chat Completions and Ollama take them.
#[derive(Serialize)]
pub(super) struct WithFunctions<'a> {
    #[serde(flatten)]
    pub fields: Fields,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<Wrapped<Function<'a>>>,
}

fn field<'a>(holder: &'a mut Value, name: &str) -> &'a mut Value {
    if !holder.is_object() {
        *holder = JsonObject::new().into();
    }
    &mut holder[name]
}

/// Merges objects field by field. A `null` removes its field.
pub(super) fn merge(into: &mut Value, more: &JsonObject) {
    for (name, value) in more {
        match (value, into.get(name)) {
            (Value::Null, _) => {
                if let Some(fields) = into.as_object_mut() {
                    fields.shift_remove(name);
                }
            }
            (Value::Object(more), Some(Value::Object(_))) => merge(field(into, name), more),
            _ => *field(into, name) = value.clone(),
        }
    }
}

/// A call's arguments as an object. Malformed ones become `{}`, since some servers parse them again.
pub(super) struct ArgumentObject<'a>(pub &'a ToolCall);

impl Serialize for ArgumentObject<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.arguments.as_object() {
            Some(object) => object.serialize(serializer),
            None => JsonObject::new().serialize(serializer),
        }
    }
}

/// The same object as a string of JSON.
pub(super) struct ArgumentString<'a>(pub &'a ToolCall);

impl Serialize for ArgumentString<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(
            &serde_json::to_string(&ArgumentObject(self.0)).map_err(S::Error::custom)?,
        )
    }
}

/// A result's content: a string, or blocks if it has images.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum ResultContent<'a, Block> {
    Text(&'a RawValue),
    Blocks(Vec<Block>),
}

pub(super) struct DataUrl<'a>(pub &'a Image);

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!(
            "data:{};base64,{}",
            self.0.media_type(),
            self.0.base64()
        ))
    }
}
