//! The part of the machine's loopback that is a session's own: the ports and sockets on which it listens.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Mutex;

use rustix::fs::Stat;
use rustix::io::{Errno, Result};
use rustix::net::SocketAddrUnix;

use crate::process::guard::Version;
use crate::process::plan::PROXY_PORT;
use crate::sync::lock;

/// How many socket files are remembered. Commands cannot connect to older ones.
const MAX_FILES: usize = 4096;

#[derive(Debug)]
pub struct Loopback {
    /// Commands look for it at [`PROXY_PORT`], but sessions cannot share that port, so connections are redirected here.
    proxy: Option<TcpListener>,
    /// Makes the session's abstract names its own.
    prefix: String,
    /// The inodes of the sockets that it has listened with, by port. Some may have been closed since.
    listeners: Mutex<HashMap<u16, Vec<u64>>>,
    files: Mutex<VecDeque<Version>>,
}

impl Loopback {
    pub fn new(has_proxy: bool) -> io::Result<Self> {
        Ok(Self {
            proxy: has_proxy
                .then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
                .transpose()?,
            prefix: format!("{:016x}/", fastrand::u64(..)),
            listeners: Mutex::default(),
            files: Mutex::default(),
        })
    }

    pub fn proxy(&self) -> io::Result<Option<TcpListener>> {
        self.proxy.as_ref().map(TcpListener::try_clone).transpose()
    }

    /// Where a connection to `address` may go.
    pub(super) fn route(&self, mut address: SocketAddr) -> Result<SocketAddr> {
        if !is_local(address.ip()) {
            return Err(Errno::NETUNREACH);
        }
        if let Some(proxy) = self.proxy.as_ref().filter(|_| address.port() == PROXY_PORT) {
            address.set_port(proxy.local_addr().or(Err(Errno::IO))?.port());
            // Somebody else may listen on the same port of another address.
            return if address.ip().to_canonical() == Ipv4Addr::LOCALHOST {
                Ok(address)
            } else {
                Err(Errno::CONNREFUSED)
            };
        }
        let ours = self.ours_on(address.port());
        if ours.is_empty() {
            return Err(Errno::CONNREFUSED);
        }
        let listening = listening_on(address.port())?;
        let is_ours_alone =
            !listening.is_empty() && listening.iter().all(|inode| ours.contains(inode));
        if is_ours_alone {
            Ok(address)
        } else {
            Err(Errno::CONNREFUSED)
        }
    }

    /// With `SO_REUSEPORT`, or a narrower address, a command could otherwise take a share of a server's callers.
    pub(super) fn check_no_outsider_listens(&self, port: u16) -> Result<()> {
        let ours = self.ours_on(port);
        let is_ours_alone = listening_on(port)?.iter().all(|inode| ours.contains(inode));
        if is_ours_alone {
            Ok(())
        } else {
            Err(Errno::ADDRINUSE)
        }
    }

    pub(super) fn add_listener(&self, port: u16, inode: u64) -> Result<()> {
        let mut listeners = lock(&self.listeners);
        let ours = listeners.entry(port).or_default();
        if !ours.is_empty() {
            let listening = listening_on(port)?;
            ours.retain(|inode| listening.contains(inode));
        }
        ours.push(inode);
        Ok(())
    }

    fn ours_on(&self, port: u16) -> Vec<u64> {
        lock(&self.listeners)
            .get(&port)
            .cloned()
            .unwrap_or_default()
    }

    pub(super) fn add_file(&self, socket: &Stat) {
        let mut files = lock(&self.files);
        files.truncate(MAX_FILES - 1);
        files.push_front(socket.into());
    }

    /// The user's programs may have sockets in the workspace too.
    pub(super) fn check_file(&self, socket: &Stat) -> Result<()> {
        if lock(&self.files).contains(&socket.into()) {
            Ok(())
        } else {
            Err(Errno::CONNREFUSED)
        }
    }

    /// The abstract address that stands for `name` in this session. A name that was read back stays as it is.
    pub(super) fn private_name(&self, name: &[u8]) -> Result<SocketAddrUnix> {
        let made_up = format!("{:08x}", fastrand::u32(..));
        let name = if name.is_empty() {
            made_up.as_bytes()
        } else {
            name
        };
        let prefix = self.prefix.as_bytes();
        SocketAddrUnix::new_abstract_name(
            &[prefix, name.strip_prefix(prefix).unwrap_or(name)].concat(),
        )
    }
}

/// Other loopback addresses are left out, as Docker forwards one of them to its name server.
fn is_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address == Ipv4Addr::LOCALHOST || address.is_unspecified(),
        IpAddr::V6(address) => address.is_loopback() || address.is_unspecified(),
    }
}

/// The inodes of the machine's sockets that listen on `port`, at any address.
fn listening_on(port: u16) -> Result<Vec<u64>> {
    const LISTENING: &str = "0A";
    let ending = format!(":{port:04X}");
    let mut inodes = Vec::new();
    for table in ["/proc/self/net/tcp", "/proc/self/net/tcp6"] {
        let file = match File::open(table) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && table.ends_with('6') => {
                continue;
            }
            file => file.or(Err(Errno::IO))?,
        };
        for line in BufReader::new(file).lines().skip(1) {
            let line = line.or(Err(Errno::IO))?;
            let fields: Vec<_> = line.split_ascii_whitespace().collect();
            // The kernel lists those that listen first.
            let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else {
                break;
            };
            if local.ends_with(&ending) {
                inodes.push(inode.parse().or(Err(Errno::IO))?);
            }
        }
    }
    Ok(inodes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_usual_loopback_addresses_are_local() {
        for address in ["127.0.0.1", "0.0.0.0", "::1", "::", "::ffff:127.0.0.1"] {
            assert!(is_local(address.parse().unwrap()), "{address}");
        }
        for address in [
            "127.0.0.11",
            "10.0.0.1",
            "192.0.2.1",
            "::ffff:192.0.2.1",
            "::127.0.0.1",
            "fe80::1",
        ] {
            assert!(!is_local(address.parse().unwrap()), "{address}");
        }
    }
}
