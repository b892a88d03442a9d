//! What a reply says that it used and cost. A count that makes no sense is unknown, and never fails the reply.

use agent_core::provider::Usage;
use serde_json::Value;

/// xAI counts in these parts of a dollar.
const TICKS_IN_A_DOLLAR: f64 = 1e10;

#[derive(Default)]
pub(in crate::model) struct Bill {
    pub usage: Option<Usage>,
    /// A count is missing, or the total is more than the counts, so `usage` is too low.
    pub is_partial: bool,
    /// The part of the cache writes that is kept for an hour.
    pub hour_cache_writes: u64,
    pub stated_cost: Option<f64>,
    /// More than the standard rates of this model's tokens was charged, as for a faster tier or a web search.
    pub has_surcharge: bool,
}

impl Bill {
    /// Replaces the usage, and returns it for the details. With neither count, it stays as it was.
    pub(super) fn count(&mut self, input: Option<u64>, output: Option<u64>) -> Option<&mut Usage> {
        input.or(output)?;
        self.is_partial = input.is_none() || output.is_none();
        Some(
            self.usage
                .insert(Usage::new(input.unwrap_or(0), output.unwrap_or(0))),
        )
    }

    /// Reads a chunk or a response of either OpenAI protocol, in every server's spelling.
    pub(super) fn read_openai(&mut self, reply: &Value, is_gemini: bool) {
        let counts = match &reply["usage"] {
            Value::Null => &reply["x_groq"]["usage"],
            counts => counts,
        };
        self.has_surcharge |= matches!(reply["service_tier"].as_str(), Some("priority" | "fast"));
        self.stated_cost = stated_cost(counts, reply).or(self.stated_cost);
        if counts.is_null() {
            return;
        }
        let at = |path: &&str| count(path.split('.').try_fold(counts, Value::get)?);
        let highest = |paths: &[&str]| paths.iter().filter_map(at).max();
        let input = highest(&["prompt_tokens", "input_tokens"]);
        let Some(usage) = self.count(input, highest(&["completion_tokens", "output_tokens"]))
        else {
            return;
        };
        let part = |paths: &[&str]| highest(paths).unwrap_or(0);
        usage.cached_input_tokens = part(&[
            "prompt_tokens_details.cached_tokens",
            "input_tokens_details.cached_tokens",
            "prompt_cache_hit_tokens",
            "num_cached_tokens",
            "cached_tokens",
        ]);
        usage.cache_write_tokens = part(&[
            "prompt_tokens_details.cache_write_tokens",
            "input_tokens_details.cache_write_tokens",
            "cache_creation_input_tokens",
        ]);
        usage.reasoning_tokens = part(&[
            "completion_tokens_details.reasoning_tokens",
            "output_tokens_details.reasoning_tokens",
            "reasoning_tokens",
        ]);
        // Some servers leave reasoning out of the output, which shows in the total or in the sizes of the two.
        let surplus = part(&["total_tokens"]).saturating_sub(usage.total_tokens());
        let left_out = match surplus {
            0 if usage.reasoning_tokens > usage.output_tokens => usage.reasoning_tokens,
            _ if input.is_some() && (is_gemini || usage.reasoning_tokens > 0) => surplus,
            _ => 0,
        };
        usage.output_tokens = usage.output_tokens.saturating_add(left_out);
        usage.reasoning_tokens = usage.reasoning_tokens.max(left_out);
        self.is_partial |= surplus > left_out;
    }
}

/// A count of tokens, which some servers write as a float or a string.
pub(super) fn count(value: &Value) -> Option<u64> {
    value
        .as_u64()
        .or_else(|| amount(value).map(|count| count.ceil() as u64))
}

fn amount(value: &Value) -> Option<f64> {
    let amount = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    (amount.is_finite() && amount >= 0.0).then_some(amount)
}

fn stated_cost(counts: &Value, reply: &Value) -> Option<f64> {
    if let Some(cost) = amount(&counts["cost"]) {
        // With the user's own key, OpenRouter's figure is only its fee.
        let upstream = amount(&counts["cost_details"]["upstream_inference_cost"]);
        return match counts["is_byok"].as_bool() {
            Some(true) => Some(cost + upstream?),
            _ if cost == 0.0 => upstream.or(Some(cost)),
            _ => Some(cost),
        };
    }
    // One of Venice's credits is worth a dollar.
    let venice = |cost: &Value| {
        [&cost["usd"], &cost["diem"]]
            .into_iter()
            .filter_map(amount)
            .reduce(|a, b| a + b)
    };
    amount(&counts["cost"]["total_cost"])
        .or_else(|| Some(amount(&counts["cost_in_usd_ticks"])? / TICKS_IN_A_DOLLAR))
        .or_else(|| amount(&counts["estimated_cost"]))
        .or_else(|| venice(&reply["cost"]))
        .or_else(|| venice(&counts["cost"]))
}
