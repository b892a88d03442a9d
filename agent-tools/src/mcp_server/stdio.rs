//! Standard input and output, without a thread for each where the kernel allows.
//!
//! tokio's streams hand every read and write to another thread. A pipe or a socket needs none: with `RWF_NOWAIT` one
//! call does not block. `O_NONBLOCK` would do that to every process that shares the stream.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::io::{Errno, ReadWriteFlags, preadv2, pwritev2};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};

/// The offset that stands for the stream's own position.
const CURRENT: u64 = u64::MAX;

pub(super) fn stdin() -> impl AsyncRead {
    Direct::new(tokio::io::stdin())
}

pub(super) fn stdout() -> impl AsyncWrite {
    Direct::new(tokio::io::stdout())
}

struct Direct<S> {
    stream: S,
    route: Route,
}

enum Route {
    /// The runtime that first uses the stream is the one to watch it.
    Unchosen,
    Descriptor(AsyncFd<OwnedFd>),
    /// For a file, a terminal, or a pipe before Linux 6.4.
    Stream,
}

impl<S: AsFd> Direct<S> {
    fn new(stream: S) -> Self {
        Self {
            stream,
            route: Route::Unchosen,
        }
    }

    fn choose_route(&mut self, interest: Interest) {
        if let Route::Unchosen = self.route {
            let descriptor = self.stream.as_fd().try_clone_to_owned();
            let watched = descriptor.and_then(|it| AsyncFd::with_interest(it, interest));
            self.route = watched.map_or(Route::Stream, Route::Descriptor);
        }
    }

    /// Does `transfer` once the descriptor is ready. Gives `None` if the stream must do it.
    fn poll_transfer(
        &mut self,
        cx: &mut Context<'_>,
        interest: Interest,
        mut transfer: impl FnMut(BorrowedFd) -> Result<usize, Errno>,
    ) -> Poll<io::Result<Option<usize>>> {
        while let Route::Descriptor(descriptor) = &self.route {
            let mut readiness = ready!(match interest.is_readable() {
                true => descriptor.poll_read_ready(cx),
                false => descriptor.poll_write_ready(cx),
            })?;
            match transfer(descriptor.as_fd()) {
                Ok(bytes) => return Poll::Ready(Ok(Some(bytes))),
                Err(Errno::AGAIN) => readiness.clear_ready(),
                Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::PERM) => self.route = Route::Stream,
                Err(error) => return Poll::Ready(Err(error.into())),
            }
        }
        Poll::Ready(Ok(None))
    }
}

impl<S: AsFd + AsyncRead + Unpin> AsyncRead for Direct<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let slices = &mut [IoSliceMut::new(buffer.initialize_unfilled())];
        let read = |fd: BorrowedFd| preadv2(fd, slices, CURRENT, ReadWriteFlags::NOWAIT);
        match ready!(self.poll_transfer(cx, Interest::READABLE, read))? {
            Some(bytes) => buffer.advance(bytes),
            None => ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?,
        }
        // Not before the first read, which takes all that the standard library has buffered.
        self.choose_route(Interest::READABLE);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsFd + AsyncWrite + Unpin> AsyncWrite for Direct<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.choose_route(Interest::WRITABLE);
        let slices = &[IoSlice::new(bytes)];
        let write = |fd: BorrowedFd| pwritev2(fd, slices, CURRENT, ReadWriteFlags::NOWAIT);
        match ready!(self.poll_transfer(cx, Interest::WRITABLE, write))? {
            Some(written) => Poll::Ready(Ok(written)),
            None => Pin::new(&mut self.stream).poll_write(cx, bytes),
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
