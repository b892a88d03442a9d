//! What the clones of a conversation share, and how one of them gets the run to itself.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_core::checkpoint::Checkpoints;
use agent_core::run::{Journal, Run};
use agent_core::{Agent, CancellationToken};

use super::error::{ConversationError, Result};
use super::head::{Head, Replica};
use super::log::Log;
use super::record::RunStart;

pub(super) struct Shared {
    pub log: Arc<Log>,
    setup: Mutex<Setup>,
    /// Each interrupt fires it and puts a new one in its place.
    interrupt: Mutex<CancellationToken>,
    /// A change takes it out, and puts it back once stored. After a failure or a dropped future it is missing, and is
    /// loaded again from the log.
    head: Mutex<Option<Head>>,
    /// It is made by the first read that finds the head missing.
    replica: tokio::sync::Mutex<Option<Replica>>,
    turn: tokio::sync::Mutex<()>,
    is_running: AtomicBool,
}

/// What the host chose. None of it is stored.
#[derive(Clone)]
pub(super) struct Setup {
    pub agent: Agent,
    pub budget_usd: Option<f64>,
    pub checkpoints: Option<Arc<dyn Checkpoints>>,
}

/// The sole right to change the run, with the setup as it was when that was granted.
pub(super) struct Claim<'a> {
    pub log: &'a Arc<Log>,
    pub setup: Setup,
    shared: &'a Shared,
    _turn: tokio::sync::MutexGuard<'a, ()>,
}

/// Marks a task as running. Until it is dropped, other claims fail at once and do not wait.
pub(super) struct Running<'a>(&'a AtomicBool);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    pub async fn new(log: Arc<Log>, setup: Setup) -> Result<Self> {
        let shared = Self {
            log,
            setup: Mutex::new(setup),
            interrupt: Mutex::default(),
            head: Mutex::default(),
            replica: Default::default(),
            turn: Default::default(),
            is_running: AtomicBool::new(false),
        };
        let head = shared.load().await?;
        *lock(&shared.head) = Some(head);
        Ok(shared)
    }

    pub fn setup(&self) -> MutexGuard<'_, Setup> {
        lock(&self.setup)
    }

    /// A token that the next interrupt fires.
    pub fn next_interrupt(&self) -> CancellationToken {
        lock(&self.interrupt).child_token()
    }

    pub fn interrupt(&self) {
        std::mem::take(&mut *lock(&self.interrupt)).cancel();
    }

    pub fn is_running(&self) -> bool {
        self.is_running.load(Ordering::SeqCst)
    }

    /// Claims the run for a short change. It waits for other short changes, and fails while a task runs.
    pub async fn claim(&self) -> Result<Claim<'_>> {
        match self.is_running() {
            true => Err(ConversationError::Busy),
            false => self.wait_for_turn().await,
        }
    }

    pub async fn claim_for_task(&self) -> Result<(Running<'_>, Claim<'_>)> {
        if self.is_running.swap(true, Ordering::SeqCst) {
            return Err(ConversationError::Busy);
        }
        let running = Running(&self.is_running);
        Ok((running, self.wait_for_turn().await?))
    }

    async fn wait_for_turn(&self) -> Result<Claim<'_>> {
        let turn = self.turn.lock().await;
        // Waits for an append that a dropped future may have left in flight.
        drop(self.log.writer().await?);
        Ok(Claim {
            log: &self.log,
            setup: self.setup().clone(),
            shared: self,
            _turn: turn,
        })
    }

    /// Looks at the run as it was last stored, even while a task runs.
    pub async fn read<T>(&self, look: impl FnOnce(&Run) -> T) -> Result<Option<T>> {
        if let Some(head) = &mut *lock(&self.head) {
            head.bind(&self.setup().agent)?;
            return Ok(head.run.as_ref().map(look));
        }
        drop(self.log.writer().await?);
        let mut kept = self.replica.lock().await;
        let replica = match kept.take() {
            Some(replica) => replica.catch_up(&self.log).await?,
            None => Replica::load(&self.log).await?,
        };
        let head = &mut kept.insert(replica).head;
        head.bind(&self.setup().agent)?;
        Ok(head.run.as_ref().map(look))
    }

    async fn load(&self) -> Result<Head> {
        let mut head = Replica::load(&self.log).await?.head;
        head.bind(&self.setup().agent)?;
        Ok(head)
    }
}

impl Claim<'_> {
    pub async fn take_head(&self) -> Result<Head> {
        let kept = lock(&self.shared.head).take();
        let mut head = match kept {
            Some(head) => head,
            None => self.shared.load().await?,
        };
        head.bind(&self.setup.agent)?;
        Ok(head)
    }

    pub fn put_back(&self, journal: Journal, run: Option<Run>) {
        *lock(&self.shared.head) = Some(Head { journal, run });
    }

    pub fn forget_head(&self) {
        *lock(&self.shared.head) = None;
    }

    /// Stores the run. If it `begins`, it is a new run of the timeline, and otherwise the last one goes on.
    pub async fn save(
        &self,
        mut journal: Journal,
        mut run: Run,
        begins: Option<RunStart>,
    ) -> Result<()> {
        self.log.state().begins = begins;
        let saved = journal.save(&mut run).await;
        saved.map_err(|error| self.log.failure(error))?;
        self.put_back(journal, Some(run));
        Ok(())
    }
}

/// What did not reach the store is pending again.
impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut state = self.log.state();
        state.begins = None;
        state.takes.clear();
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::SeqCst);
    }
}
