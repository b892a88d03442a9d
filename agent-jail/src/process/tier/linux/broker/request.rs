//! What a stopped system call asks for. It holds copies only, so the caller can no longer change it.

use std::ffi::CString;
use std::net::SocketAddr;
use std::path::PathBuf;

use libc::*;
use rustix::io::Result;

#[derive(Debug, PartialEq)]
pub enum Request {
    Open {
        at: At,
        flags: c_int,
        mode: mode_t,
    },
    /// A call that reads no content and changes no file.
    Query {
        at: At,
        query: Query,
    },
    Create {
        at: At,
        node: Node,
    },
    Remove {
        at: At,
        flags: c_int,
    },
    /// Here and in `Link`, `to` keeps its error, since the kernel reports it only if `from` has none.
    Rename {
        from: At,
        to: Result<At>,
        flags: c_uint,
    },
    Link {
        from: At,
        to: Result<At>,
    },
    Set {
        at: At,
        attribute: Attribute,
    },
    Socket {
        family: c_int,
        kind: c_int,
        protocol: c_int,
    },
    Bind {
        socket: c_int,
        address: Address,
    },
    Listen {
        socket: c_int,
        backlog: c_int,
    },
    Connect {
        socket: c_int,
        address: Address,
    },
    Kill {
        target: pid_t,
        signal: c_int,
    },
    /// Any other call that acts on the process or thread with this id.
    ActOnProcess(pid_t),
    /// Sets the action at this address for `SIGCHLD`.
    OnChildExit(u64),
    /// A query whose arguments make no sense, which the kernel can refuse by itself.
    InvalidQuery,
    /// A change that leaves everything as it is.
    NoOp,
}

/// A path, as a call names it.
#[derive(Debug, Clone, PartialEq)]
pub struct At {
    /// A descriptor, or `AT_FDCWD`.
    pub folder: c_int,
    /// Empty only if the call is about the descriptor itself.
    pub path: PathBuf,
    /// Whether a link at the end is followed.
    pub follows: bool,
    /// Whether the call refuses an `O_PATH` descriptor.
    pub must_be_open: bool,
}

impl At {
    /// From the working directory.
    pub fn path(path: PathBuf, follows: bool) -> Self {
        Self {
            folder: AT_FDCWD,
            path,
            follows,
            must_be_open: false,
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Query {
    Stat {
        buffer: u64,
    },
    Statx {
        mask: c_uint,
        buffer: u64,
    },
    Access {
        mode: c_int,
    },
    ReadLink {
        buffer: u64,
        size: c_int,
    },
    Attributes,
    ChangeDir,
    /// Something else that only the kernel can do, such as executing a program.
    Other,
}

#[derive(Debug, PartialEq)]
pub enum Node {
    Folder(mode_t),
    /// The mode includes the kind of file.
    Special(mode_t),
    Link(PathBuf),
}

#[derive(Debug, PartialEq)]
pub enum Attribute {
    Mode(mode_t),
    Owner {
        user: uid_t,
        group: gid_t,
    },
    /// Seconds and nanoseconds, of the last access and the last change.
    Times([[i64; 2]; 2]),
    Length(i64),
    Extended {
        name: CString,
        value: Vec<u8>,
        flags: c_int,
    },
    NoExtended(CString),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Address {
    Internet(SocketAddr),
    Path(PathBuf),
    /// Empty if the kernel is to choose.
    Abstract(Vec<u8>),
    Netlink {
        port: u32,
        groups: u32,
    },
}
