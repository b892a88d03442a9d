//! The public handle, which does one thing at a time and does it off the runtime.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use agent_core::checkpoint::{CheckpointError, CheckpointId, Checkpoints, Restoration};
use agent_core::store::{LogId, Store};
use agent_core::text::Redactor;
use agent_jail::fs::Jail;
use async_trait::async_trait;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, oneshot};

use super::catalog::{Catalog, Claim, Record};
use super::recorder::{Activity, Recorder, Result, Setup};
use super::settings::Settings;
use super::sweep::sweep;
use super::timeline::{Phase, Timeline};
use crate::own_thread;

/// [`Checkpoints`] of the files in a [`Jail`], kept in a [`Store`] for one conversation.
///
/// It keeps content, modes, links and folders. It leaves out what the jail denies, repositories' own data, ignored
/// folders and large files. An operation that has begun comes to its end even if its future is dropped.
pub struct FileCheckpoints {
    setup: Setup,
    state: Arc<Mutex<State>>,
}

struct State {
    activity: Activity,
    /// Opened on first use, and again after a failure.
    recorder: Option<Recorder>,
}

impl FileCheckpoints {
    /// The checkpoints of `conversation`, with any that `store` already has. Nothing is read until they are used.
    ///
    /// Build sandboxes on `jail` or on a clone of it, or their jobs' changes count as the user's.
    pub fn new(jail: Jail, store: Arc<dyn Store>, conversation: &LogId) -> Self {
        Self::with_setup(Setup {
            jail,
            store,
            log: Timeline::log_of(conversation),
            settings: Settings::default(),
        })
    }

    /// Leaves out each file that holds a secret which is registered with `redactor`, as files are stored unmasked.
    #[must_use]
    pub fn with_redactor(mut self, redactor: Redactor) -> Self {
        self.setup.settings.redactor = redactor;
        self
    }

    /// Leaves out files of more than this many bytes. The default is 16 MiB.
    #[must_use]
    pub fn with_max_file_bytes(mut self, bytes: u64) -> Self {
        self.setup.settings.max_file_bytes = bytes;
        self
    }

    /// Refuses a checkpoint that would read more than this many bytes. The default is 4 GiB.
    #[must_use]
    pub fn with_max_total_bytes(mut self, bytes: u64) -> Self {
        self.setup.settings.max_total_bytes = bytes;
        self
    }

    /// Refuses a checkpoint of more files, links and folders than this. The default is 500,000.
    #[must_use]
    pub fn with_max_entries(mut self, entries: usize) -> Self {
        self.setup.settings.max_entries = entries;
        self
    }

    /// Never looks at this file or folder, such as the host's own log. The path is from the root, or absolute.
    #[must_use]
    pub fn without(mut self, path: impl Into<PathBuf>) -> Self {
        self.setup.settings.excluded.push(path.into());
        self
    }

    /// Deletes all of this conversation's checkpoints, and the content that no other needs. No file is changed.
    pub async fn delete(&self) -> Result<()> {
        self.exclusively(async |setup, state| {
            state.recorder = None;
            setup.store.delete(&setup.log).await?;
            let mut catalog = Catalog::load(setup.store.clone(), setup.log.tenant()).await?;
            let nothing = Claim::new(setup.log.name(), 0);
            catalog
                .append_until_done(&[Record::Claimed(nothing)])
                .await?;
            Ok(sweep(&mut catalog).await?)
        })
        .await
    }

    fn with_setup(setup: Setup) -> Self {
        let state = State {
            activity: Activity::new(&setup.jail),
            recorder: None,
        };
        Self {
            setup,
            state: Arc::new(Mutex::new(state)),
        }
    }

    async fn exclusively<T: Send + 'static>(
        &self,
        job: impl AsyncFnOnce(&Setup, &mut State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut state = self.state.clone().lock_owned().await;
        let setup = self.setup.clone();
        let (sender, receiver) = oneshot::channel();
        own_thread::spawn("checkpoints", async move || {
            let result = job(&setup, &mut state).await;
            drop(state);
            drop(sender.send(result));
        })?;
        receiver.await.map_err(io::Error::other)?
    }

    /// Does `job` while no call runs. Any call that is still counted was dropped with its run, so the count is reset.
    async fn between_calls<T: Send + 'static>(
        &self,
        job: impl AsyncFnOnce(&mut Recorder, &mut Activity) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.exclusively(async |setup, state| {
            state.activity.calls = 0;
            state.with_recorder(setup, job).await
        })
        .await
    }

    /// A failure stops no call. The next scan then cannot tell whose the changes are.
    async fn count_calls(&self, change: fn(usize) -> usize) {
        let counted = self.exclusively(async move |setup, state| {
            let calls = change(state.activity.calls);
            let next = if calls == 0 { Phase::Idle } else { Phase::Call };
            let record =
                async |it: &mut Recorder, activity: &mut Activity| it.record(activity, next).await;
            let recorded = state.with_recorder(setup, record).await;
            state.activity.calls = calls;
            state.activity.is_behind = recorded.is_err();
            recorded
        });
        if let Err(error) = counted.await {
            tracing::warn!(%error, "no checkpoint was made around a call");
        }
    }
}

impl State {
    async fn with_recorder<T>(
        &mut self,
        setup: &Setup,
        job: impl AsyncFnOnce(&mut Recorder, &mut Activity) -> Result<T>,
    ) -> Result<T> {
        let mut recorder = match self.recorder.take() {
            Some(recorder) => recorder,
            None => Recorder::open(setup).await?,
        };
        let result = job(&mut recorder, &mut self.activity).await;
        if let Ok(_) | Err(CheckpointError::Unknown(_)) = result {
            self.recorder = Some(recorder);
        }
        result
    }
}

#[async_trait]
impl Checkpoints for FileCheckpoints {
    async fn save(&self) -> Result<CheckpointId> {
        self.between_calls(async |it, activity| it.record(activity, Phase::Idle).await)
            .await
    }

    async fn preview(&self, to: CheckpointId) -> Result<Restoration> {
        self.between_calls(async move |it, activity| it.preview(activity, to).await)
            .await
    }

    async fn restore(&self, to: CheckpointId) -> Result<Restoration> {
        self.between_calls(async move |it, activity| it.restore(activity, to).await)
            .await
    }

    async fn prune(&self, before: CheckpointId) -> Result<()> {
        self.exclusively(async move |setup, state| {
            state
                .with_recorder(setup, async |it, _| it.prune(before).await)
                .await
        })
        .await
    }

    async fn fork(&self, conversation: &LogId) -> Result<Arc<dyn Checkpoints>> {
        if conversation.tenant() != self.setup.log.tenant() {
            let text = "tenants share no content, so checkpoints cannot go to another; fork within the tenant";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, text).into());
        }
        let log = Timeline::log_of(conversation);
        let fork = Self::with_setup(Setup {
            log: log.clone(),
            ..self.setup.clone()
        });
        self.between_calls(async |it, activity| it.fork(activity, log).await)
            .await?;
        Ok(Arc::new(fork))
    }

    async fn call_starts(&self) {
        self.count_calls(|calls| calls + 1).await;
    }

    async fn call_ended(&self) {
        self.count_calls(|calls| calls.saturating_sub(1)).await;
    }
}

impl Drop for State {
    /// Giving watches back takes the kernel some milliseconds.
    fn drop(&mut self) {
        if let (Some(recorder), Ok(runtime)) = (self.recorder.take(), Handle::try_current()) {
            runtime.spawn_blocking(|| drop(recorder));
        }
    }
}

impl fmt::Debug for FileCheckpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileCheckpoints")
            .field("root", &self.setup.jail.root())
            .field("log", &self.setup.log)
            .finish_non_exhaustive()
    }
}
