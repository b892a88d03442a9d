use std::borrow::Cow;

use agent_core::event::Event;

/// An event, with the record that it came from.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Mapped {
    /// The event. It has no time if its record had no valid one.
    pub event: Event,
    /// The kind of record, such as `assistant:tool_use`.
    pub record_type: Cow<'static, str>,
    /// The record's number in its file, from 1. Blank lines are not numbered.
    pub line: u64,
}
