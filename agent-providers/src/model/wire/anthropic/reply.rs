use std::collections::BTreeMap;

use agent_core::message::JsonObject;
use agent_core::provider::{Delta, ProviderError};
use serde::Deserialize;
use serde_json::{Value, json};

use super::usage::Counts;
use crate::model::wire::assembly::{self, json_text};
use crate::model::wire::decoder::{Decoder, Progress, read};
use crate::model::wire::error::unreadable;
use crate::model::wire::layout::{self, append, string};
use crate::model::wire::{Call, Turn, claude};

#[derive(Deserialize)]
struct Whole<'a> {
    model: Option<&'a str>,
    content: Option<Vec<JsonObject>>,
    stop_reason: Option<&'a str>,
    #[serde(default)]
    usage: Value,
}

#[derive(Deserialize)]
struct BlockStart {
    index: u64,
    content_block: JsonObject,
}

#[derive(Deserialize)]
struct BlockDelta<'a> {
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
    ended: bool,
}

impl Reader {
    pub fn new(call: &Call<'_>) -> Self {
        Self {
            prompt_digest: claude::prompt_digest(call).into(),
            ..Self::default()
        }
    }

    fn message(&mut self, message: Whole<'_>, turn: &mut Turn<'_>) {
        turn.set_model(message.model);
        for (index, block) in (0..).zip(message.content.into_iter().flatten()) {
            self.start(index, block, turn);
        }
        turn.ending
            .add_reason(message.stop_reason.unwrap_or_default());
        self.counts.update(&message.usage);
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
        BlockDelta { index, delta }: BlockDelta<'_>,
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
            turn.emit(Delta::Arguments(json));
        }
        if let Some(signature) = delta.signature {
            block.fields.insert("signature".into(), signature.into());
        }
        Ok(())
    }

    fn finish_blocks(&mut self, turn: &mut Turn<'_>) {
        let mut parts = Vec::new();
        let mut text = String::new();
        let mut is_plain = true;
        for Block { mut fields, body } in std::mem::take(&mut self.blocks).into_values() {
            match string(&fields, "type") {
                "text" => {
                    is_plain &= parts.is_empty();
                    parts.push(layout::text(body.len(), JsonObject::new()));
                    text.push_str(&body);
                }
                "tool_use" => {
                    let input = fields
                        .get("input")
                        .filter(|&input| body.is_empty() && *input != json!({}));
                    let input = input.map(json_text);
                    turn.emit(Delta::Arguments(input.as_deref().unwrap_or_default()));
                    let position = turn.calls.add_whole(assembly::Piece {
                        id: string(&fields, "id"),
                        name: string(&fields, "name"),
                        arguments: input.as_deref().unwrap_or(&body),
                        ..Default::default()
                    });
                    fields.retain(|name, _| {
                        !matches!(name.as_str(), "type" | "id" | "name" | "input")
                    });
                    is_plain &= fields.is_empty();
                    parts.extend(position.map(|position| layout::call(position, fields)));
                }
                _ => {
                    if let Ok(input) = serde_json::from_str(&body) {
                        fields.insert("input".into(), input);
                    }
                    is_plain = false;
                    parts.push(layout::other(fields));
                }
            }
        }
        turn.set_content(&turn.reasoning.clone(), &text);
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
                let BlockStart {
                    index,
                    content_block,
                } = read(&frame)?;
                self.start(index, content_block, turn);
            }
            Some("content_block_delta") => self.extend(read(&frame)?, turn)?,
            Some("message_delta") => {
                turn.ending.add_reason(
                    read::<Option<_>>(&frame["delta"]["stop_reason"])?.unwrap_or_default(),
                );
                self.counts.update(&frame["usage"]);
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

    fn finish(&mut self, _: bool, turn: &mut Turn<'_>) -> bool {
        std::mem::take(&mut self.counts).write_to(turn.model.as_deref(), &mut turn.bill);
        self.finish_blocks(turn);
        self.ended
    }
}
