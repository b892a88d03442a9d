use std::collections::HashMap;

use agent_core::message::{
    AssistantMessage, CallId, Image, JsonObject, Message, ToolResult, UserMessage,
};
use agent_core::provider::ProviderError;
use serde_json::{Value, json};

use crate::model::Effort;
use crate::model::name::Name;
use crate::model::wire::body::ArgumentObject;
use crate::model::wire::layout::{self, Part};
use crate::model::wire::tools::{Function, tool_name};
use crate::model::wire::{Call, schema};

/// `skip_thought_signature_validator` in base64, which stands in for the signature of a call that another model made.
const NO_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";
/// Gemini 2.5 Pro cannot think less.
const LEAST_PRO_THINKING_TOKENS: u32 = 128;

/// The ids that this server gave to calls. It is sent no others, as Vertex may refuse them.
type OwnIds<'a> = HashMap<&'a CallId, &'a Value>;

pub(in crate::model::wire) fn encode(
    call: &Call<'_>,
    history: &[Message],
) -> Result<Vec<u8>, ProviderError> {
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
        json!({"role": role, "parts": Value::from_iter(parts)})
    });
    let declarations = call.request.tools.iter().map(Function::new).map(|tool| {
        json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": schema::simplified(&tool.parameters)})
    });
    let has_tools = !call.request.tools.is_empty();

    let thinking = call
        .options
        .effort
        .map(|effort| json!({"thinkingConfig": thinking(&call.name, effort)}));
    let mut body = call.fields_over(json!({}), json!({"generationConfig": thinking}));
    body.0["contents"] = contents.collect();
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
    call.write(&body)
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

fn image_part(image: &Image) -> Value {
    json!({"inlineData": {"mimeType": image.media_type(), "data": image.base64()}})
}

fn user_parts(user: &UserMessage) -> Vec<Value> {
    let images = user.images.iter().map(image_part);
    images
        .chain((!user.text.is_empty()).then(|| json!({"text": user.text})))
        .collect()
}

fn model_parts<'a>(
    call: &Call<'_>,
    turn: &'a AssistantMessage,
    ids: &mut OwnIds<'a>,
) -> Vec<Value> {
    let signed = |mut part: Value, fields: Option<&JsonObject>| {
        if let Some(signature) = fields.and_then(|fields| fields.get("thoughtSignature")) {
            part["thoughtSignature"] = signature.clone();
        }
        part
    };
    let mut is_first_call = true;
    let parts = layout::parts(turn, call.own_data(turn).map(|own| &own["parts"]));
    let parts = parts.into_iter().map(|part| match part {
        Part::Text(text, fields) => signed(json!({"text": text}), fields),
        Part::Other(fields) => fields.clone().into(),
        Part::Call(sent, fields) => {
            let mut part = json!({"functionCall": {"name": tool_name(&sent.name), "args": ArgumentObject(sent)}});
            if let Some(id) = fields.and_then(|fields| fields.get("id")) {
                part["functionCall"]["id"] = id.clone();
                ids.insert(&sent.id, id);
            }
            if std::mem::take(&mut is_first_call) && fields.is_none() {
                part["thoughtSignature"] = NO_SIGNATURE.into();
            }
            signed(part, fields)
        }
    });
    parts.collect()
}

fn response_part(result: &ToolResult, ids: &OwnIds<'_>) -> Value {
    let key = if result.error().is_some() {
        "error"
    } else {
        "output"
    };
    let mut response =
        json!({"name": tool_name(result.name()), "response": {key: result.model_text()}});
    if let Some(&id) = ids.get(result.call_id()) {
        response["id"] = id.clone();
    }
    if !result.images().is_empty() {
        response["parts"] = result.images().iter().map(image_part).collect();
    }
    json!({"functionResponse": response})
}
