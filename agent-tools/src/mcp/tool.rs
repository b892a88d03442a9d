//! One of a server's tools, and how its results read as text.

use std::sync::Arc;

use agent_core::message::JsonObject;
use agent_core::tool::{ToolContext, ToolError, ToolExecutor, ToolOutput, ToolSpec};
use async_trait::async_trait;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use super::catalog::Offer;
use super::connection::Connection;

pub(super) struct McpTool {
    pub offer: Offer,
    pub connection: Arc<Connection>,
}

#[async_trait]
impl ToolExecutor for McpTool {
    fn spec(&self) -> ToolSpec {
        self.offer.spec.clone()
    }

    async fn execute(
        &self,
        arguments: JsonObject,
        _: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let result = self
            .connection
            .call(&self.offer.remote_name, arguments)
            .await?;
        match result.is_error {
            Some(true) => Err(ToolError::new("tool_error", render(result))),
            _ => Ok(render(result)),
        }
    }
}

fn render(result: CallToolResult) -> ToolOutput {
    // Servers repeat structured content in their blocks, base64 and all, so it counts only when it is alone.
    if result.content.is_empty() {
        return result
            .structured_content
            .map_or("[no output]".to_owned(), |value| value.to_string())
            .into();
    }
    let mut truncated = false;
    let mut left_out = |what: &str| {
        truncated = true;
        format!("[{what} left out: only text can be shown]")
    };
    let text_of = |block| match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::Image(image) => left_out(&image.mime_type),
        ContentBlock::Audio(audio) => left_out(&audio.mime_type),
        ContentBlock::ResourceLink(link) => format!("[link to {}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
            ResourceContents::BlobResourceContents { uri, .. } => left_out(&uri),
            _ => left_out("a resource"),
        },
        _ => left_out("content"),
    };
    let blocks: Vec<_> = result.content.into_iter().map(text_of).collect();
    ToolOutput::new(blocks.join("\n")).with_truncated(truncated)
}
