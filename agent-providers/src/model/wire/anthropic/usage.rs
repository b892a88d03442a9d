use agent_core::message::JsonObject;
use agent_core::provider::Usage;
use serde_json::Value;

use crate::model::wire::Bill;
use crate::model::wire::bill::count;

/// The `usage` of a reply so far.
#[derive(Default)]
pub(super) struct Counts(JsonObject);

impl Counts {
    /// Each event gives running totals, so a count replaces the one before it.
    pub fn update(&mut self, usage: &Value) {
        let stated = usage
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null());
        self.0
            .extend(stated.map(|(name, value)| (name.clone(), value.clone())));
    }

    pub fn write_to(self, model: Option<&str>, bill: &mut Bill) {
        let counts = Value::Object(self.0);
        if bill
            .count(
                count(&counts["input_tokens"]),
                count(&counts["output_tokens"]),
            )
            .is_none()
        {
            return;
        }
        // The top level counts the model's own messages, and not other steps, such as the server's compaction.
        let steps = counts["iterations"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        let is_message =
            |step: &&Value| step["type"] == "message" || step["type"] == "fallback_message";
        let (messages, others): (Vec<_>, Vec<_>) = steps.iter().partition(is_message);
        let total = |path: &str| {
            let at = |part: &Value| part.pointer(path).and_then(count).unwrap_or(0);
            let sum = |steps: &[&Value]| {
                steps
                    .iter()
                    .map(|step| at(step))
                    .fold(0, u64::saturating_add)
            };
            at(&counts).max(sum(&messages)).saturating_add(sum(&others))
        };
        let read = total("/cache_read_input_tokens");
        let written = total("/cache_creation_input_tokens");
        // The input count leaves out what the cache read or wrote.
        let input = total("/input_tokens")
            .saturating_add(read)
            .saturating_add(written);
        let mut usage = Usage::new(input, total("/output_tokens"));
        usage.cached_input_tokens = read;
        usage.cache_write_tokens = written;
        usage.reasoning_tokens = total("/output_tokens_details/thinking_tokens");
        bill.usage = Some(usage);
        bill.hour_cache_writes = total("/cache_creation/ephemeral_1h_input_tokens");
        bill.has_surcharge = counts["speed"] == "fast"
            || counts["inference_geo"] == "us"
            || total("/server_tool_use/web_search_requests") > 0
            || steps
                .iter()
                .any(|step| step["model"].is_string() && step["model"].as_str() != model);
    }
}
