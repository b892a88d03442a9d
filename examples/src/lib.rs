//! What the examples share.

mod agent_flags;
mod chat_flags;
mod flags;
#[cfg(any(test, doctest))]
mod manual;

use std::process::ExitCode;

use agent_core::text::printable;
pub use agent_flags::AgentFlags;
use agent_jail::process::{Report, Sandbox, SandboxBuilder, SandboxError};
pub use chat_flags::{ChatFlags, out_of_reach, store_in, wait_for_mcp_servers};
pub use flags::ToolFlags;

/// The result of anything that an example does.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A sandbox with the user's toolchains. It accepts the baseline tier, and prints what that lacks.
pub fn sandbox(builder: SandboxBuilder) -> std::result::Result<Sandbox, SandboxError> {
    let sandbox = lenient(builder).build()?;
    print_gaps(sandbox.report());
    Ok(sandbox)
}

fn lenient(builder: SandboxBuilder) -> SandboxBuilder {
    builder.toolchains_from_env().accept_baseline()
}

fn print_gaps(report: &Report) {
    report.gaps().for_each(|gap| eprintln!("sandbox: {gap}"));
}

/// A cost in dollars, of which only `known_usd` may be known.
pub fn cost(known_usd: f64, is_complete: bool) -> String {
    match (is_complete, known_usd) {
        (true, _) => format!("${known_usd:.4}"),
        (false, 0.0) => "cost unknown".into(),
        (false, _) => format!("at least ${known_usd:.4}"),
    }
}

/// Prints why an example could not start, and gives the exit status 2.
pub fn fail(error: impl std::fmt::Display) -> ExitCode {
    eprintln!("error: {}", printable(&error.to_string()));
    ExitCode::from(2)
}
