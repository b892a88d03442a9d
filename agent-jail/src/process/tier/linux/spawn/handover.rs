//! Puts a child under a broker.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags, open};
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::net::{
    self, AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags,
    SocketType,
};

use super::failure::{Failed, Outcome, Step};
use super::sys;
use crate::process::tier::linux::bpf::Filter;
use crate::process::tier::linux::errno::replace_errno;

/// The filter that stops a child's calls, and the sockets over which the child sends that filter's listener to the
/// host.
pub struct Handover {
    filter: Filter,
    sender: OwnedFd,
    receiver: OwnedFd,
}

/// Two connected sockets that keep each message apart.
pub(super) fn socket_pair() -> Outcome<'static, (OwnedFd, OwnedFd)> {
    let kind = SocketType::SEQPACKET;
    net::socketpair(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None).step("create a socket")
}

impl Handover {
    pub fn new(filter: Filter) -> Result<Self, Failed> {
        let (sender, receiver) = socket_pair()?;
        // Moved up, as the child replaces the first three numbers.
        let sender = fcntl_dupfd_cloexec(sender, 3).step("create a socket")?;
        Ok(Self {
            filter,
            sender,
            receiver,
        })
    }

    /// Gets the listener, and the child's root folder.
    pub fn receiver(&self) -> BorrowedFd<'_> {
        self.receiver.as_fd()
    }

    pub(super) fn sender(&self) -> BorrowedFd<'_> {
        self.sender.as_fd()
    }

    /// Tells whoever still waits for the listener that none will come.
    pub fn close(&self) {
        let _ = net::shutdown(&self.sender, net::Shutdown::Write);
    }

    /// The child's part. In a dry run it also makes one call, to show that the broker can answer.
    pub(super) fn submit(&self, is_dry_run: bool) -> Outcome<'static> {
        let root =
            open(c"/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).step("open the root")?;
        // A process can have one listener only, and a container's runtime may hold that.
        let listener = sys::seccomp_with_listener(&self.filter.0);
        let listener = listener.map_err(replace_errno(Errno::BUSY, Errno::NOSYS));
        let listener = listener.step("listen to its system calls")?;
        let files = [listener.as_fd(), root.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        net::sendmsg(
            &self.sender,
            &[IoSlice::new(&[0])],
            &mut control,
            SendFlags::NOSIGNAL,
        )
        .step("reach the broker")?;
        drop(listener);
        if is_dry_run {
            open(c"/dev/null", OFlags::CLOEXEC, Mode::empty())
                .step("open a file through the broker")?;
        }
        Ok(())
    }
}
