//! Tools that run programs inside a [`Sandbox`](agent_jail::process::Sandbox).
//!
//! [`run_command`] runs listed programs with no shell, and [`run_shell`] runs anything through bash. It is
//! the sandbox that confines both: a listed `git` or `make` can start any other program. A [`ShellSession`]
//! gives a shell that lasts, with jobs and terminals.
//!
//! ```no_run
//! use agent_core::Toolbox;
//! use agent_jail::{fs::Jail, process::Sandbox};
//! use agent_tools::command::{CommandSettings, ShellSettings, run_command, run_shell};
//!
//! let sandbox = Sandbox::builder(&Jail::open("project")?).build()?;
//! let toolbox = Toolbox::new()
//!     .with_tool(run_command(&sandbox, CommandSettings::default().allow(["git", "make"]))?)?
//!     .with_tool(run_shell(&sandbox, ShellSettings::default())?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod allowlist;
mod argv;
mod failure;
mod hints;
mod observer;
mod preview;
mod python;
mod result;
mod run;
mod session;
mod settings;
mod shell;
mod workdir;

pub use argv::run_command;
#[cfg(feature = "permissions")]
pub(crate) use preview::quoted;
pub use session::ShellSession;
pub use settings::{CommandSettings, CommandSetupError, ShellSettings};
pub use shell::run_shell;
