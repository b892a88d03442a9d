//! The servers that a user has configured, in the `mcpServers` JSON that MCP clients share.

mod document;
mod entry;
mod fields;
mod list;
mod names;
pub(super) mod secrets;
mod variables;

pub use entry::ServerEntry;
pub(super) use entry::{Program, Target};
pub use list::{McpConfig, McpConfigError};
pub use variables::Variables;
