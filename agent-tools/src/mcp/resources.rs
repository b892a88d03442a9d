//! The tools with which a model lists and reads a server's resources.

use std::sync::Arc;

use agent_core::text::{Keep, Limit, truncate};
use agent_core::tool::{FnTool, ToolContext, ToolError, ToolExecutor, ToolOutput};
use rmcp::model::{
    ClientRequest, ListResourceTemplatesRequest, ListResourcesRequest, PaginatedRequestParams,
    ReadResourceRequest, ReadResourceRequestParams,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::connection::Connection;
use super::content;

/// Of each kind, in one result.
const MAX_LISTED: usize = 200;
const MAX_PAGES: usize = 100;
const MAX_LINE: Limit = Limit::Bytes(2_000);

#[derive(Deserialize, JsonSchema)]
struct ListArguments {
    /// List only those whose URI, name or description holds this text.
    query: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct ReadArguments {
    /// A listed URI, or a template with its {parts} filled in.
    uri: String,
}

/// One of the protocol's two lists.
struct Kind {
    heading: &'static str,
    list_key: &'static str,
    uri_key: &'static str,
    request: fn(PaginatedRequestParams) -> ClientRequest,
}

const RESOURCES: Kind = Kind {
    heading: "Resources",
    list_key: "resources",
    uri_key: "uri",
    request: |page| ListResourcesRequest::with_param(page).into(),
};

const TEMPLATES: Kind = Kind {
    heading: "Templates",
    list_key: "resourceTemplates",
    uri_key: "uriTemplate",
    request: |page| ListResourceTemplatesRequest::with_param(page).into(),
};

pub(super) fn tools(connection: &Arc<Connection>) -> Vec<Arc<dyn ToolExecutor>> {
    let server = &connection.settings.name;
    let lister = connection.clone();
    let list = FnTool::new(
        format!("{server}__list_resources"),
        format!("Lists the resources and URI templates of the server {server}."),
        move |arguments, cx| list(lister.clone(), arguments, cx),
    );
    let reader = connection.clone();
    let read = FnTool::new(
        format!("{server}__read_resource"),
        format!("Reads a resource of the server {server}."),
        move |arguments, cx| read(reader.clone(), arguments, cx),
    );
    // That a read changes nothing is the server's word too.
    let marked = |tool: FnTool| match connection.settings.trusts_hints {
        true => Arc::new(tool.read_only()) as _,
        false => Arc::new(tool) as _,
    };
    vec![marked(list), marked(read)]
}

async fn read(
    connection: Arc<Connection>,
    arguments: ReadArguments,
    cx: ToolContext,
) -> Result<ToolOutput, ToolError> {
    let request = ReadResourceRequest::new(ReadResourceRequestParams::new(arguments.uri));
    let read_only = connection.settings.trusts_hints;
    let result = connection
        .call(request.into(), read_only, cx.progress())
        .await?;
    content::of_resource(&result)
}

async fn list(
    connection: Arc<Connection>,
    arguments: ListArguments,
    cx: ToolContext,
) -> Result<ToolOutput, ToolError> {
    let query = arguments.query.unwrap_or_default().to_lowercase();
    let resources = RESOURCES.list(&connection, &query, &cx).await;
    let templates = TEMPLATES.list(&connection, &query, &cx).await;
    // Many servers implement only one of the two.
    if let (Err(error), Err(_)) = (&resources, &templates) {
        return Err(error.clone());
    }
    let section = |kind: Kind, lines: Result<Vec<String>, ToolError>| match lines {
        Ok(lines) if lines.is_empty() => format!("{}: none", kind.heading),
        Ok(lines) => format!("{}:\n{}", kind.heading, lines.join("\n")),
        Err(error) => format!("{}: not listed. {}", kind.heading, error.output.text),
    };
    let sections = [section(RESOURCES, resources), section(TEMPLATES, templates)];
    Ok(sections.join("\n\n").into())
}

impl Kind {
    async fn list(
        &self,
        connection: &Connection,
        query: &str,
        cx: &ToolContext,
    ) -> Result<Vec<String>, ToolError> {
        let mut lines = Vec::new();
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let request = (self.request)(PaginatedRequestParams::default().with_cursor(cursor));
            let page = connection.call(request, true, cx.progress()).await?;
            let entries = content::list(&page, self.list_key)?.iter();
            let found = entries.filter_map(|entry| self.line(entry, cx));
            lines.extend(found.filter(|line| line.to_lowercase().contains(query)));
            if lines.len() > MAX_LISTED {
                lines.truncate(MAX_LISTED);
                lines.push("[there are more: narrow the list with `query`]".into());
                return Ok(lines);
            }
            cursor = page["nextCursor"].as_str().map(String::from);
            if cursor.as_ref().is_none_or(String::is_empty) {
                return Ok(lines);
            }
        }
        lines.push(format!("[only the first {MAX_PAGES} pages were read]"));
        Ok(lines)
    }

    fn line(&self, entry: &Value, cx: &ToolContext) -> Option<String> {
        let mut parts = vec![entry[self.uri_key].as_str()?];
        let details = ["name", "mimeType", "description"];
        parts.extend(details.iter().filter_map(|key| entry[key].as_str()));
        let line = parts.join(" | ").replace(['\r', '\n'], " ");
        let line = cx.redactor().redact(&line);
        Some(truncate(&line, MAX_LINE, Keep::Head).text.into_owned())
    }
}
