//! Finds the servers in a file, wherever its client keeps them.

use std::collections::BTreeMap;

use serde_json::error::Category;
use serde_json::value::RawValue;

const MAX_SERVERS: usize = 256;
/// As [`folded`] spells them. VS Code's settings have `servers` within `mcp`.
const LISTS: [&str; 3] = ["contextservers", "servers", "mcpservers"];
const ADDRESSES: [&str; 4] = ["command", "url", "httpurl", "serverurl"];

/// An object whose values are not yet read, so that a number keeps its spelling and a bad value fails alone.
pub(super) type Object<'a> = BTreeMap<String, &'a RawValue>;

/// The text without comments and trailing commas, and with everything else in its place.
pub(super) fn plain_json(bytes: &[u8]) -> Result<String, String> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged || text.contains('\0') {
        return Err("it is not UTF-8; save it as that".into());
    }
    let mut plain = text.as_bytes().to_vec();
    // It stops at a stray `/`, and the parser then says where that is.
    let _ = json_strip_comments::strip_slice(&mut plain);
    // It blanks the line breaks of a block comment, which an error's line number counts.
    for (index, _) in text.match_indices('\n') {
        plain[index] = b'\n';
    }
    String::from_utf8(plain).map_err(|error| error.to_string())
}

pub(super) fn servers(text: &str) -> Result<Object<'_>, String> {
    if text.trim().is_empty() {
        return Ok(Object::new());
    }
    let top: Object = serde_json::from_str(text).map_err(|error| explain(&error, text))?;
    let within_mcp = top.get("mcp").and_then(|json| object(json));
    let places = [within_mcp.as_ref(), Some(&top)].into_iter().flatten();
    let is_list = |(key, _): &(&String, _)| LISTS.contains(&folded(key).as_str());
    let lists: Vec<_> = places.flatten().filter(is_list).collect();

    let mut servers = Object::new();
    for (key, json) in &lists {
        let list = serde_json::from_str::<Option<Object>>(json.get());
        let list = list.map_err(|_| format!("`{key}` must be an object of servers by name"))?;
        servers.extend(list.into_iter().flatten());
    }
    if lists.is_empty() && !top.is_empty() {
        if !top.values().any(|json| is_server(json)) {
            return Err(r#"it names no servers: write {"mcpServers": {"NAME": {...}}}"#.into());
        }
        servers = top;
    }
    servers.retain(|name, json| !is_remark(name) || is_server(json));
    match servers.len() {
        ..=MAX_SERVERS => Ok(servers),
        _ => Err(format!("a configuration may have {MAX_SERVERS} servers")),
    }
}

pub(super) fn object(json: &RawValue) -> Option<Object<'_>> {
    serde_json::from_str(json.get()).ok()
}

/// One spelling for `streamable-http`, `streamable_http` and `streamableHttp`.
pub(super) fn folded(word: &str) -> String {
    word.trim().replace(['-', '_'], "").to_lowercase()
}

fn is_server(json: &RawValue) -> bool {
    let is_address = |key: &String| ADDRESSES.contains(&folded(key).as_str());
    object(json).is_some_and(|fields| fields.keys().any(is_address))
}

/// Where JSON allows no comment, people write `"_comment": "..."`.
fn is_remark(name: &str) -> bool {
    name.starts_with(['_', '$', '/', '#'])
}

/// Only an error of syntax is passed on, as the others quote a value.
fn explain(error: &serde_json::Error, text: &str) -> String {
    if error.classify() == Category::Data {
        return r#"it must be one object, such as {"mcpServers": {...}}"#.into();
    }
    let line = text.lines().nth(error.line().saturating_sub(1));
    let advice = match line.unwrap_or_default() {
        line if line.contains(['“', '”']) => "; use straight quotes",
        line if line.contains('\u{a0}') => "; replace the non-breaking spaces",
        line if line.starts_with("```") => "; remove the Markdown fence",
        _ => "",
    };
    format!("it is not JSON: {error}{advice}")
}
