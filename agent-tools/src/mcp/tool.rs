//! One of a server's tools, and how its results read as text and images.

use std::fmt::Display;
use std::sync::Arc;

use agent_core::message::{Image, ImageError, JsonObject};
use agent_core::tool::{ToolContext, ToolError, ToolExecutor, ToolOutput, ToolSpec};
use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use super::catalog::Offer;
use super::connection::Connection;

const ONLY_SOME: &str = "only text and images can be shown";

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
    let mut output = ToolOutput::default();
    let text_of = |block| match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::Image(image) => show(&image.mime_type, &image.data, &mut output),
        ContentBlock::Audio(audio) => left_out(&audio.mime_type, ONLY_SOME, &mut output),
        ContentBlock::ResourceLink(link) => format!("[link to {}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
            ResourceContents::BlobResourceContents {
                uri,
                mime_type: Some(kind),
                blob,
                ..
            } if kind.starts_with("image/") => {
                format!("[{uri}]\n{}", show(&kind, &blob, &mut output))
            }
            ResourceContents::BlobResourceContents { uri, .. } => {
                left_out(&uri, ONLY_SOME, &mut output)
            }
            _ => left_out("a resource", ONLY_SOME, &mut output),
        },
        _ => left_out("content", ONLY_SOME, &mut output),
    };
    let blocks: Vec<_> = result.content.into_iter().map(text_of).collect();
    output.text = blocks.join("\n");
    output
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
