//! What each protocol implements in order to read replies.

use agent_core::provider::ProviderError;
use serde::Deserialize;
use serde_json::Value;

use super::Turn;
use super::error::unreadable;

/// Reads one protocol's replies. A reply that is not streamed is a stream of one frame.
pub(super) trait Decoder: Send {
    fn frame(&mut self, frame: Value, turn: &mut Turn<'_>) -> Result<Progress, ProviderError>;

    /// Completes the turn once nothing more will come, and says whether the reply had ended.
    /// `done` is set if the stream closed with `[DONE]`.
    fn finish(&mut self, done: bool, turn: &mut Turn<'_>) -> bool;
}

#[derive(PartialEq)]
pub(super) enum Progress {
    More,
    End,
}

/// Reads a frame, or a part of one, as the type that the protocol promises.
pub(super) fn read<'a, T: Deserialize<'a>>(frame: &'a Value) -> Result<T, ProviderError> {
    T::deserialize(frame).map_err(|error| unreadable(format!("{error}, in {frame}")))
}
