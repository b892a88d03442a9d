//! A running command, from the caller's side.

use std::io::{self, PipeReader, PipeWriter};
use std::pin::pin;

use tokio::sync::oneshot;

use super::egress::Refusals;
use super::exit::Exit;
use super::output::Output;
use super::streams::{Streams, Terminal};
use crate::net::Refusal;

/// One of a command's two outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    /// Standard output, or all that a terminal shows.
    Stdout,
    /// Standard error.
    Stderr,
}

/// A running command. Dropping it is like [`stop`](Self::stop), and leaves nothing to reap.
#[derive(Debug)]
pub struct Child {
    streams: Streams,
    /// Closing this tells the watching thread to end the command.
    stop: Option<PipeWriter>,
    exit: Ending,
    /// The end of what the command left running.
    last_exit: Ending,
    notes: Vec<String>,
    refusals: Option<Refusals>,
}

/// What the watching thread tells, once when the command exits and once more if it left processes running.
#[derive(Debug)]
pub struct Ended {
    pub exit: io::Result<Exit>,
    pub notes: Vec<String>,
}

#[derive(Debug)]
enum Ending {
    Awaited(oneshot::Receiver<Ended>),
    Known(io::Result<Exit>),
}

impl Child {
    pub(in crate::process) fn new(
        streams: Streams,
        stop: PipeWriter,
        exit: oneshot::Receiver<Ended>,
        last_exit: oneshot::Receiver<Ended>,
        refusals: Option<Refusals>,
    ) -> Self {
        Self {
            streams,
            stop: Some(stop),
            exit: Ending::Awaited(exit),
            last_exit: Ending::Awaited(last_exit),
            notes: Vec::new(),
            refusals,
        }
    }

    /// Takes the input, if [`Command::piped_stdin`](crate::process::Command::piped_stdin) asked for one.
    ///
    /// The pipe blocks. `tokio::net::unix::pipe::Sender::from_owned_fd(pipe.into())` makes it async.
    pub fn take_stdin(&mut self) -> Option<PipeWriter> {
        self.streams.stdin.take()
    }

    /// Takes the standard output, which [`communicate`](Self::communicate) then leaves alone.
    ///
    /// The pipe blocks. `tokio::net::unix::pipe::Receiver::from_owned_fd(pipe.into())` makes it async.
    /// What a terminal shows is no pipe, and is best left to `communicate`.
    pub fn take_stdout(&mut self) -> Option<PipeReader> {
        self.streams.stdout.take()
    }

    /// Like [`take_stdout`](Self::take_stdout), for the standard error.
    pub fn take_stderr(&mut self) -> Option<PipeReader> {
        self.streams.stderr.take()
    }

    /// Takes the keyboard of a command from
    /// [`Session::spawn_in_terminal`](crate::process::Session::spawn_in_terminal).
    pub fn take_terminal(&mut self) -> Option<Terminal> {
        self.streams.terminal.take()
    }

    /// Passes output to `on_output` as it comes, until the command exits, whoever still holds its pipes.
    ///
    /// If `stop` completes first, the command is [stopped](Self::stop) and its last output is still passed on.
    /// Nothing is buffered here. An input that was not taken is closed. Dropping the future closes the pipes,
    /// and the command goes on until the `Child` is dropped too.
    pub async fn communicate(
        &mut self,
        stop: impl Future<Output = ()>,
        on_output: impl FnMut(Stream, &[u8]),
    ) -> io::Result<Exit> {
        self.relay(Until::Exit, stop, on_output).await
    }

    /// Like [`communicate`](Self::communicate), but goes on until what the command
    /// [left running](Exit::left_running) has ended too. The code and signal remain the command's own.
    pub async fn follow(
        &mut self,
        stop: impl Future<Output = ()>,
        on_output: impl FnMut(Stream, &[u8]),
    ) -> io::Result<Exit> {
        self.relay(Until::LastExit, stop, on_output).await
    }

    /// Waits until the command has exited, and outside a session until what it left running has been killed.
    ///
    /// This reads no output, so a command that fills a pipe waits too. It may be cancelled and called again.
    pub async fn wait(&mut self) -> io::Result<Exit> {
        self.exit.wait(&mut self.notes).await
    }

    /// Has SIGTERM sent to every process of the command, and SIGKILL 3 seconds later. It returns at once.
    pub fn stop(&mut self) {
        self.stop = None;
    }

    /// The first 32 different connections that the proxy refused while this command ran.
    ///
    /// A session has one proxy, so there they may be those of another command.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.refusals
            .as_ref()
            .map(Refusals::list)
            .unwrap_or_default()
    }

    /// Takes what the sandbox has to tell whoever ran the command, such as a change that it set aside.
    ///
    /// Notes arrive when the command exits, and again when what it left running has ended.
    pub fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notes)
    }

    async fn relay(
        &mut self,
        until: Until,
        stop: impl Future<Output = ()>,
        mut on_output: impl FnMut(Stream, &[u8]),
    ) -> io::Result<Exit> {
        self.streams.stdin = None;
        let mut stdout = Output::new(self.take_stdout())?;
        let mut stderr = Output::new(self.take_stderr())?;
        let mut stop = pin!(stop);
        let exit = loop {
            tokio::select! {
                () = &mut stop, if self.stop.is_some() => self.stop(),
                bytes = stdout.next() => on_output(Stream::Stdout, bytes?),
                bytes = stderr.next() => on_output(Stream::Stderr, bytes?),
                exit = self.wait_until(until) => break exit,
            }
        };
        let stdout = stdout.drain(|bytes| on_output(Stream::Stdout, bytes));
        let stderr = stderr.drain(|bytes| on_output(Stream::Stderr, bytes));
        if exit.as_ref().is_ok_and(|exit| exit.left_running) {
            self.streams.stdout = stdout;
            self.streams.stderr = stderr;
        }
        exit
    }

    async fn wait_until(&mut self, until: Until) -> io::Result<Exit> {
        let exit = self.wait().await?;
        match until {
            Until::LastExit if exit.left_running => self.last_exit.wait(&mut self.notes).await,
            _ => Ok(exit),
        }
    }
}

#[derive(Clone, Copy)]
enum Until {
    Exit,
    LastExit,
}

impl Ending {
    async fn wait(&mut self, notes: &mut Vec<String>) -> io::Result<Exit> {
        loop {
            match self {
                Self::Awaited(told) => {
                    let exit = told.await.map_err(io::Error::other).and_then(|ended| {
                        notes.extend(ended.notes);
                        ended.exit
                    });
                    *self = Self::Known(exit);
                }
                Self::Known(Ok(exit)) => return Ok(*exit),
                Self::Known(Err(error)) => {
                    return Err(io::Error::new(error.kind(), error.to_string()));
                }
            }
        }
    }
}
