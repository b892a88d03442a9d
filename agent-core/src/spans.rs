//! `tracing` spans under OpenTelemetry's GenAI conventions. They hold names and counts, and never content.

use tracing::field::Empty;
use tracing::{Span, info_span};

use crate::provider::{ModelInfo, Reply, Settings, Usage};
use crate::tool::ToolSpec;

pub(crate) fn invoke_agent(model: &ModelInfo, session_id: &str) -> Span {
    info_span!(
        "invoke_agent",
        gen_ai.operation.name = "invoke_agent",
        gen_ai.provider.name = model.provider,
        gen_ai.request.model = model.model,
        gen_ai.conversation.id = session_id,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        error.type = Empty,
    )
}

pub(crate) fn chat(model: &ModelInfo, settings: &Settings) -> Span {
    info_span!(
        "chat",
        otel.name = format!("chat {}", model.model),
        otel.kind = "client",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = model.provider,
        gen_ai.request.model = model.model,
        gen_ai.request.temperature = settings.temperature,
        gen_ai.request.max_tokens = settings.max_output_tokens,
        gen_ai.response.model = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        error.type = Empty,
    )
}

/// The name of a tool that does not exist is the model's own text, and is left out.
pub(crate) fn execute_tool(tool: Option<&ToolSpec>, id: &str) -> Span {
    let name = tool.map_or("unknown", |tool| &tool.name);
    info_span!(
        "execute_tool",
        otel.name = format!("execute_tool {name}"),
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = name,
        gen_ai.tool.call.id = id,
        error.type = Empty,
    )
}

pub(crate) fn record_reply(span: &Span, reply: &Reply) {
    span.record("gen_ai.response.model", &reply.model);
    if let Some(usage) = &reply.usage {
        record_usage(span, usage);
    }
}

pub(crate) fn record_usage(span: &Span, usage: &Usage) {
    span.record("gen_ai.usage.input_tokens", usage.input_tokens);
    span.record("gen_ai.usage.output_tokens", usage.output_tokens);
}

pub(crate) fn record_error(span: &Span, error: Option<&str>) {
    span.record("error.type", error);
}
