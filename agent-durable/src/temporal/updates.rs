//! Following a run from another process.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use agent_core::Update;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::timeout;

use super::error::Result;
use super::remote_workflow::RemoteWorkflow;
use super::side_log::SideLog;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A run's [`Update`]s in order, read from the store. Any number of hosts may follow one run.
pub struct Updates {
    log: SideLog,
    workflow: RemoteWorkflow,
    position: u64,
    unread: VecDeque<Update>,
    /// The request that waits for the workflow to close. It is kept from one pause to the next.
    closing: Option<BoxFuture<'static, Result<()>>>,
    /// How the workflow closed. It is returned once all that the workflow wrote is read.
    closed: Option<Result<()>>,
}

impl Updates {
    pub(super) fn new(log: SideLog, workflow: RemoteWorkflow) -> Self {
        Self {
            log,
            workflow,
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
        loop {
            if self.unread.is_empty() {
                self.read_more().await?;
            }
            if let Some(update) = self.unread.pop_front() {
                return Ok(Some(update));
            }
            if let Some(closed) = self.closed.take() {
                return closed.map(|()| None);
            }
            self.wait(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn read_more(&mut self) -> Result<()> {
        let batches: Vec<Vec<Update>> = self.log.read(self.position).await?;
        self.position += batches.len() as u64;
        self.unread.extend(batches.into_iter().flatten());
        Ok(())
    }

    /// Waits that long, or until the workflow has closed.
    async fn wait(&mut self, pause: Duration) {
        let closing = self.closing.get_or_insert_with(|| {
            let workflow = self.workflow.clone();
            async move { workflow.closed().await }.boxed()
        });
        if let Ok(closed) = timeout(pause, closing).await {
            self.closing = None;
            self.closed = Some(closed);
        }
    }
}

impl fmt::Debug for Updates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Updates")
            .field("workflow_id", &self.workflow.id())
            .finish_non_exhaustive()
    }
}
