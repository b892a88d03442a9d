//! Anthropic Messages.
//!
//! A turn's opaque data is the [layout](super::layout) of its `blocks`, and the `prompt` digest that its
//! thinking is bound to.

mod reply;
mod request;

use sha2::{Digest, Sha256};

pub(super) use reply::Reader;
pub(super) use request::encode;

use super::Call;

/// Stands for the system prompt and tools. Thinking that was signed under others is refused.
fn prompt_digest(call: &Call<'_>) -> String {
    let tools: Vec<_> = call
        .request
        .tools
        .iter()
        .map(super::schema::Function::new)
        .collect();
    let prompt = serde_json::to_vec(&(call.system(), tools)).unwrap_or_default();
    Sha256::digest(prompt)[..12]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
