//! Lines from standard input, and Ctrl-C.

use std::io::{self, BufRead, IsTerminal, Read};

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use crate::screen::Screen;

const MAX_LINE_BYTES: usize = 16 << 20;

pub enum Typed {
    Line(String),
    Interrupt,
    End,
}

pub struct Input {
    /// Whether the input is a terminal that has not been closed.
    pub has_person: bool,
    lines: mpsc::Receiver<String>,
    interrupts: Signal,
}

impl Input {
    pub fn open(screen: Screen) -> io::Result<Self> {
        let (sender, lines) = mpsc::channel(1);
        // A thread of its own, since a runtime that shuts down would wait for a blocked read.
        std::thread::spawn(move || {
            if let Err(error) = read_lines(&sender, &screen) {
                screen.note(format_args!("error: cannot read the input: {error}"));
            }
        });
        Ok(Self {
            has_person: io::stdin().is_terminal(),
            lines,
            interrupts: signal(SignalKind::interrupt())?,
        })
    }

    pub async fn next(&mut self) -> Typed {
        let line = tokio::select! {
            biased;
            _ = self.interrupts.recv() => return Typed::Interrupt,
            line = self.lines.recv() => line,
        };
        self.has_person &= line.is_some();
        line.map_or(Typed::End, Typed::Line)
    }

    /// Like [`next`](Self::next), during a task. Piped lines wait until it has ended.
    pub async fn meanwhile(&mut self) -> Typed {
        if self.has_person {
            return self.next().await;
        }
        self.interrupts.recv().await;
        Typed::Interrupt
    }
}

fn read_lines(lines: &mpsc::Sender<String>, screen: &Screen) -> io::Result<()> {
    let mut stdin = io::stdin().lock();
    loop {
        let mut bytes = Vec::new();
        let mut bounded = stdin.by_ref().take(MAX_LINE_BYTES as u64 + 1);
        if bounded.read_until(b'\n', &mut bytes)? == 0 {
            return Ok(());
        }
        if bytes.len() > MAX_LINE_BYTES && !bytes.ends_with(b"\n") {
            screen.note(
                "error: a line over 16 MiB was not sent; put the text in a file, and name that",
            );
            stdin.skip_until(b'\n')?;
            continue;
        }
        // Each line of UTF-16 has one, and would reach the model as noise, `/undo` included.
        if bytes.contains(&0) {
            screen.note("error: a line with a NUL byte was not sent; give the input as UTF-8");
            continue;
        }
        if str::from_utf8(&bytes).is_err() {
            screen.note("warning: bytes that are not UTF-8 were replaced");
        }
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_start_matches('\u{feff}').trim();
        if lines.blocking_send(line.into()).is_err() {
            return Ok(());
        }
    }
}
