//! Reads JSON-RPC messages within a bound, and makes an error of each one that cannot be read.
//!
//! The protocols' own readers pass over such a message in silence, which leaves its sender waiting.

mod lines;
mod message;

pub(crate) use lines::Lines;
pub(crate) use message::Refusal;
#[cfg(feature = "mcp-server-http")]
pub(crate) use message::parse;
