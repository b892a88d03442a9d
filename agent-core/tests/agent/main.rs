//! The loop, through the public API.

mod approvals;
mod arguments;
mod audit;
mod calls;
mod chain;
mod context;
mod crash;
mod journal;
mod limits;
mod outcomes;
mod output;
mod support;
mod updates;
mod wrappers;
