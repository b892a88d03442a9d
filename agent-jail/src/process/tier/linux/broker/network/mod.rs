//! Sockets, where there is no network namespace.
//!
//! Docker lets nobody take a descriptor from another process. So the broker creates each socket, and keeps a copy on
//! which to bind, listen and connect. It drops the copy once the socket listens, is connected or has been closed.

mod loopback;

use std::collections::{HashMap, HashSet, VecDeque};
use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl, fstat};
use rustix::io::{Errno, Result, fcntl_dupfd_cloexec};
use rustix::net::addr::SocketAddrArg;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use rustix::process::Pid;

pub use self::loopback::Loopback;
use super::caller::Caller;
use super::files::Files;
use super::reply::Reply;
use super::request::Address;
use super::sys;
use crate::disk::proc_path;
use crate::process::running::procfs::Procfs;
use crate::process::tier::linux::errno::replace_errno;

/// Sockets that are neither connected nor listening. Each takes one of the host's descriptors.
const MAX_COPIES: usize = 128;
/// How long a closed socket may keep its port after the copy is dropped. A process that the host is starting has all of
/// the host's descriptors until it runs its program.
const PORT_WAIT: Duration = Duration::from_secs(1);

/// One command's sockets.
pub struct Network {
    loopback: Arc<Loopback>,
    reaper: Pid,
    /// By inode.
    copies: HashMap<u64, OwnedFd>,
    /// Copies with a port that were dropped within the last [`PORT_WAIT`], oldest first.
    dropped: VecDeque<DroppedCopy>,
}

struct DroppedCopy {
    inode: u64,
    port: u16,
    time: Instant,
}

impl Network {
    pub fn new(loopback: Arc<Loopback>, reaper: Pid) -> Self {
        Self {
            loopback,
            reaper,
            copies: HashMap::new(),
            dropped: VecDeque::new(),
        }
    }

    pub fn has_copies(&self) -> bool {
        !self.copies.is_empty()
    }

    /// Gives streams, and the netlink socket that lists the machine's addresses. A datagram can be sent anywhere.
    pub fn socket(&mut self, family: i32, kind: i32, protocol: i32) -> Result<Reply> {
        let flags = kind & (libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
        let kind = kind & !flags;
        let is_internet = match (family, kind, protocol) {
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => true,
            (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET, 0) => false,
            (libc::AF_NETLINK, libc::SOCK_RAW | libc::SOCK_DGRAM, libc::NETLINK_ROUTE) => false,
            // Programs that only list interfaces carry on after this error.
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM, _) => {
                return Err(Errno::PROTONOSUPPORT);
            }
            _ => return Err(Errno::PERM),
        };
        if self.copies.len() >= MAX_COPIES {
            self.drop_closed(&Procfs::of_host()?);
        }
        if self.copies.len() >= MAX_COPIES {
            return Err(Errno::MFILE);
        }
        let ours = SocketFlags::from_bits_retain(flags as u32) | SocketFlags::CLOEXEC;
        let file = net::socket_with(
            AddressFamily::from_raw(family as u16),
            SocketType::from_raw(kind as u32),
            ours,
            None,
        )?;
        if is_internet {
            sys::confine_to_loopback(file.as_fd())?;
        }
        self.copies
            .insert(fstat(&file)?.st_ino, fcntl_dupfd_cloexec(&file, 0)?);
        Ok(Reply::Descriptor {
            file,
            closes_on_exec: flags & libc::SOCK_CLOEXEC != 0,
        })
    }

    pub fn bind(
        &mut self,
        caller: &Caller<'_>,
        files: &Files,
        number: i32,
        address: Address,
    ) -> Result<Reply> {
        // A socket that was bound only to find a free port must not keep it.
        if matches!(&address, Address::Internet(it) if it.port() != 0) && self.copies.len() > 1 {
            self.drop_closed(caller.proc);
        }
        let inode = inode_of(caller, number)?;
        let socket = self.copies.get(&inode).ok_or(Errno::INVAL)?;
        match address {
            Address::Internet(address) => return self.bind_port(caller.proc, socket, address),
            Address::Abstract(name) => net::bind(socket, &self.loopback.private_name(&name)?)?,
            Address::Netlink { port, groups } => {
                net::bind(socket, &SocketAddrNetlink::new(port, groups))?;
                self.copies.remove(&inode);
            }
            Address::Path(path) => {
                let created = files.create_socket(caller, path, socket);
                let created = created.map_err(replace_errno(Errno::EXIST, Errno::ADDRINUSE))?;
                self.loopback.add_file(&created);
            }
        }
        Ok(Reply::DONE)
    }

    /// Waits for a port that the command has closed, if a dropped copy may still hold it.
    fn bind_port(&self, proc: &Procfs, socket: &OwnedFd, address: SocketAddr) -> Result<Reply> {
        match net::bind(socket, &address) {
            Err(Errno::ADDRINUSE) => {}
            outcome => return outcome.map(|()| Reply::DONE),
        }
        let latest = self.dropped.iter().rfind(|it| it.port == address.port());
        let is_closed = |copy: &&DroppedCopy| {
            let open = self.open_sockets(proc);
            open.is_ok_and(|open| !open.contains(&copy.inode))
        };
        let deadline = latest.filter(is_closed).ok_or(Errno::ADDRINUSE)?.time + PORT_WAIT;
        let socket = fcntl_dupfd_cloexec(socket, 0)?;
        Reply::when_ready(move || match net::bind(&socket, &address) {
            Err(Errno::ADDRINUSE) if Instant::now() < deadline => Ok(None),
            outcome => outcome.map(|()| Some(Reply::DONE)),
        })
    }

    pub fn listen(&mut self, caller: &Caller<'_>, number: i32, backlog: i32) -> Result<Reply> {
        let inode = inode_of(caller, number)?;
        // Without a copy it listens already, or is connected. Either way this would do no more than resize a queue.
        let Some(socket) = self.copies.get(&inode) else {
            return Ok(Reply::DONE);
        };
        if let Some(port @ 1..) = port_of(socket)? {
            self.loopback.check_no_outsider_listens(port)?;
        }
        net::listen(socket, backlog)?;
        if let Some(port) = port_of(socket)? {
            self.loopback.add_listener(port, inode)?;
        }
        self.drop_copy(inode);
        Ok(Reply::DONE)
    }

    pub fn connect(
        &mut self,
        caller: &Caller<'_>,
        files: &Files,
        number: i32,
        address: Address,
    ) -> Result<Reply> {
        let inode = inode_of(caller, number)?;
        let socket = fcntl_dupfd_cloexec(self.copies.get(&inode).ok_or(Errno::ISCONN)?, 0)?;
        let reply = match address {
            Address::Internet(address) => connect(socket, self.loopback.route(address)?, None),
            Address::Abstract(name) => connect(socket, self.loopback.private_name(&name)?, None),
            Address::Netlink { port: 0, groups } => {
                connect(socket, SocketAddrNetlink::new(0, groups), None)
            }
            Address::Netlink { .. } => Err(Errno::PERM),
            Address::Path(path) => {
                let file = files.find_socket(caller, path)?;
                self.loopback.check_file(&fstat(&file)?)?;
                connect(socket, SocketAddrUnix::new(proc_path(&file))?, Some(file))
            }
        }?;
        self.copies.remove(&inode);
        Ok(reply)
    }

    /// Drops each copy that none of the command's processes has open, and says whether any is left.
    pub fn drop_closed(&mut self, proc: &Procfs) -> bool {
        if self.copies.is_empty() {
            return false;
        }
        if let Ok(open) = self.open_sockets(proc) {
            let held = HashSet::from_iter(self.copies.keys().copied());
            for &inode in held.difference(&open) {
                self.drop_copy(inode);
            }
        }
        self.has_copies()
    }

    /// The inodes of the sockets that the command's processes have open.
    fn open_sockets(&self, proc: &Procfs) -> Result<HashSet<u64>> {
        let mut open = HashSet::new();
        proc.search_descendants(self.reaper, |process| {
            let names = process.descriptors()?;
            open.extend(names.iter().filter_map(|name| inode_in(name)));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(open)
    }

    fn drop_copy(&mut self, inode: u64) {
        let time = Instant::now();
        let expired = self
            .dropped
            .partition_point(|it| it.time + PORT_WAIT < time);
        self.dropped.drain(..expired);
        if let Some(copy) = self.copies.remove(&inode)
            && let Ok(Some(port @ 1..)) = port_of(&copy)
        {
            self.dropped.push_back(DroppedCopy { inode, port, time });
        }
    }
}

/// `None` unless it is an internet socket, whose port is 0 until it is bound.
fn port_of(socket: &OwnedFd) -> Result<Option<u16>> {
    let address = SocketAddr::try_from(net::getsockname(socket)?);
    Ok(address.ok().map(|address| address.port()))
}

/// Connects without waiting in the broker. `file` is what `address` leads to, if it is a path.
fn connect(
    socket: OwnedFd,
    address: impl SocketAddrArg + 'static,
    file: Option<OwnedFd>,
) -> Result<Reply> {
    let mut is_under_way = false;
    Reply::when_ready(move || {
        let _keep = &file;
        if !is_under_way {
            let flags = fcntl_getfl(&socket)?;
            fcntl_setfl(&socket, flags | OFlags::NONBLOCK)?;
            let outcome = net::connect(&socket, &address);
            fcntl_setfl(&socket, flags)?;
            match outcome {
                Err(Errno::AGAIN) if !flags.contains(OFlags::NONBLOCK) => return Ok(None),
                Err(Errno::INPROGRESS) => is_under_way = true,
                outcome => return outcome.map(|()| Some(Reply::DONE)),
            }
        }
        let mut writable = [PollFd::new(&socket, PollFlags::OUT)];
        if poll(&mut writable, Some(&Timespec::default()))? > 0 {
            return sockopt::socket_error(&socket)?.map(|()| Some(Reply::DONE));
        }
        if fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK) {
            Err(Errno::INPROGRESS)
        } else {
            Ok(None)
        }
    })
}

fn inode_of(caller: &Caller<'_>, number: i32) -> Result<u64> {
    if number < 0 {
        return Err(Errno::BADF);
    }
    inode_in(&caller.name_of(number)?).ok_or(Errno::NOTSOCK)
}

/// Reads the kernel's name for a socket, such as `socket:[1234]`.
fn inode_in(name: &Path) -> Option<u64> {
    name.to_str()?
        .strip_prefix("socket:[")?
        .strip_suffix(']')?
        .parse()
        .ok()
}
