//! What the examples share.

mod flags;
#[cfg(any(test, doctest))]
mod manual;

use std::process::ExitCode;

use agent_jail::process::{Sandbox, SandboxBuilder, SandboxError};
pub use flags::ToolFlags;

/// The result of anything that an example does.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A sandbox with the user's toolchains. It accepts the baseline tier, and prints what that lacks.
pub fn sandbox(builder: SandboxBuilder) -> std::result::Result<Sandbox, SandboxError> {
    let sandbox = builder.toolchains_from_env().accept_baseline().build()?;
    sandbox
        .report()
        .gaps()
        .for_each(|gap| eprintln!("sandbox: {gap}"));
    Ok(sandbox)
}

/// Prints why an example could not start, and gives the exit status 2.
pub fn fail(error: impl std::fmt::Display) -> ExitCode {
    eprintln!("error: {error}");
    ExitCode::from(2)
}
