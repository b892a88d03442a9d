use std::borrow::Cow;

use agent_core::message::{AssistantMessage, Image, JsonObject, Message, ToolResult, UserMessage};
use agent_core::provider::ProviderError;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::Effort;
use crate::model::http::Payload;
use crate::model::wire::body::{ArgumentObject, Fields};
use crate::model::wire::error::unsupported;
use crate::model::wire::layout::{self, Part};
use crate::model::wire::prefix::History;
use crate::model::wire::tools::{Function, tool_name};
use crate::model::wire::writer::Body;
use crate::model::wire::{Call, claude};

/// What a Claude model of unknown limits is taken to have room for, when it is told how long to think.
const USUAL_MAX_TOKENS: u32 = 16_384;

#[derive(Serialize)]
struct Entry<'a> {
    role: &'static str,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Block<'a> {
    Text(Cow<'a, str>),
    #[serde(rename = "text")]
    EscapedText(&'a RawValue),
    Image {
        format: &'a str,
        source: Source<'a>,
    },
    ToolUse {
        tool_use_id: Cow<'a, str>,
        name: &'a str,
        input: ArgumentObject<'a>,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Vec<Block<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
    },
    CachePoint {
        r#type: &'static str,
    },
    #[serde(untagged)]
    Kept(&'a JsonObject),
}

#[derive(Serialize)]
struct Source<'a> {
    bytes: &'a str,
}

pub(in crate::model::wire) fn encode(call: &Call<'_>) -> Result<Payload, ProviderError> {
    let history = History::new(call, |messages| entries(call, messages))?;
    let mut entries = entries(call, &history.recent);
    // Other models refuse a cache point.
    let can_cache = call.name.version("claude") >= Some((3, 7)) || call.name.has("nova");
    let cache_point = || {
        (can_cache && call.options.prompt_cache).then_some(Block::CachePoint { r#type: "default" })
    };
    if let Some(last) = entries.last_mut() {
        last.content.extend(cache_point());
    }
    let system = call
        .system()
        .map(|text| Vec::from_iter([Block::Text(text.into())].into_iter().chain(cache_point())));
    let tools = call.request.tools.iter().map(Function::new).map(|tool| {
        let description = if tool.description.trim().is_empty() { tool.name } else { tool.description };
        json!({"toolSpec": {"name": tool.name, "description": description, "inputSchema": {"json": tool.parameters}}})
    });

    let mut body = fields(call)?;
    body.set(&["system"], system);
    body.set(
        &["toolConfig", "tools"],
        has_tools(call).then(|| Value::from_iter(tools)),
    );
    history.write(Body {
        fields: body,
        list_name: "messages",
        system: None,
        entries,
    })
}

fn entries<'a>(call: &Call<'_>, messages: &'a [Message]) -> Vec<Entry<'a>> {
    let mut entries: Vec<Entry> = Vec::new();
    for message in messages {
        let (role, content) = match message {
            Message::User(user) => ("user", user_blocks(user)),
            Message::Assistant(turn) => ("assistant", assistant_blocks(call, turn)),
            Message::Tool(result) => ("user", result_blocks(call, result)),
            _ => continue,
        };
        match entries.last_mut() {
            Some(last) if last.role == role => last.content.extend(content),
            _ => entries.push(Entry { role, content }),
        }
    }
    entries
}

fn fields(call: &Call<'_>) -> Result<Fields, ProviderError> {
    if call
        .temperature
        .is_some_and(|temperature| temperature > 1.0)
    {
        return Err(unsupported("Bedrock takes a temperature from 0 to 1"));
    }
    let max_tokens = call
        .max_output_tokens
        .or(call.output_limit.filter(|_| call.name.is_claude()));
    let defaults = match call.options.effort {
        None => json!({"inferenceConfig": max_tokens.map(|tokens| json!({"maxTokens": tokens}))}),
        Some(_) if call.name.is_claude() => {
            let tokens = max_tokens.unwrap_or(USUAL_MAX_TOKENS);
            json!({"inferenceConfig": {"maxTokens": tokens}, "additionalModelRequestFields": claude::thinking(call, tokens)?})
        }
        Some(Effort::None | Effort::Minimal) => json!({"outputConfig": {"effort": Effort::Low}}),
        Some(effort) => json!({"outputConfig": {"effort": effort}}),
    };
    let mut fields = call.fields_over(json!({}), defaults);
    fields.set(&["inferenceConfig", "maxTokens"], call.max_output_tokens);
    fields.set(&["inferenceConfig", "temperature"], call.temperature);
    // Bedrock holds only these models to a schema.
    let is_held = matches!(call.name.version("claude"), Some((4, 5 | 6)));
    let format = claude::output_schema(call).filter(|_| is_held).map(|schema| {
        json!({"type": "json_schema", "structure": {"jsonSchema": {"name": "output", "schema": schema.to_string()}}})
    });
    fields.set(&["outputConfig", "textFormat"], format);
    Ok(fields)
}

/// Calls and results are refused in a request that offers no tools, so there they are sent as text.
fn has_tools(call: &Call<'_>) -> bool {
    !call.request.tools.is_empty()
}

/// A block of blank text is refused.
fn text_block<'a>(text: impl Into<Cow<'a, str>>) -> Option<Block<'a>> {
    let text = text.into();
    (!text.trim().is_empty()).then_some(Block::Text(text))
}

fn image_block(image: &Image) -> Block<'_> {
    Block::Image {
        format: image.media_type().trim_start_matches("image/"),
        source: Source {
            bytes: image.base64(),
        },
    }
}

fn user_blocks(user: &UserMessage) -> Vec<Block<'_>> {
    let images = user.images.iter().map(image_block);
    images.chain(text_block(&user.text)).collect()
}

fn assistant_blocks<'a>(call: &Call<'_>, turn: &'a AssistantMessage) -> Vec<Block<'a>> {
    let own = call
        .own_data(turn)
        .filter(|_| claude::is_still_signed(call, turn));
    let mut parts = layout::parts(turn, own.map(|own| &own["blocks"]));
    // A turn cannot end in reasoning, as one that was cut off does.
    while parts
        .pop_if(|part| matches!(part, Part::Other(_)))
        .is_some()
    {}
    let blocks = parts.into_iter().filter_map(|part| match part {
        Part::Text(text, _) => text_block(text),
        Part::Other(reasoning) => Some(Block::Kept(reasoning)),
        Part::Call(sent, _) => {
            let name = tool_name(&sent.name);
            let input = ArgumentObject(sent);
            match has_tools(call) {
                true => Some(Block::ToolUse {
                    tool_use_id: call.id(&sent.id),
                    name,
                    input,
                }),
                false => text_block(format!("[Called {name} with {}]", json!(input))),
            }
        }
    });
    blocks.collect()
}

fn result_blocks<'a>(call: &Call<'_>, result: &'a ToolResult) -> Vec<Block<'a>> {
    let with_images = |text| {
        let images = result.images().iter().map(image_block);
        Vec::from_iter([text].into_iter().chain(images))
    };
    if !has_tools(call) {
        let text = format!(
            "[Result of {}]\n{}",
            tool_name(result.name()),
            result.model_text()
        );
        return with_images(Block::Text(text.into()));
    }
    let text = match is_blank(result) {
        true => Block::Text("(no output)".into()),
        false => Block::EscapedText(result.model_json()),
    };
    // Some other models refuse a status, and Claude refuses it beside an image.
    let has_status = result.error().is_some()
        && result.images().is_empty()
        && (call.name.is_claude() || call.name.has("nova"));
    vec![Block::ToolResult {
        tool_use_id: call.id(result.call_id()),
        content: with_images(text),
        status: has_status.then_some("error"),
    }]
}

/// The start of the JSON nearly always tells, which spares decoding an old result.
fn is_blank(result: &ToolResult) -> bool {
    let after_quote = &result.model_json().get()[1..];
    after_quote.trim_start().starts_with(['\\', '"']) && result.model_text().trim().is_empty()
}
