//! Conversations and hooks, through the public API.

mod approvals;
mod budget;
mod compaction;
mod crash;
mod hooks;
mod outside;
mod rewind;
mod size;
mod steering;
mod storage;
mod support;
mod tasks;

// What `outside` needs besides the public API: a version number, and a way off the runtime's threads.
#[allow(dead_code)]
#[path = "../../src/stored/mod.rs"]
mod stored;
