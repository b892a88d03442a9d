use std::borrow::Cow;

use agent_core::message::{AssistantMessage, Image, JsonObject, Message, ToolResult, UserMessage};
use agent_core::provider::ProviderError;
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::http::Payload;
use crate::model::wire::body::{ArgumentObject, Fields, ResultContent};
use crate::model::wire::error::unsupported;
use crate::model::wire::layout::{self, Part};
use crate::model::wire::prefix::History;
use crate::model::wire::tools::{Function, tool_name};
use crate::model::wire::writer::Body;
use crate::model::wire::{Call, claude};

/// The protocol needs a cap, even for a model whose own limit is unknown.
const DEFAULT_MAX_TOKENS: u32 = 16_384;
/// The version that still takes sampling settings.
const VERTEX_VERSION: &str = "vertex-2023-10-16";
const FIRST_VERSION_WITHOUT_SAMPLING: &str = "2026-10-21";

#[derive(Serialize)]
struct Head<'a> {
    #[serde(flatten)]
    fields: Fields,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: Cow<'a, Value>,
}

#[derive(Serialize)]
struct Entry<'a> {
    role: &'static str,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: Cow<'a, str>,
    },
    Image {
        source: Source<'a>,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: ArgumentObject<'a>,
        #[serde(flatten)]
        fields: Option<&'a JsonObject>,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: ResultContent<'a, Block<'a>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    #[serde(untagged)]
    Kept(&'a JsonObject),
    #[serde(untagged)]
    Marked(Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

pub(in crate::model::wire) fn encode(call: &Call<'_>) -> Result<Payload, ProviderError> {
    let history = History::new(call, |messages| entries(call, messages))?;
    let mut entries = entries(call, &history.recent);
    if call.options.prompt_cache
        && call.is_at_vertex()
        && let Some(last) = entries
            .last_mut()
            .and_then(|entry| entry.content.last_mut())
    {
        let mut marked = json!(last);
        marked["cache_control"] = json!({"type": "ephemeral"});
        *last = Block::Marked(marked);
    }
    let tools = call.request.tools.iter().map(Function::new);
    let tools = tools.map(|tool| Tool {
        name: tool.name,
        description: tool.description,
        input_schema: tool.parameters,
    });
    history.write(Body {
        fields: Head {
            fields: fields(call)?,
            system: call.system(),
            tools: tools.collect(),
        },
        list_name: "messages",
        system: None,
        entries,
    })
}

fn entries<'a>(call: &Call<'a>, messages: &'a [Message]) -> Vec<Entry<'a>> {
    let mut entries: Vec<Entry> = Vec::new();
    for message in messages {
        let (role, content) = match message {
            Message::User(user) => ("user", user_blocks(user)),
            Message::Assistant(turn) => ("assistant", assistant_blocks(call, turn)),
            Message::Tool(result) => ("user", vec![result_block(call, result)]),
            _ => continue,
        };
        match entries.last_mut() {
            Some(last) if last.role == role => last.content.extend(content),
            _ if content.is_empty() => {}
            _ => entries.push(Entry { role, content }),
        }
    }
    entries
}

fn fields(call: &Call<'_>) -> Result<Fields, ProviderError> {
    if let Some(temperature) = call.temperature {
        if temperature > 1.0 {
            return Err(unsupported("Anthropic takes a temperature from 0 to 1"));
        }
        if call
            .endpoint
            .headers
            .get("anthropic-version")
            .is_some_and(|v| v >= FIRST_VERSION_WITHOUT_SAMPLING)
        {
            return Err(unsupported(
                "this `anthropic-version` takes no temperature: leave one of the two unset",
            ));
        }
    }
    let max_tokens = call
        .max_output_tokens
        .or(call.output_limit)
        .unwrap_or(DEFAULT_MAX_TOKENS);
    let mut defaults = claude::thinking(call, max_tokens)?;
    defaults["max_tokens"] = max_tokens.into();
    if call.is_at_vertex() {
        defaults["model"] = Value::Null;
        defaults["anthropic_version"] = VERTEX_VERSION.into();
    } else if call.options.prompt_cache {
        // At the top level this marks the last block, so each turn reads what the one before it wrote.
        defaults["cache_control"] = json!({"type": "ephemeral"});
    }
    let mut fields = call.fields(defaults);
    fields.set(&["max_tokens"], call.max_output_tokens);
    fields.set(&["temperature"], call.temperature);
    let format =
        claude::output_schema(call).map(|schema| json!({"type": "json_schema", "schema": schema}));
    fields.set(&["output_config", "format"], format);
    Ok(fields)
}

/// A block of blank text is refused.
fn text_block<'a>(text: impl Into<Cow<'a, str>>) -> Option<Block<'a>> {
    let text = text.into();
    (!text.trim().is_empty()).then_some(Block::Text { text })
}

fn image_block(image: &Image) -> Block<'_> {
    let source = Source {
        media_type: image.media_type(),
        data: image.base64(),
    };
    Block::Image { source }
}

fn user_blocks(user: &UserMessage) -> Vec<Block<'_>> {
    let images = user.images.iter().map(image_block);
    images.chain(text_block(&user.text)).collect()
}

fn result_block<'a>(call: &Call<'_>, result: &'a ToolResult) -> Block<'a> {
    let content = match result.images() {
        [] => ResultContent::Text(result.model_json()),
        images => {
            let text = text_block(result.model_text()).into_iter();
            ResultContent::Blocks(text.chain(images.iter().map(image_block)).collect())
        }
    };
    Block::ToolResult {
        tool_use_id: call.id(result.call_id()),
        content,
        // A result with this flag may hold only text, and the text tells of the failure too.
        is_error: result.error().is_some() && result.images().is_empty(),
    }
}

fn assistant_blocks<'a>(call: &Call<'a>, turn: &'a AssistantMessage) -> Vec<Block<'a>> {
    let own = call.own_data(turn);
    let is_bound = claude::is_still_signed(call, turn);
    let blocks = layout::parts(turn, own.map(|own| &own["blocks"]))
        .into_iter()
        .filter_map(|part| match part {
            Part::Text(text, _) => text_block(text),
            Part::Call(sent, fields) => Some(Block::ToolUse {
                id: call.id(&sent.id),
                name: tool_name(&sent.name),
                input: ArgumentObject(sent),
                fields,
            }),
            Part::Other(block) => Some(Block::Kept(block)),
        });
    let is_thinking = |block: &Block| matches!(block, Block::Kept(b) if layout::is_thinking(b));
    let mut blocks: Vec<_> = blocks
        .filter(|block| is_bound || !is_thinking(block))
        .collect();
    // A turn cannot end in thinking, as one that was cut off does.
    while blocks.pop_if(|block| is_thinking(block)).is_some() {}
    blocks
}
