//! One typed account of what an agent is doing, whichever agent it is.
//!
//! An [`Event`] is one step. A [`StatusMachine`] reduces events to the present [`Status`]. An
//! [`EnvelopeBuilder`] wraps both in the `tinyplace.harness.session.v2` wire format, and at the other end
//! [`Envelope::parse`] and [`SessionView`] turn that back into something to show.
//!
//! ```
//! use std::time::SystemTime;
//!
//! use agent_core::event::{Envelope, EnvelopeBuilder, Event, SessionView, State};
//! use agent_core::text::Redactor;
//!
//! let input = serde_json::json!({ "command": "ls" });
//! let call = Event::tool_call(&Redactor::new(), "c1", "run_shell", input);
//! let sent = EnvelopeBuilder::new("my-agent").wrap(call, "loop", SystemTime::now()).to_json();
//!
//! let mut view = SessionView::new();
//! view.apply(&Envelope::parse(sent.as_bytes())?);
//! assert_eq!((view.status, view.current_task.as_str()), (State::RunningTool, "run_shell: ls"));
//! # Ok::<(), agent_core::event::EnvelopeError>(())
//! ```

mod builder;
mod display;
mod envelope;
mod kind;
mod parse;
mod record;
mod scrub;
mod status;
mod tool;
mod view;
mod wire;

pub use builder::{BucketUnit, EnvelopeBuilder, ScopeKind};
pub use envelope::{Bucket, Envelope, Harness, Scope, Source, V1Message};
pub use kind::{EventKind, Phase, PromptSource, Role, State, Status};
pub use parse::{EnvelopeError, MAX_ENVELOPE_BYTES, mend_surrogates};
pub use record::Event;
pub use scrub::MAX_PAYLOAD_BYTES;
pub use status::StatusMachine;
pub use tool::ToolKind;
pub use view::{FeedEntry, SessionView, ToolEntry};
