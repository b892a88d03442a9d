//! A directory that paths cannot leave.
//!
//! A [`Jail`] is an open directory handle. Each step of a path is taken from the handle before it and
//! no link is left for the kernel to follow, so a folder swapped for a link mid-call leads nowhere.
//!
//! ```
//! use agent_jail::fs::Jail;
//!
//! let project = tempfile::tempdir()?;
//! let jail = Jail::open(project.path())?;
//! jail.write("src/main.rs", "fn main() {}\n")?;
//! assert_eq!(std::io::read_to_string(jail.open_file("src/main.rs")?)?, "fn main() {}\n");
//!
//! assert_eq!(jail.open_file("../notes.txt").unwrap_err().code(), "lexical_escape");
//! assert_eq!(jail.write(".env", "KEY=1").unwrap_err().code(), "sensitive_path");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every call blocks, as those of [`std::fs`] do.
//!
//! # What it does not guarantee
//!
//! The jail judges names. Whatever is hard-linked or mounted under the root counts as inside it, and a
//! copy of a denied file under another name can be read. So can the file itself where the file system
//! gives it further names, as FAT and NTFS do with `GIT~1`. A handle follows its folder if a process with
//! wider rights moves that folder away. Other processes are not confined by a `Jail` alone.

mod deny;
mod entry;
mod error;
mod jail;
mod resolve;
mod slot;

pub use deny::{DenyList, PatternError};
pub use entry::{Entry, FileKind, Listing, Metadata};
pub use error::JailError;
pub use jail::Jail;
pub use slot::{Slot, Staged, Written};
