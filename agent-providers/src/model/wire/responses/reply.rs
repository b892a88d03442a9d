use agent_core::message::JsonObject;
use agent_core::provider::{Delta, ErrorKind, Finish, ProviderError};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::wire::layout::{self, string};
use crate::model::wire::turn::{self, json_text};
use crate::model::wire::{Decoder, Progress, Turn, read};

#[derive(Default, Deserialize)]
struct Whole<'a> {
    model: Option<&'a str>,
    status: Option<&'a str>,
    incomplete_details: Option<Incomplete<'a>>,
    output: Option<Vec<JsonObject>>,
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Incomplete<'a> {
    reason: Option<&'a str>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<turn::Details>,
    output_tokens_details: Option<turn::Details>,
    cost: Option<Value>,
}

/// Deltas are for display. The finished items are the record.
#[derive(Default)]
pub(in crate::model::wire) struct Reader {
    items: Vec<JsonObject>,
    calls_begun: usize,
    refused: bool,
    ended: bool,
}

impl Reader {
    fn end(
        &mut self,
        response: Whole<'_>,
        marker: &str,
        turn: &mut Turn<'_>,
    ) -> Result<(), ProviderError> {
        self.ended = true;
        turn.name_model(response.model);
        if let Some(counts) = response.usage {
            turn.stated_cost = counts
                .cost
                .and_then(|cost| cost.as_f64())
                .filter(|&cost| cost >= 0.0);
            let usage = turn::usage(counts.input_tokens, counts.output_tokens);
            turn.usage = usage.map(|u| {
                turn::detailed(u, counts.input_tokens_details, counts.output_tokens_details)
            });
        }
        // Some gateways leave `output` empty, and others send no item events.
        if let Some(output) = response
            .output
            .filter(|output| output.len() > self.items.len())
        {
            self.items = output;
        }
        self.record(turn);
        let reason = response
            .incomplete_details
            .and_then(|details| details.reason);
        turn.finish = match response.status.unwrap_or(marker) {
            status @ ("failed" | "cancelled" | "queued" | "in_progress") => {
                return Err(ProviderError::new(
                    ErrorKind::Retryable,
                    format!("the response ended as `{status}`"),
                ));
            }
            _ if self.refused || reason == Some("content_filter") => Finish::Refused,
            "incomplete" => Finish::CutOff,
            _ if turn.calls.len() < self.calls_begun => {
                return Err(ProviderError::new(
                    ErrorKind::Retryable,
                    "the stream began a call and never finished it",
                ));
            }
            "completed" => turn.finish.clone(),
            other => Finish::Other(other.into()),
        };
        Ok(())
    }

    fn record(&mut self, turn: &mut Turn<'_>) {
        let (mut parts, mut text, mut reasoning) = (Vec::new(), String::new(), String::new());
        for mut item in std::mem::take(&mut self.items) {
            match string(&item, "type") {
                "message" => {
                    let start = text.len();
                    text.extend(strings(&item, "content", "text"));
                    for refusal in strings(&item, "content", "refusal") {
                        self.refused = true;
                        text.push_str(refusal);
                    }
                    item.retain(|name, value| {
                        !value.is_null() && matches!(name.as_str(), "id" | "status" | "phase")
                    });
                    parts.extend(
                        (text.len() > start).then(|| layout::text(text.len() - start, item)),
                    );
                }
                "function_call" => {
                    let position =
                        turn.open_call(Some(string(&item, "call_id")), Some(string(&item, "name")));
                    turn.calls[position].arguments = item
                        .get("arguments")
                        .map(json_text)
                        .unwrap_or_default()
                        .into();
                    if string(&item, "status") == "incomplete" {
                        turn.finish = Finish::CutOff;
                    }
                    item.retain(|name, value| !value.is_null() && name == "id");
                    parts.push(layout::call(position, item));
                }
                kind => {
                    if kind == "reasoning" {
                        reasoning.extend(
                            strings(&item, "summary", "text")
                                .chain(strings(&item, "content", "text")),
                        );
                    }
                    parts.push(layout::other(item));
                }
            }
        }
        // What no item records is kept as it was streamed.
        let text = if text.is_empty() {
            turn.text.clone()
        } else {
            text
        };
        let reasoning = if turn.reasoning.is_empty() {
            reasoning
        } else {
            turn.reasoning.clone()
        };
        turn.settle(&reasoning, &text);
        turn.opaque = (!parts.is_empty()).then(|| json!({"items": parts}));
    }
}

/// The `field` of each entry in the item's `list`.
fn strings<'a>(
    item: &'a JsonObject,
    list: &str,
    field: &'a str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    item.get(list)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(move |part| part[field].as_str())
}

impl Decoder for Reader {
    fn frame(&mut self, frame: Value, turn: &mut Turn<'_>) -> Result<Progress, ProviderError> {
        let delta = || read::<Option<&str>>(&frame["delta"]).map(Option::unwrap_or_default);
        match frame["type"]
            .as_str()
            .and_then(|kind| kind.strip_prefix("response."))
        {
            None if frame.get("output").is_some() => self.end(read(&frame)?, "completed", turn)?,
            Some(marker @ ("completed" | "incomplete" | "failed")) => {
                self.end(
                    read::<Option<_>>(&frame["response"])?.unwrap_or_default(),
                    marker,
                    turn,
                )?;
            }
            Some("created") => turn.name_model(frame["response"]["model"].as_str()),
            Some("output_item.added") => {
                self.calls_begun += usize::from(frame["item"]["type"] == "function_call")
            }
            Some("output_item.done") => self.items.push(read(&frame["item"])?),
            Some("output_text.delta") => turn.add_text(delta()?),
            Some("refusal.delta") => {
                self.refused = true;
                turn.add_text(delta()?);
            }
            Some("reasoning_summary_text.delta" | "reasoning_text.delta") => {
                turn.add_reasoning(delta()?)
            }
            Some("function_call_arguments.delta") => turn.show(Delta::Arguments(delta()?)),
            _ => {}
        }
        Ok(if self.ended {
            Progress::End
        } else {
            Progress::More
        })
    }

    fn finish(&mut self, _: bool, _: &mut Turn<'_>) -> Result<bool, ProviderError> {
        Ok(self.ended)
    }
}
