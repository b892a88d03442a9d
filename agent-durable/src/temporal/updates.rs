//! Following a run from another process.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use agent_core::Update;
use agent_core::store::LogId;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::error::Result;
use super::link::Link;
use super::side_log::SideLog;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A run's [`Update`]s in order, read from the store. Any number of hosts may follow one run.
pub struct Updates {
    link: Link,
    log: LogId,
    position: u64,
    unread: VecDeque<Update>,
    closing: Option<BoxFuture<'static, Result<()>>>,
    /// How the workflow closed, to be told once all that it wrote is read.
    closed: Option<Result<()>>,
}

impl Updates {
    pub(super) fn new(link: Link, log: LogId) -> Self {
        Self {
            link,
            log,
            position: 0,
            unread: VecDeque::new(),
            closing: None,
            closed: None,
        }
    }

    /// The next update, or `None` once no workflow drives the run and all are read. It is safe to use in `select!`, and
    /// after an error it goes on where it was.
    ///
    /// Updates come within about a fifth of a second of each other, and within a second after a silence.
    pub async fn next(&mut self) -> Result<Option<Update>> {
        let mut pause = FIRST_PAUSE;
        while self.unread.is_empty() {
            let log = SideLog::updates(&self.link.store, &self.log);
            let batches: Vec<Vec<Update>> = log.read(self.position).await?;
            self.position += batches.len() as u64;
            self.unread.extend(batches.into_iter().flatten());
            if !self.unread.is_empty() {
                break;
            }
            match self.closed.take() {
                Some(closed) => return closed.map(|()| None),
                None => self.wait(pause).await,
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Ok(self.unread.pop_front())
    }

    /// Waits that long, or until the workflow has closed.
    async fn wait(&mut self, pause: Duration) {
        let closing = self.closing.get_or_insert_with(|| {
            let link = self.link.clone();
            let log = self.log.clone();
            async move { link.closed(&log).await }.boxed()
        });
        if let Ok(closed) = tokio::time::timeout(pause, closing).await {
            self.closing = None;
            self.closed = Some(closed);
        }
    }
}

impl fmt::Debug for Updates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Updates")
            .field("log", &self.log)
            .finish_non_exhaustive()
    }
}
