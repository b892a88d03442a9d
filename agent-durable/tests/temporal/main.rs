//! Runs on a real Temporal server, which each test starts for itself.

mod connecting;
mod control;
mod faults;
mod history;
mod lifecycle;
#[path = "../support/port.rs"]
mod port;
#[path = "../support/postgres.rs"]
mod postgres;
mod processes;
mod runs;
mod support;
#[path = "../support/temporal.rs"]
mod temporal;
