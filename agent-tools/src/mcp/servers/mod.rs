//! Starts the servers of a configuration side by side, and offers their tools as one source.

mod builder;
mod failure;
mod group;
mod installation;
mod launch;
mod program;

pub use builder::McpServersBuilder;
pub use failure::ServerFailure;
pub use group::McpServers;
