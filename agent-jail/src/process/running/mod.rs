//! A command that has started: its processes, its streams and its end.

pub mod child;
pub mod egress;
pub mod exit;
pub mod leader;
pub mod members;
#[cfg(target_os = "linux")]
pub mod namespace;
mod output;
pub mod processes;
#[cfg(target_os = "linux")]
pub mod procfs;
pub mod streams;
pub mod tree;
