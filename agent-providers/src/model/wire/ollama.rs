//! Ollama's `/api/chat`. A turn's opaque data only marks its reasoning as this server's own.

use std::borrow::Cow;

use agent_core::message::{Message, ToolResult};
use agent_core::provider::{ErrorKind, ProviderError};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::assembly::{Piece, json_text};
use super::bill::count;
use super::body::{ArgumentObject, Fields, WithFunctions};
use super::decoder::{Decoder, Progress, read};
use super::prefix::History;
use super::tools::{Function, Wrapped};
use super::writer::Body;
use super::{Call, Turn, schema};
use crate::model::Effort;
use crate::model::http::Payload;
use crate::model::options::Options;

/// The server's own default can be 4,096 tokens, which a few tool results fill.
const DEFAULT_WINDOW: u64 = 32_768;
/// Real text seldom packs more into a token, so a history over the window at this rate does not fit.
const BYTES_PER_TOKEN: u64 = 4;

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Entry<'a> {
    System {
        content: &'a str,
    },
    User {
        content: &'a str,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        images: Vec<&'a str>,
    },
    Assistant {
        content: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        thinking: Option<&'a str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<SentCall<'a>>,
    },
    Tool {
        content: &'a RawValue,
        tool_name: &'a str,
        tool_call_id: &'a str,
    },
}

#[derive(Serialize)]
struct SentCall<'a> {
    id: &'a str,
    function: SentInvocation<'a>,
}

#[derive(Serialize)]
struct SentInvocation<'a> {
    name: &'a str,
    arguments: ArgumentObject<'a>,
}

/// The `num_ctx` to send.
pub(super) fn window(options: &Options) -> u64 {
    let extra = || options.body.get("options")?["num_ctx"].as_u64();
    options
        .context_window
        .or_else(extra)
        .unwrap_or(DEFAULT_WINDOW)
}

pub(super) fn encode(call: &Call<'_>) -> Result<Payload, ProviderError> {
    check_window(call)?;
    let history = History::new(call, |messages| entries(call, messages))?;
    let tools = call
        .request
        .tools
        .iter()
        .map(Function::new)
        .map(|function| Wrapped {
            function: Function {
                parameters: Cow::Owned(schema::simplified(&function.parameters)),
                ..function
            },
        });
    history.write(Body {
        fields: WithFunctions {
            fields: fields(call),
            tools: tools.collect(),
        },
        list_name: "messages",
        system: call.system().map(|content| Entry::System { content }),
        entries: entries(call, &history.recent),
    })
}

fn entries<'a>(call: &Call<'_>, messages: &'a [Message]) -> Vec<Entry<'a>> {
    let entries = messages.iter().filter_map(|message| match message {
        Message::User(user) => Some(Entry::User {
            content: &user.text,
            images: user.images.iter().map(|image| image.base64()).collect(),
        }),
        Message::Assistant(turn) => {
            let calls = turn.calls.iter().map(|sent| SentCall {
                id: sent.id.as_str(),
                function: SentInvocation {
                    name: &sent.name,
                    arguments: ArgumentObject(sent),
                },
            });
            let thinking = call.own_data(turn).map(|_| turn.reasoning.as_str());
            Some(Entry::Assistant {
                content: &turn.text,
                thinking,
                tool_calls: calls.collect(),
            })
        }
        Message::Tool(result) => Some(Entry::Tool {
            content: result.model_json(),
            tool_name: result.name(),
            tool_call_id: result.call_id().as_str(),
        }),
        _ => None,
    });
    entries.collect()
}

fn fields(call: &Call<'_>) -> Fields {
    // Without these two, an overflow drops the oldest messages, the task among them, and answers 200.
    let mut fields = call.fields(json!({"truncate": false, "shift": false}));
    fields.set(&["options", "num_ctx"], call.options.context_window);
    fields.set(&["options", "num_predict"], call.max_output_tokens);
    fields.set(&["options", "temperature"], call.temperature);
    // A format constrains the whole reply, and so would rule out calls.
    fields.set(
        &["format"],
        call.output_schema.filter(|_| call.request.tools.is_empty()),
    );
    let think = call.options.effort.map(|effort| match effort {
        Effort::None => json!(false),
        Effort::Minimal => json!(Effort::Low),
        Effort::XHigh => json!(Effort::High),
        level => json!(level),
    });
    fields.set(&["think"], think);
    fields
}

/// Old servers drop history whatever they are asked, so what plainly cannot fit is never sent.
fn check_window(call: &Call<'_>) -> Result<(), ProviderError> {
    let window = window(call.options);
    // A result's JSON is longer than its text and is at hand, so the text is looked at only near the limit.
    if least_tokens(call, |result| result.model_json().get().len()) <= window {
        return Ok(());
    }
    let tokens = least_tokens(call, |result| result.text().len());
    if tokens <= window {
        return Ok(());
    }
    let message = format!(
        "about {tokens} tokens do not fit a window of {window}; shorten them or raise `context_window`"
    );
    Err(ProviderError::new(ErrorKind::ContextOverflow, message))
}

fn least_tokens(call: &Call<'_>, result_size: fn(&ToolResult) -> usize) -> u64 {
    let size = |message: &Message| match message {
        Message::User(user) => user.text.len(),
        Message::Assistant(turn) => {
            let arguments = turn
                .calls
                .iter()
                .filter_map(|call| serde_json::to_vec(&ArgumentObject(call)).ok());
            turn.text.len() + arguments.map(|json| json.len()).sum::<usize>()
        }
        Message::Tool(result) => result_size(result),
        _ => 0,
    };
    let bytes =
        call.system().map_or(0, str::len) + call.request.messages.iter().map(size).sum::<usize>();
    bytes as u64 / BYTES_PER_TOKEN
}

#[derive(Deserialize)]
struct Line<'a> {
    model: Option<&'a str>,
    message: Option<ReplyMessage<'a>>,
    done: Option<bool>,
    done_reason: Option<&'a str>,
}

#[derive(Default, Deserialize)]
struct ReplyMessage<'a> {
    content: Option<&'a str>,
    thinking: Option<&'a str>,
    tool_calls: Option<Vec<ReceivedCall<'a>>>,
}

#[derive(Deserialize)]
struct ReceivedCall<'a> {
    id: Option<&'a str>,
    function: ReceivedInvocation<'a>,
}

#[derive(Deserialize)]
struct ReceivedInvocation<'a> {
    name: Option<&'a str>,
    #[serde(default)]
    arguments: Value,
}

#[derive(Default)]
pub(super) struct Reader {
    ended: bool,
}

impl Decoder for Reader {
    fn frame(&mut self, frame: Value, turn: &mut Turn<'_>) -> Result<Progress, ProviderError> {
        let line: Line = read(&frame)?;
        turn.set_model(line.model);
        let message = line.message.unwrap_or_default();
        turn.add_reasoning(message.thinking.unwrap_or_default());
        turn.add_text(message.content.unwrap_or_default());
        for call in message.tool_calls.into_iter().flatten() {
            turn.add_call(Piece {
                id: call.id.unwrap_or_default(),
                name: call.function.name.unwrap_or_default(),
                arguments: &json_text(&call.function.arguments),
                ..Piece::default()
            });
        }
        self.ended = line.done == Some(true);
        if !self.ended {
            return Ok(Progress::More);
        }
        turn.bill.count(
            count(&frame["prompt_eval_count"]),
            count(&frame["eval_count"]),
        );
        turn.opaque = (!turn.reasoning.is_empty()).then(|| json!({}));
        turn.ending.add_reason(line.done_reason.unwrap_or_default());
        Ok(Progress::End)
    }

    fn finish(&mut self, _: bool, _: &mut Turn<'_>) -> bool {
        self.ended
    }
}
