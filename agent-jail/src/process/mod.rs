//! Runs programs inside a kernel sandbox, with no helper executable.
//!
//! A [`SandboxSpec`] says what commands may reach. A [`Sandbox`] enforces it, and its [`Report`] lists
//! each [`Guarantee`] as enforced or not: one that is missing fails construction unless the host
//! accepted it by name. A [`Command`] names a trusted [`Program`] and becomes a [`Child`]. In a
//! [`Session`], commands share a network and may leave processes running.
//!
//! ```no_run
//! use agent_jail::fs::Jail;
//! use agent_jail::process::{Command, Sandbox, Trust};
//! use std::time::Duration;
//!
//! # async fn demo() -> Result<(), Box<dyn std::error::Error>> {
//! let sandbox = Sandbox::builder(&Jail::open("project")?).accept_container().build()?;
//! sandbox.report().gaps().for_each(|gap| eprintln!("{gap}"));
//!
//! let git = sandbox.program("git", Trust::System)?;
//! let mut child = sandbox.spawn(Command::new(&git).arg("status")).await?;
//! let timeout = tokio::time::sleep(Duration::from_secs(10));
//! let exit = child.communicate(timeout, |_, bytes| print!("{}", String::from_utf8_lossy(bytes))).await?;
//! assert!(exit.success());
//! # Ok(()) }
//! ```

// Imports run one way. `plan` says what commands may reach, `hiding` what is withheld from the next one,
// `guard` what is withheld from one that is running, and `running` watches those that have started. `tier` enforces a
// plan, and `runner` joins them all.
#![cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    allow(
        dead_code,
        unused_imports,
        reason = "much of the set-up serves only the Linux kernel"
    )
)]

mod builder;
mod command;
mod error;
mod guard;
mod hiding;
mod offload;
mod plan;
mod program;
mod reach;
mod report;
mod runner;
mod running;
mod sandbox;
mod scratch;
mod session;
mod spec;
mod tier;
mod variables;

pub use builder::SandboxBuilder;
pub use command::Command;
pub use error::SandboxError;
pub use program::{Program, ProgramError, Trust};
pub use reach::{Reach, ReachError};
pub use report::{Finding, Guarantee, Report, Tier};
pub use running::child::{Child, Stream};
pub use running::exit::Exit;
pub use running::streams::Terminal;
pub use sandbox::Sandbox;
pub use session::Session;
pub use spec::{Limit, Network, SandboxSpec, Widening, WorkspaceMode};
