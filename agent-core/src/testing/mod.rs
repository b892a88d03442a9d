//! For a host's own tests: a provider that follows a script, one that replays a real exchange, and checks for stores
//! and audit sinks.

mod fingerprint;
mod replay;
mod scripted;
mod sink;
mod store;

pub use replay::{Recorder, Replay};
pub use scripted::{ScriptedProvider, SeenRequest};
pub use sink::{SinkFault, check_sink};
pub use store::{StoreFault, check_store};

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
