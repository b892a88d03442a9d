//! The store and the sink on real servers, which each test starts and stops.

mod contract;
mod listing;
mod lost_answers;
mod migrations;
mod outages;
#[path = "../support/port.rs"]
mod port;
mod proxy;
mod replicas;
mod runs;
#[path = "../support/postgres.rs"]
mod server;
mod support;
mod tls;
