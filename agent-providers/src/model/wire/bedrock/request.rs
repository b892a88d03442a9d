use agent_core::message::{AssistantMessage, Image, Message, ToolResult, UserMessage};
use agent_core::provider::ProviderError;
use serde_json::{Value, json};

use crate::model::Effort;
use crate::model::wire::body::{ArgumentObject, Fields};
use crate::model::wire::error::unsupported;
use crate::model::wire::layout::{self, Part};
use crate::model::wire::tools::{Function, tool_name};
use crate::model::wire::{Call, claude};

/// What a Claude model of unknown limits is taken to have room for, when it is told how long to think.
const USUAL_MAX_TOKENS: u32 = 16_384;

pub(in crate::model::wire) fn encode(
    call: &Call<'_>,
    history: &[Message],
) -> Result<Vec<u8>, ProviderError> {
    let digest = claude::prompt_digest(call);
    let mut messages: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in history {
        let (role, blocks) = match message {
            Message::User(user) => ("user", user_blocks(user)),
            Message::Assistant(turn) => ("assistant", assistant_blocks(call, turn, &digest)),
            Message::Tool(result) => ("user", result_blocks(call, result)),
            _ => continue,
        };
        match messages.last_mut() {
            Some((last, content)) if *last == role => content.extend(blocks),
            _ => messages.push((role, blocks)),
        }
    }
    // Other models refuse a cache point.
    let can_cache = call.name.version("claude") >= Some((3, 7)) || call.name.has("nova");
    let cache_point = (can_cache && call.options.prompt_cache)
        .then(|| json!({"cachePoint": {"type": "default"}}));
    if let Some((_, content)) = messages.last_mut() {
        content.extend(cache_point.clone());
    }
    let system = call
        .system()
        .map(|text| Value::from_iter([json!({"text": text})].into_iter().chain(cache_point)));
    let tools = call.request.tools.iter().map(Function::new).map(|tool| {
        let description = if tool.description.trim().is_empty() { tool.name } else { tool.description };
        json!({"toolSpec": {"name": tool.name, "description": description, "inputSchema": {"json": tool.parameters}}})
    });

    let mut body = fields(call)?;
    body.0["messages"] = messages
        .into_iter()
        .map(|(role, content)| json!({"role": role, "content": content}))
        .collect();
    body.set(&["system"], system);
    body.set(
        &["toolConfig", "tools"],
        has_tools(call).then(|| Value::from_iter(tools)),
    );
    call.write(&body)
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
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"text": text}))
}

fn image_block(image: &Image) -> Value {
    let format = image.media_type().trim_start_matches("image/");
    json!({"image": {"format": format, "source": {"bytes": image.base64()}}})
}

fn user_blocks(user: &UserMessage) -> Vec<Value> {
    let images = user.images.iter().map(image_block);
    images.chain(text_block(&user.text)).collect()
}

fn assistant_blocks(call: &Call<'_>, turn: &AssistantMessage, digest: &str) -> Vec<Value> {
    let own = call
        .own_data(turn)
        .filter(|_| claude::is_still_signed(call, turn, digest));
    let mut parts = layout::parts(turn, own.map(|own| &own["blocks"]));
    // A turn cannot end in reasoning, as one that was cut off does.
    while parts
        .pop_if(|part| matches!(part, Part::Other(_)))
        .is_some()
    {}
    let blocks = parts.into_iter().filter_map(|part| match part {
        Part::Text(text, _) => text_block(text),
        Part::Other(reasoning) => Some(reasoning.clone().into()),
        Part::Call(sent, _) => {
            let name = tool_name(&sent.name);
let input = json!(ArgumentObject(sent));
            match has_tools(call) {
                true => Some(json!({"toolUse": {"toolUseId": call.id(&sent.id), "name": name, "input": input}})),
                false => text_block(&format!("[Called {name} with {input}]")),
            }
        }
    });
    blocks.collect()
}

fn result_blocks(call: &Call<'_>, result: &ToolResult) -> Vec<Value> {
    let with_images = |text: Value| {
        let images = result.images().iter().map(image_block);
        Vec::from_iter([text].into_iter().chain(images))
    };
    if !has_tools(call) {
        let text = format!(
            "[Result of {}]\n{}",
            tool_name(result.name()),
            result.model_text()
        );
        return with_images(json!({"text": text}));
    }
    let text = text_block(&result.model_text()).unwrap_or_else(|| json!({"text": "(no output)"}));
    let mut block = json!({"toolUseId": call.id(result.call_id()), "content": with_images(text)});
    // Some other models refuse a status, and Claude refuses it beside an image.
    let takes_status =
        (call.name.is_claude() || call.name.has("nova")) && result.images().is_empty();
    if result.error().is_some() && takes_status {
        block["status"] = "error".into();
    }
    vec![json!({"toolResult": block})]
}
