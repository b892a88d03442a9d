//! The tool that finds and loads other tools.

use std::fmt::Write;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::catalog::Entry;
use super::loaded;
use super::ranking::Matches;
use super::words::summary;
use crate::text::{Keep, Limit, truncate};
use crate::tool::{FnTool, ToolContext, ToolError, ToolExecutor};

const DEFAULT_LIMIT: usize = 5;
/// The most matches that a result names without loading them.
const MAX_OTHERS: usize = 20;
const MAX_SUMMARY_CHARS: usize = 200;
/// The most servers that the description names.
const MAX_SERVERS: usize = 100;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// A few words for what the tool should do, such as "create issue", or the exact names of tools.
    query: String,
    /// How many tools to load at most. The default is 5.
    limit: Option<usize>,
}

/// The search among `tools`, of which a run keeps `most` loaded.
pub(super) fn tool(name: &str, tools: Vec<Arc<Entry>>, most: usize) -> Entry {
    // It gives no counts, as every change to it costs the prompt cache.
    let description = format!(
        "Finds more tools and loads them, so that you can call them from your next turn on. Search before you \
         conclude that something cannot be done.{}",
        servers(&tools)
    );
    let search = move |arguments, cx| std::future::ready(search(&arguments, &tools, most, &cx));
    let tool = FnTool::new(name, description, search).read_only();
    Entry::new(tool.spec(), Arc::new(tool))
}

/// A sentence that names them, if any tool is named `SERVER__TOOL`.
fn servers(tools: &[Arc<Entry>]) -> String {
    let mut servers = Vec::new();
    for (server, _) in tools.iter().filter_map(|it| it.spec.name.split_once("__")) {
        if !servers.contains(&server) && servers.len() < MAX_SERVERS {
            servers.push(server);
        }
    }
    match servers.is_empty() {
        true => String::new(),
        false => format!(" There are tools for: {}.", servers.join(", ")),
    }
}

fn search(
    Arguments { query, limit }: &Arguments,
    tools: &[Arc<Entry>],
    most: usize,
    cx: &ToolContext,
) -> Result<String, ToolError> {
    let Matches { best_first, named } = Matches::of(query, tools);
    if best_first.is_empty() {
        return Ok(format!(
            "No tool matches. Try other or fewer words.{}",
            servers(tools)
        ));
    }
    let usual = if named > 0 { named } else { DEFAULT_LIMIT };
    let limit = limit.unwrap_or(usual).clamp(1, most.min(best_first.len()));
    let (chosen, others) = best_first.split_at(limit);
    loaded::load(cx.state(), &names(chosen), most)?;
    Ok(report(chosen, others))
}

fn report(chosen: &[&Entry], others: &[&Entry]) -> String {
    let mut text = String::from("These tools are loaded, and you can now call them:");
    for Entry { spec, .. } in chosen {
        let summary = summary(&spec.description);
        let summary = truncate(summary, Limit::Chars(MAX_SUMMARY_CHARS), Keep::Head).text;
        let _ = write!(text, "\n- {}: {summary}", spec.name);
    }
    if !others.is_empty() {
        let shown = names(&others[..others.len().min(MAX_OTHERS)]).join(", ");
        let _ = write!(
            text,
            "\n{} more match less well. To load one, search for its name. The best are: {shown}",
            others.len()
        );
    }
    text
}

fn names<'a>(tools: &[&'a Entry]) -> Vec<&'a str> {
    tools.iter().map(|tool| tool.spec.name.as_str()).collect()
}
