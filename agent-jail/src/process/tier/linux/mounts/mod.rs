//! Decides the mounts of a command: a root that holds what it may reach, and covers over what it may not.

mod covers;
mod root;

pub use self::covers::{Cover, Covers};
pub use self::root::{Access, Mount, Parts, Root, What, in_order, kernel_parts, session_parts};
