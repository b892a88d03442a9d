//! Tools that let an agent work in a jailed directory.
#![forbid(unsafe_code)]

#[cfg(feature = "command")]
pub mod command;
pub mod config;
#[cfg(feature = "fetch")]
pub mod fetch;
#[cfg(feature = "files")]
pub mod files;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod protocol;
