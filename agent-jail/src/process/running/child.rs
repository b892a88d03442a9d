//! A running command, from the caller's side.

use std::io::{self, PipeReader, PipeWriter};
use std::pin::pin;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::oneshot;

use super::egress::Route;
use crate::net::Refusal;

/// What a pipe holds unless it is enlarged.
const CHUNK: usize = 64 * 1024;
/// What an enlarged pipe can hold. Anything beyond it comes from a process that outlived the command.
const MAX_DRAIN: usize = 1024 * 1024;

/// One of a command's two outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exit {
    /// The exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// The signal that ended it.
    pub signal: Option<i32>,
    /// Whether the host stopped it, as on a timeout.
    pub stopped: bool,
    /// Whether it exited by itself and left processes running, which were killed.
    pub killed_leftovers: bool,
    /// The time from its start until its last process was gone.
    pub duration: Duration,
}

impl Exit {
    /// Whether it ran to its end and exited with code 0.
    pub fn success(&self) -> bool {
        self.code == Some(0) && !self.stopped
    }
}

/// A running command. Dropping it is like [`stop`](Self::stop), and leaves nothing to reap.
#[derive(Debug)]
pub struct Child {
    pipes: Pipes,
    /// Closing this tells the watching thread to end the command.
    stop: Option<PipeWriter>,
    exit: Ending,
    route: Option<Route>,
}

#[derive(Debug)]
pub(in crate::process) struct Pipes {
    pub stdin: Option<PipeWriter>,
    pub stdout: Option<PipeReader>,
    pub stderr: Option<PipeReader>,
}

#[derive(Debug)]
enum Ending {
    Awaited(oneshot::Receiver<io::Result<Exit>>),
    Known(io::Result<Exit>),
}

impl Child {
    pub(in crate::process) fn new(
        pipes: Pipes,
        stop: PipeWriter,
        exit: oneshot::Receiver<io::Result<Exit>>,
        route: Option<Route>,
    ) -> Self {
        Self {
            pipes,
            stop: Some(stop),
            exit: Ending::Awaited(exit),
            route,
        }
    }

    /// Takes the input, if [`Command::piped_stdin`](super::Command::piped_stdin) asked for one.
    ///
    /// The pipe blocks. `tokio::net::unix::pipe::Sender::from_owned_fd(pipe.into())` makes it async.
    pub fn take_stdin(&mut self) -> Option<PipeWriter> {
        self.pipes.stdin.take()
    }

    /// Takes the standard output, which [`communicate`](Self::communicate) then leaves alone.
    ///
    /// The pipe blocks. `tokio::net::unix::pipe::Receiver::from_owned_fd(pipe.into())` makes it async.
    pub fn take_stdout(&mut self) -> Option<PipeReader> {
        self.pipes.stdout.take()
    }

    /// Like [`take_stdout`](Self::take_stdout), for the standard error.
    pub fn take_stderr(&mut self) -> Option<PipeReader> {
        self.pipes.stderr.take()
    }

    /// Passes output to `on_output` as it comes, until the command exits, whoever still holds its pipes.
    ///
    /// If `stop` completes first, the command is [stopped](Self::stop) and its last output is still passed on.
    /// Nothing is buffered here. An input that was not taken is closed. Dropping the future closes the pipes,
    /// and the command goes on until the `Child` is dropped too.
    pub async fn communicate(
        &mut self,
        stop: impl Future<Output = ()>,
        mut on_output: impl FnMut(Stream, &[u8]),
    ) -> io::Result<Exit> {
        self.pipes.stdin = None;
        let mut stdout = Output::new(Stream::Stdout, self.take_stdout())?;
        let mut stderr = Output::new(Stream::Stderr, self.take_stderr())?;
        let mut stop = pin!(stop);
        loop {
            tokio::select! {
                () = &mut stop, if self.stop.is_some() => self.stop(),
                read = stdout.read(), if stdout.pipe.is_some() => read.map(|()| stdout.deliver(&mut on_output))?,
                read = stderr.read(), if stderr.pipe.is_some() => read.map(|()| stderr.deliver(&mut on_output))?,
                exit = self.wait() => {
                    stdout.drain(&mut on_output);
                    stderr.drain(&mut on_output);
                    return exit;
                }
            }
        }
    }

    /// Waits until the command has exited and what it left running has been killed.
    ///
    /// This reads no output, so a command that fills a pipe waits too. It may be cancelled and called again.
    pub async fn wait(&mut self) -> io::Result<Exit> {
        loop {
            match &mut self.exit {
                Ending::Awaited(exit) => {
                    self.exit = Ending::Known(
                        exit.await
                            .unwrap_or_else(|gone| Err(io::Error::other(gone))),
                    );
                }
                Ending::Known(Ok(exit)) => return Ok(*exit),
                Ending::Known(Err(error)) => {
                    return Err(io::Error::new(error.kind(), error.to_string()));
                }
            }
        }
    }

    /// Has SIGTERM sent to every process of the command, and SIGKILL 3 seconds later. It returns at once.
    pub fn stop(&mut self) {
        self.stop = None;
    }

    /// The first 32 different connections that the proxy refused this command.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.route.as_ref().map(Route::refusals).unwrap_or_default()
    }
}

struct Output {
    stream: Stream,
    /// `None` once it has ended.
    pipe: Option<Receiver>,
    chunk: Vec<u8>,
}

impl Output {
    fn new(stream: Stream, pipe: Option<PipeReader>) -> io::Result<Self> {
        let pipe = pipe
            .map(|pipe| Receiver::from_owned_fd(pipe.into()))
            .transpose()?;
        Ok(Self {
            stream,
            pipe,
            chunk: Vec::with_capacity(CHUNK),
        })
    }

    async fn read(&mut self) -> io::Result<()> {
        if let Some(pipe) = &mut self.pipe
            && pipe.read_buf(&mut self.chunk).await? == 0
        {
            self.pipe = None;
        }
        Ok(())
    }

    fn deliver(&mut self, on_output: &mut impl FnMut(Stream, &[u8])) {
        if !self.chunk.is_empty() {
            on_output(self.stream, &self.chunk);
            self.chunk.clear();
        }
    }

    /// Asks the kernel itself, as the runtime may not have heard of the last bytes yet.
    fn drain(mut self, on_output: &mut impl FnMut(Stream, &[u8])) {
        let Some(pipe) = self.pipe.take() else { return };
        let mut drained = 0;
        while drained < MAX_DRAIN
            && let Ok(length @ 1..) =
                rustix::io::read(&pipe, rustix::buffer::spare_capacity(&mut self.chunk))
        {
            drained += length;
            self.deliver(on_output);
        }
    }
}
