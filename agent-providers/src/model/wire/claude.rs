//! What Claude takes, whichever protocol carries the request.

use agent_core::message::AssistantMessage;
use agent_core::provider::ProviderError;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::error::unsupported;
use super::tools::Function;
use super::{Call, schema};
use crate::model::Effort;

const LEAST_THINKING_TOKENS: u32 = 1024;
const MOST_OPTIONAL_FIELDS: usize = 24;
const MOST_UNIONS: usize = 16;

/// The `thinking` and `output_config` that come nearest to the host's effort on this model.
pub(super) fn thinking(call: &Call<'_>, max_tokens: u32) -> Result<Value, ProviderError> {
    let Some(effort) = call.options.effort else {
        return Ok(json!({}));
    };
    let version = call.name.version("claude");
    let is_before = |release| version.is_some_and(|version| version < release);
    let always_thinks = call.name.has("fable")
        || call.name.has("mythos")
        || (version >= Some((5, 5)) && !call.name.has("haiku"));
    let level = match effort {
        Effort::None if !always_thinks => return Ok(json!({"thinking": {"type": "disabled"}})),
        _ if is_before((3, 7)) => {
            return Err(unsupported(format!(
                "{} cannot reason: set no effort",
                call.model
            )));
        }
        _ if is_before((4, 6)) => return budgeted(effort, max_tokens),
        Effort::None | Effort::Minimal => Effort::Low,
        Effort::XHigh if is_before((4, 7)) => Effort::High,
        level => level,
    };
    Ok(json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": level}}))
}

/// Older models take a number of tokens, which must leave room for the answer.
fn budgeted(effort: Effort, max_tokens: u32) -> Result<Value, ProviderError> {
    if max_tokens <= LEAST_THINKING_TOKENS {
        return Err(unsupported(format!(
            "this model needs a cap above {LEAST_THINKING_TOKENS} tokens to reason: raise it, or set no effort"
        )));
    }
    let tokens = effort
        .thinking_tokens()
        .min(max_tokens / 4 * 3)
        .max(LEAST_THINKING_TOKENS);
    Ok(json!({"thinking": {"type": "enabled", "budget_tokens": tokens}}))
}

/// The schema of the answer, if the server can hold a reply to it.
pub(super) fn output_schema(call: &Call<'_>) -> Option<Value> {
    let closed = schema::closed(call.output_schema?)?;
    let is_too_old = call
        .name
        .version("claude")
        .is_some_and(|version| version < (4, 5));
    let is_simple = closed.optional_fields <= MOST_OPTIONAL_FIELDS && closed.unions <= MOST_UNIONS;
    (is_simple && !is_too_old).then_some(closed.schema)
}

/// A hash of the system prompt and tools. The server refuses thinking that was signed under different ones.
pub(super) fn prompt_digest<'c>(call: &'c Call<'_>) -> &'c str {
    call.prompt_digest.get_or_init(|| {
        let tools: Vec<_> = call.request.tools.iter().map(Function::new).collect();
        let prompt = serde_json::to_vec(&(call.system(), tools)).unwrap_or_default();
        hex::encode(&Sha256::digest(prompt)[..12])
    })
}

/// Whether the thinking of `turn` was signed under this request's prompt and history.
pub(super) fn is_still_signed(call: &Call<'_>, turn: &AssistantMessage) -> bool {
    let is_history_same = turn
        .opaque
        .as_ref()
        .is_some_and(|opaque| !opaque.prefix_changed());
    is_history_same
        && call
            .own_data(turn)
            .is_some_and(|own| own["prompt"] == prompt_digest(call))
}
