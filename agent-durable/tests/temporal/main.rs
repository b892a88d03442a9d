//! Runs on a real Temporal server, which each test starts for itself.

mod control;
mod faults;
mod history;
#[path = "../support/postgres.rs"]
mod postgres;
mod processes;
mod runs;
mod support;
#[path = "../support/temporal.rs"]
mod temporal;
