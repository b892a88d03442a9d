use agent_core::message::JsonObject;
use agent_core::provider::ProviderError;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::wire::assembly::{Piece, json_text};
use crate::model::wire::bill::count;
use crate::model::wire::decoder::{Decoder, Progress, read};
use crate::model::wire::{Turn, layout};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    model_version: Option<&'a str>,
    candidates: Option<Vec<Candidate<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    index: Option<u64>,
    content: Option<Content<'a>>,
    finish_reason: Option<&'a str>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    parts: Option<Vec<Part<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    text: Option<&'a str>,
    thought: Option<bool>,
    thought_signature: Option<&'a str>,
    function_call: Option<ReceivedCall<'a>>,
}

#[derive(Deserialize)]
struct ReceivedCall<'a> {
    id: Option<&'a str>,
    name: Option<&'a str>,
    #[serde(default)]
    args: Value,
}

#[derive(Default)]
pub(in crate::model::wire) struct Reader {
    parts: Vec<Value>,
    /// How many bytes of unsigned text have come since the last part. They make one part together.
    plain_bytes: usize,
}

impl Reader {
    fn chunk(&mut self, frame: &Value, turn: &mut Turn<'_>) -> Result<(), ProviderError> {
        let chunk: Chunk = read(frame)?;
        turn.set_model(chunk.model_version);
        for candidate in chunk
            .candidates
            .into_iter()
            .flatten()
            .filter(|candidate| candidate.index.unwrap_or(0) == 0)
        {
            for part in candidate
                .content
                .and_then(|content| content.parts)
                .into_iter()
                .flatten()
            {
                self.part(part, turn);
            }
            let reason = candidate
                .finish_reason
                .filter(|&reason| reason != "FINISH_REASON_UNSPECIFIED");
            turn.ending.add_reason(reason.unwrap_or_default());
        }
        if frame["promptFeedback"]["blockReason"].is_string() {
            turn.ending.refuse();
        }
        turn.bill.has_surcharge |=
            frame["candidates"][0]["groundingMetadata"]["webSearchQueries"].is_array();
        read_usage(&frame["usageMetadata"], turn);
        Ok(())
    }

    fn part(&mut self, part: Part<'_>, turn: &mut Turn<'_>) {
        let mut fields = JsonObject::new();
        fields.extend(
            part.thought_signature
                .map(|signature| ("thoughtSignature".into(), signature.into())),
        );
        let text = part.text.unwrap_or_default();
        if let Some(call) = part.function_call {
            let position = turn.add_call(Piece {
                id: call.id.unwrap_or_default(),
                name: call.name.unwrap_or_default(),
                arguments: &json_text(&call.args),
                ..Piece::default()
            });
            fields.extend(call.id.map(|id| ("id".into(), id.into())));
            if let Some(position) = position {
                self.push(layout::call(position, fields));
            }
        } else if part.thought == Some(true) {
            turn.add_reasoning(text);
            if !fields.is_empty() {
                fields.extend([
                    ("text".into(), text.into()),
                    ("thought".into(), true.into()),
                ]);
                self.push(layout::other(fields));
            }
        } else {
            turn.add_text(text);
            match fields.is_empty() {
                true => self.plain_bytes += text.len(),
                false => self.push(layout::text(text.len(), fields)),
            }
        }
    }

    fn push(&mut self, part: Value) {
        self.end_plain_text();
        self.parts.push(part);
    }

    fn end_plain_text(&mut self) {
        if self.plain_bytes > 0 {
            self.parts.push(layout::text(
                std::mem::take(&mut self.plain_bytes),
                JsonObject::new(),
            ));
        }
    }
}

/// A count of zero is left out, and the output leaves out thinking.
fn read_usage(counts: &Value, turn: &mut Turn<'_>) {
    let or_zero = |name| counts.get(name).map_or(Some(0), count);
    let sum = |first: Option<u64>, second| Some(first?.saturating_add(or_zero(second)?));
    let Some(input) = sum(
        count(&counts["promptTokenCount"]),
        "toolUsePromptTokenCount",
    ) else {
        return;
    };
    if let Some(usage) = turn.bill.count(
        Some(input),
        sum(or_zero("candidatesTokenCount"), "thoughtsTokenCount"),
    ) {
        usage.cached_input_tokens = or_zero("cachedContentTokenCount").unwrap_or(0);
        usage.reasoning_tokens = or_zero("thoughtsTokenCount").unwrap_or(0);
    }
    turn.bill.has_surcharge |=
        counts["serviceTier"] == "priority" || counts["trafficType"] == "ON_DEMAND_PRIORITY";
}

impl Decoder for Reader {
    fn frame(&mut self, frame: Value, turn: &mut Turn<'_>) -> Result<Progress, ProviderError> {
        // A gateway that drops `alt=sse` makes the stream one list.
        let chunks = frame
            .as_array()
            .map_or(std::slice::from_ref(&frame), Vec::as_slice);
        chunks
            .iter()
            .try_for_each(|chunk| self.chunk(chunk, turn))?;
        // Usage, or an error, can still follow the finish reason.
        Ok(Progress::More)
    }

    fn finish(&mut self, _: bool, turn: &mut Turn<'_>) -> bool {
        if !self.parts.is_empty() {
            self.end_plain_text();
            turn.opaque = Some(json!({"parts": std::mem::take(&mut self.parts)}));
        }
        turn.ending.is_stated()
    }
}
