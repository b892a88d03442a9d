//! Tools and results in the protocol's terms.

use agent_core::message::{Image, ToolResult};
use agent_core::tool::ToolSpec;
use rmcp::model::{CallToolResult, ContentBlock, Tool, ToolAnnotations};

pub(super) fn describe(spec: &ToolSpec) -> Tool {
    // Clients refuse the whole list over one schema that is not an object's.
    let mut schema = spec.parameters.as_object().cloned().unwrap_or_default();
    schema.insert("type".into(), "object".into());
    let annotations = ToolAnnotations::new()
        .read_only(spec.read_only)
        .destructive(!spec.read_only && !spec.additive)
        .idempotent(spec.read_only || spec.idempotent)
        .open_world(!spec.closed_world);
    Tool::new(spec.name.clone(), spec.description.clone(), schema).with_annotations(annotations)
}

pub(super) fn present(result: &ToolResult) -> CallToolResult {
    let image = |image: &Image| ContentBlock::image(image.base64(), image.media_type());
    let mut content = vec![ContentBlock::text(result.model_text())];
    content.extend(result.images().iter().map(image));
    match result.error() {
        Some(_) => CallToolResult::error(content),
        None => CallToolResult::success(content),
    }
}
