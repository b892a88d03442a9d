//! A running `chat`, whose output a test can wait for.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Watched {
    child: Child,
    keyboard: File,
    output: Receiver<Vec<u8>>,
    shown: Vec<u8>,
    seen: usize,
}

impl Watched {
    /// With a pseudo-terminal as its controlling terminal, so that the kernel turns Ctrl-C into a signal.
    pub fn in_terminal(command: &Command) -> Self {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).unwrap();
        unlockpt(&master).unwrap();
        let name = ptsname(&master, []).unwrap();
        let flags =
            rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let terminal = rustix::fs::open(name, flags, rustix::fs::Mode::empty()).unwrap();

        let mut leader = Command::new("setsid");
        leader
            .arg("--ctty")
            .arg(command.get_program())
            .args(command.get_args());
        leader
            .current_dir(command.get_current_dir().unwrap())
            .env_clear();
        leader.envs(
            command
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        leader.stdin(terminal.try_clone().unwrap());
        Self::start(leader, terminal, master.try_clone().unwrap(), master)
    }

    /// With pipes for its input and its output.
    pub fn in_pipes(mut command: Command) -> Self {
        let (stdin, keyboard) = std::io::pipe().unwrap();
        let (screen, stdout) = std::io::pipe().unwrap();
        command.stdin(stdin);
        Self::start(command, stdout.into(), keyboard.into(), screen.into())
    }

    fn start(mut command: Command, stdout: OwnedFd, keyboard: OwnedFd, screen: OwnedFd) -> Self {
        let child = command
            .stderr(stdout.try_clone().unwrap())
            .stdout(stdout)
            .spawn()
            .unwrap();
        let (sender, output) = channel();
        let mut screen = File::from(screen);
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = screen.read(&mut buffer) {
                _ = sender.send(buffer[..count].to_vec());
            }
        });
        Self {
            child,
            keyboard: keyboard.into(),
            output,
            shown: Vec::new(),
            seen: 0,
        }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for `text`, after whatever was last waited for.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        loop {
            let mut windows = self.shown[self.seen..].windows(text.len());
            if let Some(at) = windows.position(|window| window == text.as_bytes()) {
                self.seen += at + text.len();
                return self;
            }
            match self.output.recv_timeout(PATIENCE) {
                Ok(bytes) => self.shown.extend(bytes),
                Err(_) => panic!("{text:?} never came:\n{}", self.shown()),
            }
        }
    }

    pub fn shown(&self) -> String {
        String::from_utf8_lossy(&self.shown).replace("\r\n", "\n")
    }

    /// Presses Ctrl-D, and waits for the exit.
    #[track_caller]
    pub fn leave(&mut self) -> ExitStatus {
        self.press("\x04");
        loop {
            match self.output.recv_timeout(PATIENCE) {
                Ok(bytes) => self.shown.extend(bytes),
                Err(RecvTimeoutError::Disconnected) => return self.child.wait().unwrap(),
                Err(RecvTimeoutError::Timeout) => panic!("it did not exit:\n{}", self.shown()),
            }
        }
    }
}

/// Sends SIGKILL.
impl Drop for Watched {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
