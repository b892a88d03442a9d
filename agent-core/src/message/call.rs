//! A model's call of a tool.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_NESTING: usize = 64;
/// How much is shown on each side of a fault.
const QUOTED_BYTES: usize = 12;

/// A JSON object.
pub type JsonObject = serde_json::Map<String, Value>;

/// The name that pairs a call with its result.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CallId(String);

impl CallId {
    /// A made-up id of nine letters and digits, the one form that every server accepts.
    pub fn random() -> Self {
        Self(
            std::iter::repeat_with(fastrand::alphanumeric)
                .take(9)
                .collect(),
        )
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for CallId {
    fn from(id: T) -> Self {
        Self(id.into())
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The id that its result will carry.
    pub id: CallId,
    /// The tool's name as the model wrote it, which may match no tool.
    pub name: String,
    /// The arguments as the model wrote them.
    pub arguments: Arguments,
}

impl ToolCall {
    /// A call with a made-up id.
    pub fn new(name: impl Into<String>, arguments: impl Into<Arguments>) -> Self {
        Self {
            id: CallId::random(),
            name: name.into(),
            arguments: arguments.into(),
        }
    }

    /// Takes the id that a server gave, unless it is empty.
    #[must_use]
    pub fn with_id(mut self, id: impl Into<CallId>) -> Self {
        let id = id.into();
        if !id.0.is_empty() {
            self.id = id;
        }
        self
    }
}

/// The arguments of a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Arguments {
    /// A whole JSON object.
    Object(JsonObject),
    /// Text that is cut off, invalid, no object or over 64 levels deep. It is never repaired and never run.
    Malformed(String),
}

impl Arguments {
    /// Reads arguments sent as a string of JSON. Nothing at all, and `null`, mean no arguments.
    ///
    /// An object that was encoded twice, and so is a JSON string, is read as that object.
    pub fn parse(json: &str) -> Self {
        if json.trim().is_empty() {
            return Self::Object(JsonObject::new());
        }
        match serde_json::from_str::<Option<JsonObject>>(json) {
            Ok(object) => Self::shallow(object.unwrap_or_default()),
            Err(_) => serde_json::from_str::<String>(json)
                .and_then(|inner| serde_json::from_str(&inner))
                .map_or_else(|_| Self::Malformed(json.to_owned()), Self::shallow),
        }
    }

    /// What is wrong with the text of [malformed](Self::Malformed) arguments, and where.
    pub(crate) fn fault_in(json: &str) -> String {
        let too_deep = format!("They nest deeper than the limit of {MAX_NESTING} levels.");
        match serde_json::from_str::<Value>(json) {
            Ok(Value::Object(_)) => too_deep,
            Ok(_) => "They are JSON, but not an object.".into(),
            Err(error) if error.is_eof() => {
                "They were cut off before their end. If they were long, send them in smaller parts."
                    .into()
            }
            Err(error) if error.to_string().starts_with("recursion limit") => too_deep,
            Err(error) => {
                let line = json
                    .split('\n')
                    .nth(error.line().saturating_sub(1))
                    .unwrap_or_default();
                let start = line.floor_char_boundary(error.column().saturating_sub(QUOTED_BYTES));
                let end = line.ceil_char_boundary(error.column() + QUOTED_BYTES);
                let hint = match error.to_string().starts_with("invalid escape") {
                    true => " In a JSON string, write a backslash as `\\\\`.",
                    false => "",
                };
                format!(
                    "They are not valid JSON: {error}, near `{}`.{hint}",
                    &line[start..end]
                )
            }
        }
    }

    /// JSON readers limit nesting, and stored arguments sit a few levels further down.
    fn shallow(object: JsonObject) -> Self {
        match object.values().all(|value| fits(value, MAX_NESTING - 1)) {
            true => Self::Object(object),
            false => Self::Malformed(Value::Object(object).to_string()),
        }
    }

    /// The object, unless the arguments are malformed.
    pub fn as_object(&self) -> Option<&JsonObject> {
        match self {
            Self::Object(object) => Some(object),
            Self::Malformed(_) => None,
        }
    }

    /// The object, or the malformed text as a JSON string.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Object(object) => Value::Object(object.clone()),
            Self::Malformed(text) => Value::String(text.clone()),
        }
    }
}

/// Accepts an object, or a string of JSON as [`Arguments::parse`] does.
impl From<Value> for Arguments {
    fn from(value: Value) -> Self {
        match value {
            Value::Object(object) => Self::shallow(object),
            Value::String(json) => Self::parse(&json),
            other => Self::parse(&other.to_string()),
        }
    }
}

/// Whether `value` is at most `levels` deep.
pub(crate) fn fits(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|item| fits(item, levels - 1)),
        _ => true,
    }
}
