use std::collections::BTreeMap;

use agent_core::message::JsonObject;
use agent_core::provider::{ErrorKind, Finish, ProviderError};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::wire::layout::{self, append, string};
use crate::model::wire::{Call, Decoder, Progress, Turn, read, turn, unreadable};

#[derive(Deserialize)]
struct Whole<'a> {
    model: Option<&'a str>,
    content: Option<Vec<JsonObject>>,
    stop_reason: Option<&'a str>,
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Started {
    index: u64,
    content_block: JsonObject,
}

#[derive(Deserialize)]
struct Continued<'a> {
    index: u64,
    #[serde(borrow)]
    delta: Piece<'a>,
}

#[derive(Deserialize)]
struct Piece<'a> {
    text: Option<&'a str>,
    thinking: Option<&'a str>,
    signature: Option<&'a str>,
    partial_json: Option<&'a str>,
}

#[derive(Default, Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_creation: Option<Lifetimes>,
    output_tokens_details: Option<OutputDetails>,
}

#[derive(Deserialize)]
struct Lifetimes {
    ephemeral_1h_input_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct OutputDetails {
    thinking_tokens: Option<u64>,
}

/// A content block so far.
#[derive(Default)]
struct Block {
    fields: JsonObject,
    /// Its text, or the JSON of its input.
    body: String,
}

#[derive(Default)]
pub(in crate::model::wire) struct Reader {
    prompt_digest: String,
    blocks: BTreeMap<u64, Block>,
    counts: Counts,
    stop_reason: Option<String>,
    ended: bool,
}

impl Reader {
    pub fn new(call: &Call<'_>) -> Self {
        Self {
            prompt_digest: super::prompt_digest(call),
            ..Self::default()
        }
    }

    fn message(&mut self, message: Whole<'_>, turn: &mut Turn<'_>) {
        turn.name_model(message.model);
        (0..)
            .zip(message.content.into_iter().flatten())
            .for_each(|(index, block)| self.start(index, block, turn));
        self.stop_reason = message.stop_reason.map(str::to_owned);
        self.count(message.usage);
    }

    fn start(&mut self, index: u64, fields: JsonObject, turn: &mut Turn<'_>) {
        let body = if string(&fields, "type") == "text" {
            string(&fields, "text").into()
        } else {
            String::new()
        };
        turn.add_text(&body);
        turn.add_reasoning(string(&fields, "thinking"));
        self.blocks.insert(index, Block { fields, body });
    }

    fn extend(
        &mut self,
        Continued { index, delta }: Continued<'_>,
        turn: &mut Turn<'_>,
    ) -> Result<(), ProviderError> {
        let block = self
            .blocks
            .get_mut(&index)
            .ok_or_else(|| unreadable("a delta came before its block"))?;
        if let Some(text) = delta.text {
            block.body.push_str(text);
            turn.add_text(text);
        }
        if let Some(thinking) = delta.thinking {
            append(&mut block.fields, "thinking", thinking);
            turn.add_reasoning(thinking);
        }
        if let Some(json) = delta.partial_json {
            block.body.push_str(json);
            turn.show(agent_core::provider::Delta::Arguments(json));
        }
        block.fields.extend(
            delta
                .signature
                .map(|signature| ("signature".into(), signature.into())),
        );
        Ok(())
    }

    /// Each event gives running totals, so a count replaces the one before it.
    fn count(&mut self, new: Option<Counts>) {
        let (new, old) = (new.unwrap_or_default(), std::mem::take(&mut self.counts));
        self.counts = Counts {
            input_tokens: new.input_tokens.or(old.input_tokens),
            output_tokens: new.output_tokens.or(old.output_tokens),
            cache_read_input_tokens: new.cache_read_input_tokens.or(old.cache_read_input_tokens),
            cache_creation_input_tokens: new
                .cache_creation_input_tokens
                .or(old.cache_creation_input_tokens),
            cache_creation: new.cache_creation.or(old.cache_creation),
            output_tokens_details: new.output_tokens_details.or(old.output_tokens_details),
        };
    }

    fn settle_usage(&mut self, turn: &mut Turn<'_>) {
        let counts = std::mem::take(&mut self.counts);
        turn.hour_cache_writes = counts
            .cache_creation
            .and_then(|c| c.ephemeral_1h_input_tokens)
            .unwrap_or(0);
        turn.usage = turn::usage(counts.input_tokens, counts.output_tokens).map(|mut usage| {
            usage.cached_input_tokens = counts.cache_read_input_tokens.unwrap_or(0);
            usage.cache_write_tokens = counts.cache_creation_input_tokens.unwrap_or(0);
            usage.reasoning_tokens = counts
                .output_tokens_details
                .and_then(|d| d.thinking_tokens)
                .unwrap_or(0);
            // Here alone the input count leaves out what the cache read or wrote.
            let cache = usage
                .cached_input_tokens
                .saturating_add(usage.cache_write_tokens);
            usage.input_tokens = usage.input_tokens.saturating_add(cache);
            usage
        });
    }

    fn settle_blocks(&mut self, turn: &mut Turn<'_>) {
        let (mut parts, mut text, mut is_plain) = (Vec::new(), String::new(), true);
        for Block { mut fields, body } in std::mem::take(&mut self.blocks).into_values() {
            match string(&fields, "type") {
                "text" => {
                    is_plain &= parts.is_empty();
                    parts.push(layout::text(body.len(), JsonObject::new()));
                    text.push_str(&body);
                }
                "tool_use" => {
                    let position =
                        turn.open_call(Some(string(&fields, "id")), Some(string(&fields, "name")));
                    match fields.get("input") {
                        Some(input) if body.is_empty() && *input != json!({}) => {
                            turn.add_arguments(position, input)
                        }
                        _ => turn.calls[position].arguments = body,
                    }
                    fields.retain(|name, _| {
                        !matches!(name.as_str(), "type" | "id" | "name" | "input")
                    });
                    is_plain &= fields.is_empty();
                    parts.push(layout::call(position, fields));
                }
                _ => {
                    fields.extend(
                        serde_json::from_str(&body)
                            .ok()
                            .map(|input| ("input".into(), input)),
                    );
                    is_plain = false;
                    parts.push(layout::other(fields));
                }
            }
        }
        turn.settle(&turn.reasoning.clone(), &text);
        turn.opaque = (!is_plain).then(|| json!({"prompt": self.prompt_digest, "blocks": parts}));
    }
}

impl Decoder for Reader {
    fn frame(&mut self, frame: Value, turn: &mut Turn<'_>) -> Result<Progress, ProviderError> {
        match frame["type"].as_str() {
            Some("message") | None if frame.get("content").is_some() => {
                self.message(read(&frame)?, turn);
                self.ended = true;
            }
            Some("message_start") => self.message(read(&frame["message"])?, turn),
            Some("content_block_start") => {
                let Started {
                    index,
                    content_block,
                } = read(&frame)?;
                self.start(index, content_block, turn);
            }
            Some("content_block_delta") => self.extend(read(&frame)?, turn)?,
            Some("message_delta") => {
                self.stop_reason =
                    read::<Option<_>>(&frame["delta"]["stop_reason"])?.or(self.stop_reason.take());
                self.count(read(&frame["usage"])?);
            }
            Some("message_stop") => self.ended = true,
            _ => {}
        }
        Ok(if self.ended {
            Progress::End
        } else {
            Progress::More
        })
    }

    fn finish(&mut self, _: bool, turn: &mut Turn<'_>) -> Result<bool, ProviderError> {
        turn.finish = match self.stop_reason.as_deref() {
            None | Some("end_turn" | "stop_sequence" | "tool_use") => Finish::Complete,
            Some("max_tokens" | "model_context_window_exceeded") => Finish::CutOff,
            Some("refusal") => Finish::Refused,
            Some("pause_turn") => Finish::Paused,
            Some("schema_enforcement_failed") => {
                let message =
                    "the server could not hold the reply to its schema (schema_enforcement_failed)";
                return Err(ProviderError::new(ErrorKind::InvalidToolCall, message));
            }
            Some(other) => Finish::Other(other.into()),
        };
        self.settle_usage(turn);
        self.settle_blocks(turn);
        Ok(self.ended)
    }
}
