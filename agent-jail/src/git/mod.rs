//! Reads git's files. Git itself is never run, so neither is any hook, filter or monitor of a repository.

pub mod config;
pub mod index;
pub mod index_file;
pub mod repository;
mod syntax;

#[cfg(feature = "process")]
pub use syntax::{Setting, parse, print};
