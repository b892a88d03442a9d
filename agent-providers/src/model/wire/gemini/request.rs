use std::borrow::Cow;
use std::collections::HashMap;

use agent_core::message::{
    AssistantMessage, CallId, Image, JsonObject, Message, ToolResult, UserMessage,
};
use agent_core::provider::ProviderError;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::Effort;
use crate::model::http::Payload;
use crate::model::name::Name;
use crate::model::wire::body::ArgumentObject;
use crate::model::wire::layout::{self, Part};
use crate::model::wire::prefix::History;
use crate::model::wire::tools::{Function, tool_name};
use crate::model::wire::writer::Body;
use crate::model::wire::{Call, schema};

/// `skip_thought_signature_validator` in base64, which stands in for the signature of a call that another model made.
const NO_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";
/// Gemini 2.5 Pro cannot think less.
const LEAST_PRO_THINKING_TOKENS: u32 = 128;

/// The ids that this server gave to calls. It is sent no others, as Vertex may refuse them.
type OwnIds<'a> = HashMap<&'a CallId, &'a Value>;

#[derive(Serialize)]
struct Content<'a> {
    role: &'static str,
    parts: Vec<SentPart<'a>>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum SentPart<'a> {
    Text {
        text: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        thought_signature: Option<&'a Value>,
    },
    Image {
        inline_data: Blob<'a>,
    },
    Call {
        function_call: FunctionCall<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        thought_signature: Option<Cow<'a, Value>>,
    },
    Response {
        function_response: FunctionResponse<'a>,
    },
    Kept(&'a JsonObject),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Blob<'a> {
    mime_type: &'a str,
    data: &'a str,
}

#[derive(Serialize)]
struct FunctionCall<'a> {
    name: &'a str,
    args: ArgumentObject<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a Value>,
}

#[derive(Serialize)]
struct FunctionResponse<'a> {
    name: &'a str,
    response: ResultText<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parts: Vec<SentPart<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum ResultText<'a> {
    Output(&'a RawValue),
    Error(&'a RawValue),
}

pub(in crate::model::wire) fn encode(call: &Call<'_>) -> Result<Payload, ProviderError> {
    let history = History::new(call, |messages| contents(call, messages))?;
    let declarations = call.request.tools.iter().map(Function::new).map(|tool| {
        json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": schema::simplified(&tool.parameters)})
    });
    let has_tools = !call.request.tools.is_empty();

    let thinking = call
        .options
        .effort
        .map(|effort| json!({"thinkingConfig": thinking(&call.name, effort)}));
    let mut body = call.fields_over(json!({}), json!({"generationConfig": thinking}));
    body.set(
        &["systemInstruction"],
        call.system().map(|text| json!({"parts": [{"text": text}]})),
    );
    body.set(
        &["tools"],
        has_tools.then(|| json!([{"functionDeclarations": Value::from_iter(declarations)}])),
    );
    body.set(
        &["generationConfig", "maxOutputTokens"],
        call.max_output_tokens,
    );
    body.set(&["generationConfig", "temperature"], call.temperature);
    // Only some models take a schema beside tools.
    if let Some(schema) = call.output_schema.filter(|_| !has_tools) {
        body.set(
            &["generationConfig", "responseMimeType"],
            Some("application/json"),
        );
        body.set(
            &["generationConfig", "responseJsonSchema"],
            Some(schema::simplified(schema)),
        );
    }
    history.write(Body {
        fields: body,
        list_name: "contents",
        system: None,
        entries: contents(call, &history.recent),
    })
}

fn contents<'a>(call: &Call<'_>, history: &'a [Message]) -> Vec<Content<'a>> {
    let mut ids = OwnIds::new();
    let are_results = |one: &Message, other: &Message| {
        matches!((one, other), (Message::Tool(_), Message::Tool(_)))
    };
    let contents = history.chunk_by(are_results).map(|messages| {
        let role = if matches!(messages, [Message::Assistant(_)]) {
            "model"
        } else {
            "user"
        };
        let parts = messages.iter().flat_map(|message| match message {
            Message::User(user) => user_parts(user),
            Message::Assistant(turn) => model_parts(call, turn, &mut ids),
            Message::Tool(result) => vec![response_part(result, &ids)],
            _ => Vec::new(),
        });
        Content {
            role,
            parts: parts.collect(),
        }
    });
    contents.collect()
}

/// Gemini 2 takes a number of tokens, and later models some of four levels.
fn thinking(name: &Name, effort: Effort) -> Value {
    let version = name.version("gemini");
    let is_pro = name.has("pro");
    let mut config = json!({"includeThoughts": effort != Effort::None});
    if version.is_some_and(|version| version < (3, 0)) {
        let least = if is_pro { LEAST_PRO_THINKING_TOKENS } else { 0 };
        config["thinkingBudget"] = effort.thinking_tokens().max(least).into();
        return config;
    }
    config["thinkingLevel"] = json!(match effort {
        Effort::None | Effort::Minimal
            if name.has("flash") && version.is_some_and(|version| version < (3, 7)) =>
            "MINIMAL",
        Effort::None | Effort::Minimal | Effort::Low => "LOW",
        Effort::Medium if !(is_pro && version == Some((3, 0))) => "MEDIUM",
        _ => "HIGH",
    });
    config
}

fn image_part(image: &Image) -> SentPart<'_> {
    let inline_data = Blob {
        mime_type: image.media_type(),
        data: image.base64(),
    };
    SentPart::Image { inline_data }
}

fn user_parts(user: &UserMessage) -> Vec<SentPart<'_>> {
    let images = user.images.iter().map(image_part);
    let text = (!user.text.is_empty()).then_some(SentPart::Text {
        text: &user.text,
        thought_signature: None,
    });
    images.chain(text).collect()
}

fn model_parts<'a>(
    call: &Call<'_>,
    turn: &'a AssistantMessage,
    ids: &mut OwnIds<'a>,
) -> Vec<SentPart<'a>> {
    let signature = |fields: Option<&'a JsonObject>| fields?.get("thoughtSignature");
    let mut is_first_call = true;
    let parts = layout::parts(turn, call.own_data(turn).map(|own| &own["parts"]));
    let parts = parts.into_iter().map(|part| match part {
        Part::Text(text, fields) => SentPart::Text {
            text,
            thought_signature: signature(fields),
        },
        Part::Other(fields) => SentPart::Kept(fields),
        Part::Call(sent, fields) => {
            let id = fields.and_then(|fields| fields.get("id"));
            if let Some(id) = id {
                ids.insert(&sent.id, id);
            }
            let thought_signature = match std::mem::take(&mut is_first_call) && fields.is_none() {
                true => Some(Cow::Owned(NO_SIGNATURE.into())),
                false => signature(fields).map(Cow::Borrowed),
            };
            let function_call = FunctionCall {
                name: tool_name(&sent.name),
                args: ArgumentObject(sent),
                id,
            };
            SentPart::Call {
                function_call,
                thought_signature,
            }
        }
    });
    parts.collect()
}

fn response_part<'a>(result: &'a ToolResult, ids: &OwnIds<'a>) -> SentPart<'a> {
    let function_response = FunctionResponse {
        name: tool_name(result.name()),
        response: match result.error() {
            Some(_) => ResultText::Error(result.model_json()),
            None => ResultText::Output(result.model_json()),
        },
        id: ids.get(result.call_id()).copied(),
        parts: result.images().iter().map(image_part).collect(),
    };
    SentPart::Response { function_response }
}
