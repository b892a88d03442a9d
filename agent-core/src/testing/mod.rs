//! Providers for a host's own tests: one that follows a script, and one that replays a real exchange.

mod replay;
mod scripted;

pub use replay::{Recorder, Replay};
pub use scripted::{ScriptedProvider, SeenRequest};

use crate::provider::{Delta, ModelInfo, OnDelta, Reply};

/// Streams a finished reply word by word, as a server would have.
fn stream(reply: &Reply, on_delta: OnDelta<'_>) {
    reply
        .message
        .reasoning
        .split_inclusive(' ')
        .for_each(|word| on_delta(Delta::Reasoning(word)));
    reply
        .message
        .text
        .split_inclusive(' ')
        .for_each(|word| on_delta(Delta::Text(word)));
}

fn test_double(name: &str) -> ModelInfo {
    ModelInfo {
        test_double: true,
        ..ModelInfo::new(name, name)
    }
}
