use std::borrow::Cow;

use agent_core::message::{AssistantMessage, Image, JsonObject, Message, ToolResult, UserMessage};
use agent_core::provider::ProviderError;
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::model::http::Payload;
use crate::model::wire::Call;
use crate::model::wire::body::{ArgumentString, DataUrl, Fields, ResultContent};
use crate::model::wire::layout::{self, Part, string};
use crate::model::wire::prefix::History;
use crate::model::wire::schema;
use crate::model::wire::tools::{Function, tool_name};
use crate::model::wire::writer::Body;

#[derive(Serialize)]
struct Head<'a> {
    #[serde(flatten)]
    fields: Fields,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    function: Function<'a>,
    /// If this is left out, the server makes every optional parameter required.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Vec<Content<'a>>,
        #[serde(flatten)]
        kept: Kept<'a>,
    },
    FunctionCall {
        call_id: Cow<'a, str>,
        name: &'a str,
        arguments: ArgumentString<'a>,
        #[serde(flatten)]
        kept: Kept<'a>,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: ResultContent<'a, Content<'a>>,
    },
    #[serde(untagged)]
    Other(Kept<'a>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    InputText {
        text: Cow<'a, str>,
    },
    InputImage {
        image_url: DataUrl<'a>,
        detail: &'static str,
    },
    OutputText {
        text: &'a str,
        annotations: [(); 0],
    },
}

/// Fields of an output item, as they were received.
#[derive(Default)]
struct Kept<'a> {
    fields: Option<&'a JsonObject>,
    with_id: bool,
}

impl Serialize for Kept<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(
            self.fields
                .into_iter()
                .flatten()
                .filter(|(name, _)| self.with_id || *name != "id"),
        )
    }
}

pub(in crate::model::wire) fn encode(call: &Call<'_>) -> Result<Payload, ProviderError> {
    let history = History::new(call, |messages| items(call, messages))?;
    let tools = call.request.tools.iter().map(|tool| Tool {
        function: Function::new(tool),
        strict: false,
    });
    history.write(Body {
        fields: Head {
            fields: fields(call),
            instructions: call.system(),
            tools: tools.collect(),
        },
        list_name: "input",
        system: None,
        entries: items(call, &history.recent),
    })
}

fn items<'a>(call: &Call<'a>, messages: &'a [Message]) -> Vec<Item<'a>> {
    let mut items = Vec::new();
    for message in messages {
        match message {
            Message::User(user) => items.push(user_item(user)),
            Message::Assistant(turn) => items.extend(assistant_items(call, turn)),
            Message::Tool(result) => {
                items.push(Item::FunctionCallOutput {
                    call_id: call.id(result.call_id()),
                    output: output(result),
                });
            }
            _ => {}
        }
    }
    items
}

fn fields(call: &Call<'_>) -> Fields {
    let mut fields =
        call.fields(json!({"store": false, "include": ["reasoning.encrypted_content"]}));
    fields.set(&["max_output_tokens"], call.max_output_tokens);
    fields.set(&["temperature"], call.temperature);
    fields.set(&["reasoning", "effort"], call.options.effort);
    if let Some(mut format) = call.output_schema.and_then(schema::openai_format) {
        format["type"] = "json_schema".into();
        fields.set(&["text", "format"], Some(format));
    }
    fields
}

fn user_item(user: &UserMessage) -> Item<'_> {
    let text = (!user.text.is_empty() || user.images.is_empty()).then_some(Content::InputText {
        text: user.text.as_str().into(),
    });
    let images = user.images.iter().map(input_image);
    Item::Message {
        role: "user",
        content: text.into_iter().chain(images).collect(),
        kept: Kept::default(),
    }
}

fn input_image(image: &Image) -> Content<'_> {
    Content::InputImage {
        image_url: DataUrl(image),
        detail: "auto",
    }
}

fn output(result: &ToolResult) -> ResultContent<'_, Content<'_>> {
    if result.images().is_empty() {
        return ResultContent::Text(result.model_json());
    }
    let text = result.model_text();
    let text = (!text.is_empty()).then_some(Content::InputText { text });
    let images = result.images().iter().map(input_image);
    ResultContent::Blocks(text.into_iter().chain(images).collect())
}

fn assistant_items<'a>(
    call: &Call<'a>,
    turn: &'a AssistantMessage,
) -> impl Iterator<Item = Item<'a>> {
    let mut parts = layout::parts(turn, call.own_data(turn).map(|own| &own["items"]));
    let is_reasoning = |item: &JsonObject| string(item, "type") == "reasoning";
    // Reasoning is refused without the item that followed it, and cannot be looked up without its content.
    while parts
        .pop_if(|part| matches!(part, Part::Other(item) if is_reasoning(item)))
        .is_some()
    {}
    let count = parts.len();
    parts.retain(|part| !matches!(part, Part::Other(i) if is_reasoning(i) && string(i, "encrypted_content").is_empty()));
    // An id would tie its item to the reasoning that was dropped.
    let with_id = parts.len() == count && !call.endpoint.dialect.refuses_item_ids;
    parts.into_iter().map(move |part| match part {
        Part::Text(text, fields) => Item::Message {
            role: "assistant",
            content: vec![Content::OutputText {
                text,
                annotations: [],
            }],
            kept: Kept { fields, with_id },
        },
        Part::Call(sent, fields) => Item::FunctionCall {
            call_id: call.id(&sent.id),
            name: tool_name(&sent.name),
            arguments: ArgumentString(sent),
            kept: Kept { fields, with_id },
        },
        Part::Other(fields) => Item::Other(Kept {
            fields: Some(fields),
            with_id,
        }),
    })
}
