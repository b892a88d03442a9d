//! Missions, on real files and real programs.
#![cfg(feature = "missions")]

mod built_in;
mod ceiling;
mod changes;
mod checks;
mod claude_cli;
mod claude_code;
mod codex;
mod conformance;
mod manifests;
mod media;
mod programs;
mod receipts;
mod registry;
mod runner;
mod support;
