//! Sub-agents, from outside the crate.

mod approvals;
mod authority;
mod budget;
mod conversations;
mod crash;
mod limits;
mod own_loop;
mod support;
mod updates;
