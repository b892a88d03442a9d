//! How a server's results read as text and images. A block that cannot be read leaves a note, and the rest stand.

use std::fmt::Display;

use agent_core::message::{Image, ImageError};
use agent_core::tool::{ToolError, ToolOutput};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde_json::Value;

use super::failure::Failure;

const ONLY_SOME: &str = "only text and images can be shown";
const NO_OUTPUT: &str = "[no output]";
/// How many values of structured content are looked for in the text.
const SAMPLED_VALUES: usize = 100;

pub(super) fn of_call(result: &Value) -> Result<ToolOutput, ToolError> {
    let blocks = list(result, "content")?;
    let mut output = ToolOutput::default();
    let mut parts: Vec<_> = blocks.iter().map(|it| block(it, &mut output)).collect();

    // Servers repeat their blocks in structured content, base64 and all.
    let structured = &result["structuredContent"];
    let is_plain = |block: &Value| block["type"] == "text" || block["type"] == "resource_link";
    if !structured.is_null() && blocks.iter().all(is_plain) && !is_in_text(structured, &parts) {
        parts.push(structured.to_string());
    }
    Ok(joined(parts, output))
}

pub(super) fn of_resource(result: &Value) -> Result<ToolOutput, ToolError> {
    let contents = list(result, "contents")?;
    let mut output = ToolOutput::default();
    let parts = contents
        .iter()
        .map(|it| resource(it, &mut output))
        .collect();
    Ok(joined(parts, output))
}

/// The list under `key` in a final result, which may leave it out.
pub(super) fn list<'a>(result: &'a Value, key: &str) -> Result<&'a [Value], ToolError> {
    if result["resultType"]
        .as_str()
        .is_some_and(|it| it != "complete")
    {
        let text = "The server needs input or polling for this, which this host does not offer.";
        return Err(ToolError::new("mcp_error", text));
    }
    match &result[key] {
        Value::Array(items) => Ok(items),
        Value::Null if result.is_object() => Ok(&[]),
        _ => Err(Failure::Unreadable(format!("its `{key}` is not a list")).into_tool_error(false)),
    }
}

fn joined(parts: Vec<String>, mut output: ToolOutput) -> ToolOutput {
    output.text = match parts.is_empty() {
        true => NO_OUTPUT.into(),
        false => parts.join("\n"),
    };
    output
}

fn block(block: &Value, output: &mut ToolOutput) -> String {
    let field = |name| block[name].as_str().unwrap_or_default();
    match field("type") {
        "text" => match &block["text"] {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        },
        "image" => show(field("mimeType"), field("data"), output),
        "audio" => left_out(field("mimeType"), ONLY_SOME, output),
        "resource_link" => format!("[link to {}: {}]", field("name"), field("uri")),
        "resource" => resource(&block["resource"], output),
        "" => left_out("content", "it has no type", output),
        unknown => left_out(unknown, ONLY_SOME, output),
    }
}

fn resource(resource: &Value, output: &mut ToolOutput) -> String {
    let field = |name| resource[name].as_str();
    let uri = field("uri").unwrap_or("a resource");
    match (field("text"), field("blob").zip(field("mimeType"))) {
        (Some(text), _) => format!("[{uri}]\n{text}"),
        (_, Some((blob, kind))) if kind.starts_with("image/") => {
            format!("[{uri}]\n{}", show(kind, blob, output))
        }
        _ => left_out(uri, ONLY_SOME, output),
    }
}

/// Whether `texts` give what `structured` holds, and are no mere summary of it.
fn is_in_text(structured: &Value, texts: &[String]) -> bool {
    let is_copy =
        |text: &String| serde_json::from_str::<Value>(text).is_ok_and(|it| it == *structured);
    let text = texts.join("\n");
    let is_mentioned = |value: &Value| {
        value.as_str().is_some_and(|it| text.contains(it)) || text.contains(&value.to_string())
    };
    let has_all_values = || scalars(structured).take(SAMPLED_VALUES).all(is_mentioned);
    !texts.is_empty() && (texts.iter().any(is_copy) || has_all_values())
}

fn scalars(value: &Value) -> Box<dyn Iterator<Item = &Value> + '_> {
    match value {
        Value::Array(items) => Box::new(items.iter().flat_map(scalars)),
        Value::Object(members) => Box::new(members.values().flat_map(scalars)),
        Value::Null => Box::new(std::iter::empty()),
        scalar => Box::new(std::iter::once(scalar)),
    }
}

/// Adds an image to `output`, and returns the text that stands in its place among the blocks.
fn show(media_type: &str, base64: &str, output: &mut ToolOutput) -> String {
    // Some servers send a whole data URL, break their lines, or leave out the padding.
    let base64 = base64.rsplit(";base64,").next().unwrap_or_default();
    let digits = base64
        .bytes()
        .filter(|byte| !byte.is_ascii_whitespace() && *byte != b'=');
    let Ok(bytes) = STANDARD_NO_PAD.decode(Vec::from_iter(digits)) else {
        return left_out(media_type, "the server did not send base64", output);
    };
    match Image::from_bytes(&bytes) {
        Ok(image) => {
            let text = format!("[{image}]");
            output.images.push(image);
            text
        }
        Err(ImageError::UnknownFormat) if media_type.starts_with("image/svg") => {
            String::from_utf8_lossy(&bytes).into_owned()
        }
        Err(why) => left_out(media_type, why, output),
    }
}

fn left_out(what: &str, why: impl Display, output: &mut ToolOutput) -> String {
    output.truncated = true;
    format!("[{what} left out: {why}]")
}
