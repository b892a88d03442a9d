//! Confinement for agents, or for any code that acts on untrusted requests. It knows nothing of models.
//!
//! | module | feature | confines |
//! |---|---|---|
//! | [`fs`] | | This process's file access, to one directory. |
//! | [`changes`] | | Nothing: it tells what changed in that directory. |
//! | `process` | `process` | Commands, with Landlock, seccomp and namespaces. |
//! | `net` | `net` | Connections, to public addresses and listed hosts. |
//!
//! A sandbox takes its workspace and its deny list from a jail, so the two always agree.
//!
//! ```no_run
//! # #[cfg(feature = "process")]
//! # async fn demo() -> Result<(), Box<dyn std::error::Error>> {
//! use std::io::Write;
//! use std::time::Duration;
//!
//! use agent_jail::fs::Jail;
//! use agent_jail::process::{Command, Sandbox, Trust};
//!
//! let jail = Jail::open("project")?;
//! jail.write("hello.py", "print('hello')\n")?;
//! assert_eq!(jail.open_file("../elsewhere").unwrap_err().code(), "lexical_escape");
//!
//! let sandbox = Sandbox::builder(&jail).build()?;
//! let python = sandbox.program("python3", Trust::System)?;
//! let mut child = sandbox.spawn(Command::new(&python).arg("hello.py")).await?;
//! let deadline = tokio::time::sleep(Duration::from_secs(10));
//! let exit = child.communicate(deadline, |_, bytes| drop(std::io::stdout().write_all(bytes))).await?;
//! assert!(exit.success());
//! # Ok(()) }
//! ```
//!
//! # What this crate does not guarantee
//!
//! - It confines what goes through it. The host's own code can still open any file or socket.
//! - The jail judges names: a hard link, a mount or a copy under an allowed name can be read.
//! - A sandbox enforces what its report says and no more, and it shares the host's kernel, bugs included.
//! - Files that an agent wrote, such as a build script, run with full rights if the host runs them outside.
//! - A host on an allowlist can be sent anything that the command can read.

pub mod changes;
// Only for the sibling crates, which depend on this exact version. It may change in any release.
#[doc(hidden)]
pub mod diff;
mod disk;
pub mod fs;
mod git;
#[cfg(feature = "net")]
pub mod net;
#[cfg(feature = "process")]
pub mod process;
mod sync;
mod wildcard;
mod write_sets;
