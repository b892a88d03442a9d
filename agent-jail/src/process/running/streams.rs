//! A command's standard streams: pipes, or a terminal.

use std::ffi::CString;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags, fcntl_setfl, openat};
use rustix::pty::{grantpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::io::Interest;
use tokio::net::unix::pipe::Sender;

use crate::process::command::Input;
use crate::process::error::SandboxError;

/// Wide, so that programs wrap few lines.
const SIZE: Winsize = Winsize {
    ws_row: 50,
    ws_col: 200,
    ws_xpixel: 0,
    ws_ypixel: 0,
};

/// The host's ends.
#[derive(Debug, Default)]
pub struct Streams {
    pub stdin: Option<PipeWriter>,
    /// Where there is a terminal, what it shows.
    pub stdout: Option<PipeReader>,
    pub stderr: Option<PipeReader>,
    pub terminal: Option<Terminal>,
}

/// The command's ends.
#[derive(Debug)]
pub enum Stdio {
    Pipes {
        stdin: Option<OwnedFd>,
        stdout: OwnedFd,
        stderr: OwnedFd,
    },
    /// The command opens it by this path, which is then the name that it finds for it.
    Terminal(CString),
}

/// The keyboard of a command that has a terminal. It comes from
/// [`Child::take_terminal`](crate::process::Child::take_terminal).
#[derive(Debug)]
pub struct Terminal(OwnedFd);

impl Terminal {
    /// Types `keys`, and waits while the terminal's buffer is full.
    ///
    /// Control characters act as they do on a keyboard: byte 3 interrupts, and byte 4 ends the input.
    pub async fn write(&self, mut keys: &[u8]) -> io::Result<()> {
        let terminal = Sender::from_owned_fd_unchecked(self.0.try_clone()?)?;
        while !keys.is_empty() {
            if terminal.ready(Interest::WRITABLE).await?.is_write_closed() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            match terminal.try_write(keys) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => keys = &keys[written?..],
            }
        }
        Ok(())
    }
}

/// Makes the streams that `input` asks for. A terminal comes from the device `ptmx` in `folder`.
pub fn connect(
    input: Input,
    folder: impl AsFd,
    ptmx: &str,
) -> Result<(Streams, Stdio), SandboxError> {
    match input {
        Input::Terminal => terminal(folder, ptmx).map_err(SandboxError::os("open a terminal")),
        _ => pipes(input == Input::Pipe).map_err(SandboxError::os("create a pipe")),
    }
}

fn pipes(has_input: bool) -> io::Result<(Streams, Stdio)> {
    let (input, stdin) = has_input.then(io::pipe).transpose()?.unzip();
    let (stdout, output) = io::pipe()?;
    let (stderr, errors) = io::pipe()?;
    let streams = Streams {
        stdin,
        stdout: Some(stdout),
        stderr: Some(stderr),
        terminal: None,
    };
    let stdio = Stdio::Pipes {
        stdin: input.map(Into::into),
        stdout: output.into(),
        stderr: errors.into(),
    };
    Ok((streams, stdio))
}

fn terminal(folder: impl AsFd, ptmx: &str) -> io::Result<(Streams, Stdio)> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let master = openat(folder, ptmx, flags, Mode::empty())?;
    fcntl_setfl(&master, OFlags::NONBLOCK)?;
    grantpt(&master)?;
    unlockpt(&master)?;
    // Some systems take a size only once the other end is open. Programs then assume one.
    let _ = tcsetwinsize(&master, SIZE);
    let name = ptsname(&master, Vec::new())?;
    let streams = Streams {
        stdout: Some(master.try_clone()?.into()),
        terminal: Some(Terminal(master)),
        ..Streams::default()
    };
    Ok((streams, Stdio::Terminal(name)))
}
