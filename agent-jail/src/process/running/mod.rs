//! A command that has started: its processes, its streams and its end.

pub mod child;
pub mod egress;
#[cfg(target_os = "linux")]
pub mod namespace;
pub mod tree;
