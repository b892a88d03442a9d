//! Reads JSON-RPC messages within a bound, for the MCP client, the MCP server and ACP.
//!
//! The protocols' own readers pass over a message that they cannot read, which leaves one side waiting.

mod buffer;
mod envelope;
mod lines;
#[cfg(any(feature = "acp", feature = "mcp-server"))]
mod refusal;

#[cfg(feature = "mcp-http")]
pub(crate) use buffer::MessageBuffer;
#[cfg(any(feature = "mcp", feature = "mcp-server-http"))]
pub(crate) use buffer::RawMessage;
#[cfg(feature = "mcp")]
pub(crate) use envelope::Envelope;
pub(crate) use lines::Lines;
#[cfg(any(feature = "acp", feature = "mcp-server"))]
pub(crate) use refusal::{Refusal, id_of, parse};
