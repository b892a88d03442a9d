//! Reads one output of a command without blocking.

use std::io::{self, PipeReader};

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, ioctl_fionbio, read};
use tokio::net::unix::pipe::Receiver;

/// What a pipe holds unless it is enlarged.
const CHUNK: usize = 64 * 1024;
/// What an enlarged pipe can hold. Anything beyond it comes from a process that outlived the command.
const MAX_DRAIN: usize = 1024 * 1024;

pub struct Output {
    /// `None` once it has ended.
    source: Option<Receiver>,
    chunk: Vec<u8>,
}

impl Output {
    pub fn new(source: Option<PipeReader>) -> io::Result<Self> {
        let watch = |source: PipeReader| {
            ioctl_fionbio(&source, true)?;
            // Unchecked, as a terminal is read in the same way.
            Receiver::from_owned_fd_unchecked(source.into())
        };
        Ok(Self {
            source: source.map(watch).transpose()?,
            chunk: Vec::with_capacity(CHUNK),
        })
    }

    /// The next bytes. Once the output has ended, this waits for ever.
    pub async fn next(&mut self) -> io::Result<&[u8]> {
        while let Some(source) = &self.source {
            tokio::task::consume_budget().await;
            source.readable().await?;
            match source.try_io(|| refill(source, &mut self.chunk)) {
                Ok(0) => self.source = None,
                Ok(_) => return Ok(&self.chunk),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        std::future::pending().await
    }

    /// Passes on what is waiting, and gives back the source unless it has ended.
    ///
    /// This asks the kernel itself, as the runtime may not have heard of the last bytes yet.
    pub fn drain(mut self, mut on_output: impl FnMut(&[u8])) -> Option<PipeReader> {
        let source = self.source?;
        let mut drained = 0;
        while drained < MAX_DRAIN
            && let Ok(length @ 1..) = refill(&source, &mut self.chunk)
        {
            drained += length;
            on_output(&self.chunk);
        }
        source.into_nonblocking_fd().ok().map(Into::into)
    }
}

fn refill(source: &Receiver, chunk: &mut Vec<u8>) -> io::Result<usize> {
    chunk.clear();
    match read(source, spare_capacity(chunk)) {
        // This is how a terminal ends.
        Err(Errno::IO) => Ok(0),
        length => Ok(length?),
    }
}
