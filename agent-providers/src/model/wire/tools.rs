//! Tools in a form that the server takes. A tool that it would refuse is reported before anything is sent.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use agent_core::message::JsonObject;
use agent_core::tool::ToolSpec;
use serde::Serialize;
use serde_json::{Value, json};

use super::schema::walk;

/// OpenAI and Anthropic refuse these at the root of a tool's schema.
const NOT_AT_THE_ROOT: [&str; 7] = ["$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const"];
const MAX_PROPERTY_BYTES: usize = 64;
/// A schema can refer to itself, so only this many of its forms are followed.
const MOST_FORMS: usize = 256;

/// A server's requirements that cannot be met by rewriting a tool, as that would change its calls.
#[derive(Default)]
pub(super) struct ToolRules {
    pub most: Option<usize>,
    pub needs_plain_properties: bool,
    pub needs_letter_first: bool,
}

impl ToolRules {
    /// Why the server would refuse `tools`, if it would.
    pub fn objection(&self, tools: &[ToolSpec]) -> Option<String> {
        if let Some(most) = self.most.filter(|&most| tools.len() > most) {
            let count = tools.len();
            let first = &tools[most].name;
            return Some(format!(
                "the server takes {most} tools, and {count} are offered; those from `{first}` on are too many"
            ));
        }
        tools.iter().find_map(|tool| {
            let fault = self.fault(tool)?;
            Some(format!("the server would refuse the tool `{}`, as {fault}; rename that, or leave the tool out", tool.name))
        })
    }

    fn fault(&self, tool: &ToolSpec) -> Option<String> {
        if self.needs_letter_first
            && !tool
                .name
                .starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        {
            return Some("its name does not start with a letter or `_`".into());
        }
        let is_plain = |name: &str| {
            (1..=MAX_PROPERTY_BYTES).contains(&name.len())
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
        };
        let function = self.needs_plain_properties.then(|| Function::new(tool))?;
        let name = function.parameters["properties"]
            .as_object()?
            .keys()
            .find(|name| !is_plain(name))?;
        Some(format!(
            "its parameter `{name}` is not 1 to {MAX_PROPERTY_BYTES} letters, digits, `_`, `.` or `-`"
        ))
    }
}

/// A tool as both OpenAI protocols and Ollama describe it.
#[derive(Serialize)]
pub(super) struct Function<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub parameters: Cow<'a, Value>,
}

impl<'a> Function<'a> {
    /// Its schema is one object with `properties`, and its arrays have `items`.
    pub fn new(tool: &'a ToolSpec) -> Self {
        let schema = &tool.parameters;
        let is_plain = schema["type"] == "object"
            && schema.get("properties").is_some()
            && NOT_AT_THE_ROOT
                .iter()
                .all(|keyword| schema.get(keyword).is_none())
            && !has_bare_array(schema);
        Self {
            name: &tool.name,
            description: &tool.description,
            parameters: if is_plain {
                Cow::Borrowed(schema)
            } else {
                Cow::Owned(plain(schema))
            },
        }
    }
}

/// Wraps a [`Function`], or a call of one, as Chat Completions and Ollama do.
#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(super) struct Wrapped<T> {
    pub function: T,
}

fn has_bare_array(schema: &Value) -> bool {
    match schema {
        Value::Object(node) => is_bare_array(node) || node.values().any(has_bare_array),
        Value::Array(choices) => choices.iter().any(has_bare_array),
        _ => false,
    }
}

fn is_bare_array(node: &JsonObject) -> bool {
    node.get("type").is_some_and(|kind| kind == "array") && !node.contains_key("items")
}

/// One object with the properties of all of `schema`'s forms. The tool still checks which of them go together.
fn plain(schema: &Value) -> Value {
    let mut properties = JsonObject::new();
    let required = gather(schema, schema, &mut properties, &mut (0..MOST_FORMS));
    let mut root = schema.as_object().cloned().unwrap_or_default();
    root.retain(|keyword, _| !NOT_AT_THE_ROOT.contains(&keyword.as_str()));
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    if !required.is_empty() {
        root.insert("required".into(), required.into());
    }
    let mut root = root.into();
    walk(&mut root, 0, &mut |node, _| {
        if is_bare_array(node) {
            node.insert("items".into(), json!({}));
        }
    });
    root
}

/// Adds the properties of `form` and the forms within it, and returns the names that are required in any case.
fn gather(
    root: &Value,
    form: &Value,
    properties: &mut JsonObject,
    budget: &mut Range<usize>,
) -> Vec<Value> {
    if budget.next().is_none() {
        return Vec::new();
    }
    for (name, schema) in form["properties"].as_object().into_iter().flatten() {
        let held = properties.entry(name).or_insert_with(|| schema.clone());
        if held != schema {
            match held.get_mut("anyOf").and_then(Value::as_array_mut) {
                Some(choices) => choices.push(schema.clone()),
                None => *held = json!({"anyOf": [held.take(), schema]}),
            }
        }
    }
    let list = |keyword| form[keyword].as_array().into_iter().flatten();
    let target = form["$ref"]
        .as_str()
        .and_then(|path| root.pointer(path.get(1..)?));
    let mut required: Vec<_> = list("required").cloned().collect();
    for part in list("allOf").chain(target) {
        required.extend(gather(root, part, properties, budget));
    }
    let choices = list("anyOf")
        .chain(list("oneOf"))
        .map(|choice| gather(root, choice, properties, budget));
    let in_all =
        choices.reduce(|all, next| all.into_iter().filter(|name| next.contains(name)).collect());
    required.extend(in_all.into_iter().flatten());
    let mut seen = HashSet::new();
    required.retain(|name| seen.insert(name.clone()));
    required
}

pub(super) fn is_plain(text: &str, most: usize) -> bool {
    (1..=most).contains(&text.len())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// The tool's name as history may show it. A name that a model garbled would fail every later request.
pub(super) fn tool_name(name: &str) -> &str {
    if is_plain(name, 64) {
        name
    } else {
        "invalid_tool_name"
    }
}
