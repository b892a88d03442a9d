//! What the examples share.

mod flags;

use std::process::ExitCode;

pub use flags::ToolFlags;

/// The result of anything that an example does.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Prints why an example could not start, and gives the exit status 2.
pub fn fail(error: impl std::fmt::Display) -> ExitCode {
    eprintln!("error: {error}");
    ExitCode::from(2)
}
