//! The network policy. Nothing here connects anywhere but to servers of its own on loopback.
#![cfg(feature = "net")]

mod addresses;
#[cfg(feature = "process")]
mod commands;
mod patterns;
mod policy;
mod resolving;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    }
}
