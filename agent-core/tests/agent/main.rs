//! The loop, through the public API.

mod approvals;
mod arguments;
mod audit;
mod calls;
mod chain;
mod context;
mod crash;
mod determinism;
mod granted;
mod journal;
mod limits;
mod outcomes;
mod output;
mod own_loop;
mod policies;
mod recovery;
mod search;
mod secrets;
mod shared_log;
mod sources;
mod steps;
mod store;
mod support;
mod tool_context;
mod updates;
mod wrappers;
