use std::borrow::Cow;

use agent_core::message::{AssistantMessage, Message, UserMessage};
use agent_core::provider::ProviderError;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::OutputCap;
use crate::model::dialect::{Echo, Schemas};
use crate::model::http::Payload;
use crate::model::name::Name;
use crate::model::wire::body::{ArgumentString, DataUrl, Fields, WithFunctions};
use crate::model::wire::error::unsupported;
use crate::model::wire::prefix::History;
use crate::model::wire::tools::{Function, Wrapped, tool_name};
use crate::model::wire::writer::Body;
use crate::model::wire::{Call, schema};

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Entry<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Content<'a>,
    },
    Assistant {
        content: Option<Content<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_details: Option<&'a Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        extra_content: Option<&'a Value>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<SentCall<'a>>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: &'a RawValue,
    },
    #[serde(untagged)]
    Marked(Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text {
        text: &'a str,
    },
    ImageUrl {
        image_url: ImageUrl<'a>,
    },
    Thinking {
        thinking: Vec<Part<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        signature: Option<&'a Value>,
    },
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: DataUrl<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct SentCall<'a> {
    id: Cow<'a, str>,
    function: Invocation<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: ArgumentString<'a>,
}

pub(in crate::model::wire) fn encode(call: &Call<'_>) -> Result<Payload, ProviderError> {
    let history = History::new(call, |messages| entries(call, messages))?;
    let mut system = call.system().map(|content| Entry::System { content });
    let mut entries = entries(call, &history.recent);
    let is_gateway =
        call.endpoint.dialect.vendor == "openrouter" || call.model.starts_with("anthropic/");
    if call.options.prompt_cache && call.name.is_claude() && is_gateway {
        // Claude caches only up to a mark. That of the last message lets each turn read what the one before it wrote.
        let marked = system.iter_mut().chain(entries.last_mut());
        marked.for_each(mark_for_cache);
    }
    let tools = call.request.tools.iter().map(|tool| Wrapped {
        function: Function::new(tool),
    });
    history.write(Body {
        fields: WithFunctions {
            fields: fields(call)?,
            tools: tools.collect(),
        },
        list_name: "messages",
        system,
        entries,
    })
}

fn entries<'a>(call: &Call<'a>, messages: &'a [Message]) -> Vec<Entry<'a>> {
    let entries = messages.iter().filter_map(|message| match message {
        Message::User(user) => Some(Entry::User {
            content: user_content(user),
        }),
        Message::Assistant(turn) => Some(assistant(call, turn)),
        Message::Tool(result) => Some(Entry::Tool {
            tool_call_id: call.id(result.call_id()),
            content: result.model_json(),
        }),
        _ => None,
    });
    entries.collect()
}

fn mark_for_cache(entry: &mut Entry<'_>) {
    let mut marked = json!(entry);
    let content = &mut marked["content"];
    if content.is_string() && content != "" {
        *content = json!([{"type": "text", "text": content}]);
    }
    if let Some(part) = content.as_array_mut().and_then(|parts| parts.last_mut()) {
        part["cache_control"] = json!({"type": "ephemeral"});
    }
    *entry = Entry::Marked(marked);
}

fn fields(call: &Call<'_>) -> Result<Fields, ProviderError> {
    let dialect = &call.endpoint.dialect;
    let has_tools = !call.request.tools.is_empty();
    let mut fields = call.fields(
        json!({"stream_options": call.options.stream.then(|| json!({"include_usage": true}))}),
    );
    let cap = match call.options.output_cap.unwrap_or(dialect.output_cap) {
        OutputCap::MaxTokens => "max_tokens",
        OutputCap::MaxCompletionTokens => "max_completion_tokens",
    };
    fields.set(&[cap], call.max_output_tokens);
    fields.set(&["temperature"], call.temperature);
    fields.set(&["reasoning_effort"], call.options.effort);
    if dialect.schemas == Schemas::Always
        || (dialect.schemas == Schemas::WithoutTools && !has_tools)
    {
        let format = call.output_schema.and_then(schema::openai_format);
        fields.set(
            &["response_format"],
            format.map(|format| json!({"type": "json_schema", "json_schema": format})),
        );
    }
    if dialect.serves_gpt
        && has_tools
        && reasoning_rules_out_tools(&call.name, fields.0["reasoning_effort"].as_str())
    {
        return Err(unsupported(format!(
            "{} cannot use tools while it reasons over Chat Completions: use the Responses protocol, or set the \
             reasoning effort to `none` if the model takes that",
            call.model
        )));
    }
    Ok(fields)
}

/// From gpt-5.4 on, reasoning rules out tools here. From gpt-5.6 on, models reason unless told not to, and some always.
fn reasoning_rules_out_tools(name: &Name, effort: Option<&str>) -> bool {
    let version = name.version("gpt");
    match effort {
        Some("none") => {
            version >= Some((6, 0))
                && (name.has("astra") || (name.has("sol") && version >= Some((6, 1))))
        }
        Some(_) => version >= Some((5, 4)),
        None => version >= Some((5, 6)),
    }
}

fn user_content(user: &UserMessage) -> Content<'_> {
    if user.images.is_empty() {
        return Content::Text(&user.text);
    }
    let images = user.images.iter().map(|image| Part::ImageUrl {
        image_url: ImageUrl {
            url: DataUrl(image),
        },
    });
    Content::Parts(text_part(&user.text).into_iter().chain(images).collect())
}

fn text_part(text: &str) -> Option<Part<'_>> {
    (!text.is_empty()).then_some(Part::Text { text })
}

fn assistant<'a>(call: &Call<'a>, turn: &'a AssistantMessage) -> Entry<'a> {
    let dialect = &call.endpoint.dialect;
    let own = call.own_data(turn).unwrap_or(&Value::Null);
    let echo = match call.options.echo_reasoning {
        Some(false) => Echo::Never,
        Some(true) if dialect.echo != Echo::Always => Echo::AsReceived,
        _ => dialect.echo,
    };
    let came_in = |field| {
        (echo != Echo::Never && own["reasoning_field"] == field).then_some(turn.reasoning.as_str())
    };
    let content = match came_in("content") {
        Some(text) => {
            let thinking = Part::Thinking {
                thinking: vec![Part::Text { text }],
                signature: own.get("signature"),
            };
            Some(Content::Parts(
                [thinking]
                    .into_iter()
                    .chain(text_part(&turn.text))
                    .collect(),
            ))
        }
        None => (!turn.text.is_empty()).then_some(Content::Text(&turn.text)),
    };
    let is_unsigned =
        dialect.signs_calls && own.get("calls").is_none() && own.get("extra_content").is_none();
    let calls = turn.calls.iter().enumerate().map(|(position, sent)| SentCall {
        id: call.id(&sent.id),
        function: Invocation { name: tool_name(&sent.name), arguments: ArgumentString(sent) },
        extra_content: match &own["calls"][position] {
            Value::Null => (is_unsigned && position == 0).then(|| {
                Cow::Owned(json!({"google": {"thought_signature": "skip_thought_signature_validator"}}))
            }),
            extra => Some(Cow::Borrowed(extra)),
        },
    });
    Entry::Assistant {
        content,
        reasoning_content: came_in("reasoning_content").or((echo == Echo::Always).then_some("")),
        reasoning: came_in("reasoning").filter(|_| echo == Echo::AsReceived),
        reasoning_details: own.get("reasoning_details"),
        extra_content: own.get("extra_content"),
        tool_calls: calls.collect(),
    }
}
