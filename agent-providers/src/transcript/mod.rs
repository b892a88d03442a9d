//! Reads the sessions of Claude Code, Codex and Gemini CLI as [`agent_core::event`]s.
//!
//! Each layer is useful alone. A [`Mapper`] turns bytes into events. A [`Relay`] adds the status and wraps
//! both in envelopes. A [`Tailer`] feeds a relay from a growing file.
//!
//! ```
//! use agent_core::text::Redactor;
//! use agent_providers::transcript::{Format, Mapper};
//!
//! let line = br#"{"type":"user","message":{"role":"user","content":"Fix the build."}}"#;
//! let mapped = Mapper::new(Format::Claude, Redactor::new()).push_last(line);
//! assert_eq!(mapped[0].event.to_string(), "prompt: Fix the build.");
//! ```

mod claude;
mod codex;
mod context;
mod dialect;
mod format;
mod gemini;
mod json;
mod mapped;
mod mapper;
mod position;
pub(crate) mod records;
mod relay;
mod tailer;
mod timers;

pub use format::{Format, UnknownFormat};
pub use mapped::Mapped;
pub use mapper::{Counts, Mapper};
pub use position::Position;
pub use relay::Relay;
pub use tailer::{Batch, TailError, Tailer};
pub use timers::Timers;
