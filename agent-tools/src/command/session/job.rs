//! One command of a session, from its start until its last process is gone.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{io, mem};

use agent_core::text::{Capture, Captured};
use agent_jail::process::{Child, Exit, Stream, Terminal};
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::timeout;

use super::state::MAX_LISTING;
use crate::command::failure::Failure;
use crate::command::result::WITHHELD;
use crate::command::run::{may_be_shown, on_own_thread, sandbox_notes};
use crate::lock::lock;

/// After this long without more output, a program is taken to be waiting.
const QUIET: Duration = Duration::from_millis(500);

/// Dropping this stops the command.
pub(super) struct Job(Arc<Shared>);

struct Shared {
    unread: Mutex<Unread>,
    status: watch::Sender<Status>,
    stop: Notify,
}

struct Unread {
    /// `None` once the last of the output has been read.
    capture: Option<Capture>,
    notes: Vec<String>,
    terminal: Option<Arc<Terminal>>,
}

#[derive(Clone, Default)]
struct Status {
    has_output: bool,
    end: Option<End>,
}

#[derive(Clone)]
pub(super) enum End {
    Exited(Exit),
    /// The processes that a call left running have ended. Their exit codes are not known.
    Gone {
        stopped: bool,
    },
    Lost(String),
}

/// What a job has printed since it was last read, and how it ended if it has.
pub(super) struct JobUpdate {
    pub output: Captured,
    pub notes: Vec<String>,
    pub end: Option<End>,
}

/// How the bash of a foreground call ended.
pub(super) struct Returned {
    pub exit: Exit,
    pub update: JobUpdate,
    pub listing: Vec<u8>,
}

impl Job {
    /// Watches a command whose standard error lists its state, and tells when its bash has exited.
    pub fn foreground(
        mut child: Child,
        capture: Capture,
    ) -> Result<(Self, oneshot::Receiver<io::Result<Returned>>), Failure> {
        let shared = Shared::new(capture, None);
        let job = Self(shared.clone());
        let (sender, receiver) = oneshot::channel();
        on_own_thread(async move {
            let mut listing = Vec::new();
            let on_output = |stream, bytes: &[u8]| match stream {
                Stream::Stdout => shared.push(bytes),
                Stream::Stderr if listing.len() < MAX_LISTING => listing.extend(bytes),
                Stream::Stderr => {}
            };
            let exit = child.communicate(shared.stop.notified(), on_output).await;
            let left_running = exit.as_ref().is_ok_and(|exit| exit.left_running);
            if !may_be_shown(&exit) {
                shared.withhold();
            }
            // Read here, since that may write a spill file.
            let mut update = shared.read(!left_running);
            update.notes = sandbox_notes(&mut child);
            drop(sender.send(exit.map(|exit| Returned {
                exit,
                update,
                listing,
            })));
            if left_running {
                let end = |exit: Exit| End::Gone {
                    stopped: exit.stopped,
                };
                shared.follow(child, Some(Stream::Stdout), end).await;
            }
        })?;
        Ok((job, receiver))
    }

    pub fn background(mut child: Child, capture: Capture) -> Result<Self, Failure> {
        let shared = Shared::new(capture, child.take_terminal());
        let job = Self(shared.clone());
        on_own_thread(async move { shared.follow(child, None, End::Exited).await })?;
        Ok(job)
    }

    pub fn end(&self) -> Option<End> {
        self.0.status.borrow().end.clone()
    }

    pub fn has_output(&self) -> bool {
        self.0.status.borrow().has_output
    }

    pub fn terminal(&self) -> Option<Arc<Terminal>> {
        self.0.unread().terminal.clone()
    }

    pub fn read(&self) -> JobUpdate {
        let end = self.end();
        let update = self.0.read(end.is_some());
        JobUpdate { end, ..update }
    }

    pub fn stop(&self) {
        self.0.stop.notify_one();
    }

    pub async fn ended(&self) {
        let mut status = self.0.status.subscribe();
        drop(status.wait_for(|status| status.end.is_some()).await);
    }

    /// Waits until it has ended, or has written something and then fallen quiet.
    pub async fn settled(&self) {
        let mut status = self.0.status.subscribe();
        drop(
            status
                .wait_for(|it| it.has_output || it.end.is_some())
                .await,
        );
        while self.end().is_none() && timeout(QUIET, status.changed()).await.is_ok() {}
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shared {
    fn new(capture: Capture, terminal: Option<Terminal>) -> Arc<Self> {
        Arc::new(Self {
            unread: Mutex::new(Unread {
                capture: Some(capture),
                notes: Vec::new(),
                terminal: terminal.map(Arc::new),
            }),
            status: watch::Sender::default(),
            stop: Notify::new(),
        })
    }

    /// Captures both outputs, or `only` one, until the last process is gone.
    async fn follow(&self, mut child: Child, only: Option<Stream>, end: impl FnOnce(Exit) -> End) {
        let on_output = |stream, bytes: &[u8]| {
            if only.is_none_or(|only| only == stream) {
                self.push(bytes);
            }
        };
        let exit = child.follow(self.stop.notified(), on_output).await;
        let is_exposed = exit.as_ref().is_ok_and(|exit| exit.secret_exposed);
        if is_exposed {
            self.withhold();
        }
        let end = exit.map_or_else(|error| End::Lost(error.to_string()), end);
        let mut unread = self.unread();
        unread.notes = sandbox_notes(&mut child);
        unread.notes.extend(is_exposed.then(|| WITHHELD.into()));
        unread.terminal = None;
        self.status.send_modify(|status| status.end = Some(end));
    }

    /// Drops the unread output, and all that follows.
    fn withhold(&self) {
        if let Some(capture) = self.unread().capture.take() {
            capture.discard();
        }
    }

    fn push(&self, bytes: &[u8]) {
        if let Some(capture) = &mut self.unread().capture {
            capture.push(bytes);
            self.status.send_modify(|status| status.has_output = true);
        }
    }

    fn read(&self, is_last: bool) -> JobUpdate {
        let mut unread = self.unread();
        self.status.send_modify(|status| status.has_output = false);
        let output = if is_last {
            unread.capture.take().map(Capture::finish)
        } else {
            unread.capture.as_mut().map(Capture::take)
        };
        JobUpdate {
            output: output.unwrap_or_else(|| Capture::new(0).finish()),
            notes: mem::take(&mut unread.notes),
            end: None,
        }
    }

    fn unread(&self) -> MutexGuard<'_, Unread> {
        lock(&self.unread)
    }
}
