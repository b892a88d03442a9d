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
//! # Credential files
//!
//! Beside the names on its [`DenyList`], a jail withholds the credential files of common developer tools, such
//! as `.netrc`, `prod.env` and `.kube/config`. One of them is listed, but opens only if it equals git's stored
//! copy, or if it was last written through this jail, a clone of it or a sandbox of theirs. A file of settings,
//! such as `.npmrc`, also opens if it holds no credential.
//!
//! # What git runs
//!
//! Nothing can be written that the user's git would run or obey: the folder that `core.hooksPath` names, a
//! file that its configuration includes or names as a program, or a bare repository. To know those, each write
//! reads the configuration of the repositories around it and the user's own, which it finds through `HOME`,
//! `XDG_CONFIG_HOME`, `GIT_CONFIG_GLOBAL` and `GIT_CONFIG_SYSTEM`.
//!
//! # What it does not guarantee
//!
//! The jail judges names. Whatever is hard-linked or mounted under the root counts as inside it, and a
//! copy of a denied file under another name can be read. So can the file itself where the file system
//! gives it further names, as FAT and NTFS do with `GIT~1`. A handle follows its folder if a process with
//! wider rights moves that folder away. Other processes are not confined by a `Jail` alone.

mod attributes;
mod authored;
pub(crate) mod credentials;
mod deny;
mod entry;
mod error;
mod exact;
mod guard;
mod jail;
mod kind;
mod resolve;
mod root;
pub(crate) mod scrub;
mod slot;
mod staged;
mod worktree;

pub use attributes::Attributes;
pub use deny::{DenyList, PatternError};
pub use entry::{Entry, Listing, Metadata};
pub use error::JailError;
pub use exact::ExactPath;
pub use jail::Jail;
pub use kind::FileKind;
pub use slot::Slot;
#[cfg(feature = "process")]
pub(crate) use staged::staged_name;
pub use staged::{Staged, Written};
pub use worktree::Worktree;
