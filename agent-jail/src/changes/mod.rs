//! What changed under a root since a given moment, and by whom where that is known.
//!
//! ```
//! use agent_jail::changes::{Author, Tracking, Tracker};
//! use agent_jail::fs::Jail;
//!
//! let project = tempfile::tempdir()?;
//! let jail = Jail::open(project.path())?;
//! let mut tracker = Tracker::new(&jail, |_, _| Tracking::Tree);
//! tracker.update(Author::Other)?;
//!
//! let start = tracker.now();
//! jail.write("notes.txt", "new")?;
//! tracker.update(Author::Agent)?;
//!
//! let changes = start.changes();
//! assert_eq!(changes[0].path.to_str(), Some("notes.txt"));
//! assert_eq!((changes[0].before, changes[0].author), (None, Author::Agent));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! On Linux the tracker watches each folder with inotify, so an update costs only as much as has changed. It
//! scans instead after the queue overflowed or a mount changed, and for good where inotify is no help: on other
//! systems, on network and FUSE file systems, and once the user's watches or instances have run out. A scan
//! costs one `stat` for each entry in scope, and lists only the folders that changed.
//!
//! # What it does not guarantee
//!
//! The kernel names no writer, so an [`Author`] is whom the caller names for the time since the last update.
//! A [`CommandLog`] says which changes a sandbox's commands can have made.
//! inotify misses a write through a hard link in another folder, and one through a mapping that is still
//! open. [`Tracker::without_watches`] sees those too. The tracker never opens a file, so it does not apply the
//! jail's deny list: the scope decides which names it reports.

mod command_log;
mod moment;
mod state;
mod tracker;
#[cfg_attr(not(target_os = "linux"), path = "no_watcher.rs")]
mod watcher;

pub use command_log::{CommandLog, Commands};
pub use moment::{Author, Change, Moment};
pub use state::State;
#[cfg(feature = "process")]
pub(crate) use tracker::is_too_deep;
pub use tracker::{Tracker, Tracking};
