//! Starts a broker's thread, and takes over the listener from the child.

use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use super::sys;

pub fn spawn_thread(job: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    thread::Builder::new()
        .name("sandbox-broker".into())
        .spawn(|| {
            sys::block_signals();
            job();
        })
}

/// The listener and the root folder that a confined child sends. It fails with `SRCH` if none has come by the time
/// that the socket ends or `until` is readable.
pub fn receive_listener(
    socket: BorrowedFd<'_>,
    until: Option<BorrowedFd<'_>>,
) -> Result<[OwnedFd; 2]> {
    let mut events =
        [socket, until.unwrap_or(socket)].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    retry_on_intr(|| poll(&mut events, None))?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
    let message = recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut [0])],
        &mut control,
        flags,
    );
    if !message.is_ok_and(|message| message.bytes > 0) {
        return Err(Errno::SRCH);
    }
    // The kernel leaves out those that the host has no room for.
    let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() else {
        return Err(Errno::MFILE);
    };
    files
        .next()
        .zip(files.next())
        .map(Into::into)
        .ok_or(Errno::MFILE)
}
