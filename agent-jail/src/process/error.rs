//! Why a sandbox or a command was refused.

use std::io;
use std::path::{Path, PathBuf};

use super::program::ProgramError;
use super::report::Finding;

/// Why a sandbox could not be built, or a command could not be started in it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SandboxError {
    /// This system has no sandbox to offer.
    #[error(
        "commands cannot be sandboxed here: {0}. Use Linux 5.19 or later on x86-64 or AArch64 with Landlock \
         enabled (`lsm=landlock,...`), or offer no command tools; the file tools need no sandbox"
    )]
    Unsupported(String),
    /// Guarantees are missing that the host did not accept.
    #[error(
        "the sandbox lacks guarantees on this machine. Remove the cause, or accept each gap with \
         `SandboxBuilder::accept` (`accept_container` takes the two of a container, and `accept_baseline` those \
         of a machine with neither namespaces nor a broker):{}",
        .0.iter().map(|gap| format!("\n- {gap}")).collect::<String>()
    )]
    Unenforced(Vec<Finding>),
    /// The spec has an allowlist and there is neither a network namespace nor a broker to enforce it. This cannot be accepted.
    #[error(
        "a network allowlist cannot be enforced: {0}. Remove the cause, or set the network to none"
    )]
    AllowlistUnenforceable(String),
    /// A path cannot be used as asked.
    #[error("cannot use {} in the sandbox: {reason}", path.display())]
    #[non_exhaustive]
    Path {
        /// The path.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// A limit, argument or variable is malformed.
    #[error("{0}")]
    Invalid(String),
    /// The program may not be run.
    #[error(transparent)]
    Program(#[from] ProgramError),
    /// The operating system refused a step.
    #[error("could not {step}: {cause}")]
    #[non_exhaustive]
    Os {
        /// What was being done.
        step: String,
        /// The system's answer.
        cause: io::Error,
    },
}

impl SandboxError {
    pub(super) fn path(path: &Path, reason: impl ToString) -> Self {
        Self::Path {
            path: path.to_owned(),
            reason: reason.to_string(),
        }
    }

    /// Makes the argument of a `map_err`.
    pub(super) fn os<E: Into<io::Error>>(step: &str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Os {
            step: step.to_owned(),
            cause: cause.into(),
        }
    }
}
