//! Makes chosen system calls on a command's behalf, so that rules can hold where nothing can be mounted.
//!
//! A seccomp filter stops the command at each such call and tells a thread of the host. That thread copies the
//! arguments once (`decode`), judges the copy, makes the call itself and hands over the result. It lets a call go on
//! in the kernel only if that would be right whatever the call's pointers hold, since another thread can change them.
//!
//! Each command has a broker of its own, so one that floods or blocks it delays only itself.

mod arguments;
mod caller;
mod decode;
mod files;
mod filter;
mod membership;
mod network;
mod reply;
mod request;
mod serve;
mod signals;
mod start;
#[allow(unsafe_code)]
mod sys;

pub use self::decode::FCHMODAT2;
pub use self::files::{Files, StandInFolder, TmpLinks, View};
pub use self::filter::filter;
pub use self::membership::{Membership, Reapers};
pub use self::network::{Loopback, Network};
pub use self::serve::Broker;
pub use self::start::{receive_listener, spawn_thread};
