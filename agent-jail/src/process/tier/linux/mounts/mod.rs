//! Decides the mounts of a command: a root that holds what it may reach, and overmounts on what it may not.

mod overmounts;
mod root;

pub use self::overmounts::{Overmount, Overmounts};
pub use self::root::{
    Access, Mount, MountKind, Parts, Root, in_order, kernel_parts, session_parts,
};
