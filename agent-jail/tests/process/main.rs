//! The sandbox, on real processes. Every victim is a canary that the test itself made.
#![cfg(all(feature = "process", target_os = "linux"))]

mod allocation;
mod broker;
mod calls;
mod egress;
mod git;
mod guarantees;
mod lifetime;
mod limits;
mod paths;
mod planted;
mod programs;
mod secrets;
mod sessions;
mod spec;
mod starting;
mod support;
mod tiers;
mod traps;
mod trial;
