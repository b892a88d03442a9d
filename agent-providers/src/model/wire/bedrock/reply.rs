use std::collections::BTreeMap;

use agent_core::message::JsonObject;
use agent_core::provider::{Delta, ProviderError};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::wire::assembly::{Piece, json_text};
use crate::model::wire::bill::count;
use crate::model::wire::decoder::{Decoder, Progress, read};
use crate::model::wire::{Call, Turn, claude, layout};

/// A block of a whole reply, or the start or a delta of one in a stream.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Content<'a> {
    text: Option<&'a str>,
    tool_use: Option<ToolUse<'a>>,
    reasoning_content: Option<Reasoning<'a>>,
    citations_content: Option<Cited<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolUse<'a> {
    tool_use_id: Option<&'a str>,
    name: Option<&'a str>,
    r#type: Option<&'a str>,
    #[serde(default)]
    input: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reasoning<'a> {
    text: Option<&'a str>,
    signature: Option<&'a str>,
    redacted_content: Option<&'a str>,
    /// A whole reply has the first two in here.
    reasoning_text: Option<Box<Reasoning<'a>>>,
}

#[derive(Deserialize)]
struct Cited<'a> {
    #[serde(borrow)]
    content: Option<Vec<Content<'a>>>,
}

/// A block so far.
#[derive(Default)]
struct Block {
    text: String,
    call: Option<ReceivedCall>,
    thought: String,
    signature: String,
    redacted: Vec<String>,
}

#[derive(Default)]
struct ReceivedCall {
    id: String,
    name: String,
    input: String,
    /// The server ran it.
    is_server_side: bool,
}

#[derive(Default)]
pub(in crate::model::wire) struct Reader {
    prompt_digest: String,
    blocks: BTreeMap<u64, Block>,
    ended: bool,
}

impl Reader {
    pub fn new(call: &Call<'_>) -> Self {
        Self {
            prompt_digest: claude::prompt_digest(call).into(),
            ..Self::default()
        }
    }
}

impl Block {
    fn extend(&mut self, content: Content<'_>, turn: &mut Turn<'_>) {
        let text = content.text.unwrap_or_default();
        self.text.push_str(text);
        turn.add_text(text);
        if let Some(piece) = content.tool_use {
            let call = self.call.get_or_insert_default();
            let input = json_text(&piece.input);
            call.id
                .extend(piece.tool_use_id.filter(|_| call.id.is_empty()));
            call.name
                .extend(piece.name.filter(|_| call.name.is_empty()));
            call.is_server_side |= piece.r#type == Some("server_tool_use");
            call.input.push_str(&input);
            turn.emit(Delta::Arguments(&input));
        }
        if let Some(mut reasoning) = content.reasoning_content {
            self.redacted
                .extend(reasoning.redacted_content.map(str::to_owned));
            let reasoning = reasoning
                .reasoning_text
                .take()
                .map_or(reasoning, |inner| *inner);
            self.thought.extend(reasoning.text);
            self.signature.extend(reasoning.signature);
            turn.add_reasoning(reasoning.text.unwrap_or_default());
        }
        for cited in content
            .citations_content
            .and_then(|cited| cited.content)
            .into_iter()
            .flatten()
        {
            self.extend(cited, turn);
        }
    }

    /// The blocks of reasoning that can go back.
    fn signed(&self) -> impl Iterator<Item = Value> {
        let text = (!self.signature.is_empty())
            .then(|| json!({"reasoningText": {"text": self.thought, "signature": self.signature}}));
        text.into_iter().chain(
            self.redacted
                .iter()
                .map(|data| json!({"redactedContent": data})),
        )
    }
}

/// The input count leaves out what the cache read or wrote.
fn read_usage(holder: &Value, turn: &mut Turn<'_>) {
    let counts = &holder["usage"];
    let [read, written] = ["cacheReadInputTokens", "cacheWriteInputTokens"]
        .map(|name| count(&counts[name]).unwrap_or(0));
    let input = count(&counts["inputTokens"])
        .map(|input| input.saturating_add(read).saturating_add(written));
    if let Some(usage) = turn.bill.count(input, count(&counts["outputTokens"])) {
        usage.cached_input_tokens = read;
        usage.cache_write_tokens = written;
    }
    let mut details = counts["cacheDetails"].as_array().into_iter().flatten();
    turn.bill.hour_cache_writes = details
        .find(|detail| detail["ttl"] == "1h")
        .and_then(|detail| count(&detail["inputTokens"]))
        .unwrap_or(0);
    turn.bill.has_surcharge |= holder["serviceTier"]["type"] == "priority"
        || holder["performanceConfig"]["latency"] == "optimized";
}

impl Decoder for Reader {
    fn frame(&mut self, frame: Value, turn: &mut Turn<'_>) -> Result<Progress, ProviderError> {
        let whole: Option<Vec<Content>> = read(&frame["output"]["message"]["content"])?;
        for (index, content) in (0..).zip(whole.into_iter().flatten()) {
            self.blocks.entry(index).or_default().extend(content, turn);
        }
        for (event, part) in [
            ("contentBlockStart", "start"),
            ("contentBlockDelta", "delta"),
        ] {
            if let Some(content) = read(&frame[event][part])? {
                let index = frame[event]["contentBlockIndex"].as_u64().unwrap_or(0);
                self.blocks.entry(index).or_default().extend(content, turn);
            }
        }
        if let Some(reason) = frame.get("messageStop").unwrap_or(&frame)["stopReason"].as_str() {
            turn.ending.add_reason(reason);
            self.ended = true;
        }
        let holder = frame.get("metadata").unwrap_or(&frame);
        if holder.get("usage").is_some() {
            read_usage(holder, turn);
        }
        Ok(if self.ended && turn.bill.usage.is_some() {
            Progress::End
        } else {
            Progress::More
        })
    }

    fn finish(&mut self, _: bool, turn: &mut Turn<'_>) -> bool {
        let mut parts = Vec::new();
        let mut text = String::new();
        let mut is_signed = false;
        for block in std::mem::take(&mut self.blocks).into_values() {
            for reasoning in block.signed() {
                is_signed = true;
                parts.push(layout::other(JsonObject::from_iter([(
                    "reasoningContent".into(),
                    reasoning,
                )])));
            }
            parts.extend(
                (!block.text.is_empty()).then(|| layout::text(block.text.len(), JsonObject::new())),
            );
            text.push_str(&block.text);
            match block.call {
                Some(ReceivedCall {
                    is_server_side: true,
                    ..
                }) => turn.bill.has_surcharge = true,
                Some(ReceivedCall {
                    id, name, input, ..
                }) => {
                    let position = turn.calls.add_whole(Piece {
                        id: &id,
                        name: &name,
                        arguments: &input,
                        ..Piece::default()
                    });
                    parts
                        .extend(position.map(|position| layout::call(position, JsonObject::new())));
                }
                None => {}
            }
        }
        turn.set_content(&turn.reasoning.clone(), &text);
        turn.opaque = is_signed.then(|| json!({"prompt": self.prompt_digest, "blocks": parts}));
        self.ended
    }
}
