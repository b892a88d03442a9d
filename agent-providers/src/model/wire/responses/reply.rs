use std::collections::HashMap;

use agent_core::message::JsonObject;
use agent_core::provider::{Delta, ErrorKind, ProviderError};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::wire::Turn;
use crate::model::wire::assembly::{Piece, json_text};
use crate::model::wire::decoder::{Decoder, Progress, read};
use crate::model::wire::layout::{self, string};

#[derive(Default, Deserialize)]
struct Whole<'a> {
    model: Option<&'a str>,
    status: Option<&'a str>,
    incomplete_details: Option<Incomplete<'a>>,
    output: Option<Vec<JsonObject>>,
}

#[derive(Deserialize)]
struct Incomplete<'a> {
    reason: Option<&'a str>,
}

/// The finished items make up the reply. The events of a stream only fill in what those lack.
#[derive(Default)]
pub(in crate::model::wire) struct Reader {
    items: Vec<JsonObject>,
    calls: Vec<StreamedCall>,
    /// Each call's place in `calls`, under every name that an event may give it.
    places: HashMap<String, usize>,
    ended: bool,
}

/// A call as put together from the events of a stream.
struct StreamedCall {
    item: JsonObject,
    arguments: String,
    is_done: bool,
}

impl Reader {
    fn begin(&mut self, frame: &Value) -> Result<(), ProviderError> {
        let names = [
            &frame["item"]["id"],
            &frame["item"]["call_id"],
            &frame["output_index"],
        ];
        let names = names.into_iter().filter(|name| !name.is_null());
        self.places
            .extend(names.map(|name| (name.to_string(), self.calls.len())));
        self.calls.push(StreamedCall {
            item: read(&frame["item"])?,
            arguments: String::new(),
            is_done: false,
        });
        Ok(())
    }

    /// The call that an event about arguments is for.
    fn streamed_call(&mut self, frame: &Value) -> Option<&mut StreamedCall> {
        let named = ["item_id", "output_index"]
            .iter()
            .find_map(|name| self.places.get(&frame[name].to_string()));
        let place = named.copied().or(self.calls.len().checked_sub(1))?;
        self.calls.get_mut(place)
    }

    /// Fills in arguments that a finished item lacks from its events, and adds streamed calls that have no item.
    fn complete_calls(&mut self) {
        let mut streamed: Vec<_> = self.calls.drain(..).map(Some).collect();
        let recorded = self
            .items
            .iter_mut()
            .filter(|item| string(item, "type") == "function_call");
        for (position, item) in recorded.enumerate() {
            let place = ["id", "call_id"]
                .iter()
                .find_map(|&name| self.places.get(&item.get(name)?.to_string()));
            let call = streamed
                .get_mut(place.copied().unwrap_or(position))
                .and_then(Option::take);
            let lacks_arguments = matches!(
                &*item.get("arguments").map(json_text).unwrap_or_default(),
                "" | "{}"
            );
            if let Some(call) = call.filter(|call| lacks_arguments && !call.arguments.is_empty()) {
                item.insert("arguments".into(), call.arguments.into());
            }
        }
        for mut call in streamed.into_iter().flatten() {
            if call.is_done {
                call.item.insert("arguments".into(), call.arguments.into());
                self.items.push(call.item);
            } else {
                self.calls.push(call);
            }
        }
    }

    fn end(
        &mut self,
        frame: &Value,
        marker: &str,
        turn: &mut Turn<'_>,
    ) -> Result<(), ProviderError> {
        let response = read::<Option<Whole>>(frame)?.unwrap_or_default();
        self.ended = true;
        turn.set_model(response.model);
        turn.bill.read_openai(frame, false);
        // Some gateways leave `output` empty, and others send no item events.
        if let Some(output) = response
            .output
            .filter(|output| output.len() > self.items.len())
        {
            self.items = output;
        }
        self.complete_calls();
        self.record(turn);
        let status = response.status.unwrap_or(marker);
        turn.ending.add_reason(status);
        turn.ending.add_reason(
            response
                .incomplete_details
                .and_then(|details| details.reason)
                .unwrap_or_default(),
        );
        if status != "incomplete" && !self.calls.is_empty() {
            return Err(ProviderError::new(
                ErrorKind::Retryable,
                "the stream began a call and never finished it",
            ));
        }
        Ok(())
    }

    fn record(&mut self, turn: &mut Turn<'_>) {
        let mut parts = Vec::new();
        let mut text = String::new();
        let mut reasoning = String::new();
        for mut item in std::mem::take(&mut self.items) {
            match string(&item, "type") {
                "message" => {
                    let start = text.len();
                    text.extend(strings(&item, "content", "text"));
                    for refusal in strings(&item, "content", "refusal") {
                        turn.ending.refuse();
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
                    let position = turn.calls.add_whole(Piece {
                        id: string(&item, "call_id"),
                        name: string(&item, "name"),
                        arguments: &item.get("arguments").map(json_text).unwrap_or_default(),
                        ..Piece::default()
                    });
                    if string(&item, "status") == "incomplete" {
                        turn.ending.cut_off();
                    }
                    item.retain(|name, value| !value.is_null() && name == "id");
                    parts.extend(position.map(|position| layout::call(position, item)));
                }
                kind => {
                    turn.bill.has_surcharge |= kind.ends_with("_call");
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
        turn.set_content(&reasoning, &text);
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
            None if frame.get("output").is_some() => self.end(&frame, "completed", turn)?,
            Some(marker @ ("completed" | "incomplete" | "failed")) => {
                self.end(&frame["response"], marker, turn)?;
            }
            Some("created") => turn.set_model(frame["response"]["model"].as_str()),
            Some("output_item.added") if frame["item"]["type"] == "function_call" => {
                self.begin(&frame)?
            }
            Some("output_item.done") => self.items.push(read(&frame["item"])?),
            Some("output_text.delta") => turn.add_text(delta()?),
            Some("refusal.delta") => {
                turn.ending.refuse();
                turn.add_text(delta()?);
            }
            Some("reasoning_summary_text.delta" | "reasoning_text.delta") => {
                turn.add_reasoning(delta()?)
            }
            Some("function_call_arguments.delta") => {
                turn.emit(Delta::Arguments(delta()?));
                if let Some(call) = self.streamed_call(&frame) {
                    call.arguments.push_str(delta()?);
                }
            }
            Some("function_call_arguments.done") => {
                if let Some(call) = self
                    .streamed_call(&frame)
                    .filter(|_| !frame["arguments"].is_null())
                {
                    call.arguments = json_text(&frame["arguments"]).into();
                    call.is_done = true;
                }
            }
            Some("output_text.done") if turn.text.is_empty() => {
                turn.add_text(frame["text"].as_str().unwrap_or_default())
            }
            _ => {}
        }
        Ok(if self.ended {
            Progress::End
        } else {
            Progress::More
        })
    }

    fn finish(&mut self, _: bool, _: &mut Turn<'_>) -> bool {
        self.ended
    }
}
