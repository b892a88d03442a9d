//! The three logs that hold a run: its journal, its inbox and its updates.

use std::io;
use std::sync::Arc;

use agent_core::Store;
use agent_core::run::{Journal, Run};
use agent_core::store::{BlobId, LogId};

use super::error::{Error, Result, io_error};
use super::side_log::SideLog;

const INBOX_PREFIX: &str = "temporal-inbox-";
const UPDATES_PREFIX: &str = "temporal-updates-";
const HASH_DIGITS: usize = 32;

#[derive(Clone)]
pub(super) struct StoredRun {
    pub store: Arc<dyn Store>,
    /// The journal.
    pub log: LogId,
}

impl StoredRun {
    pub fn new(store: Arc<dyn Store>, log: LogId) -> Self {
        Self { store, log }
    }

    pub async fn load(&self) -> Result<Run> {
        let (_, run) = Journal::load(self.store.clone(), self.log.clone()).await?;
        run.ok_or_else(|| Error::NoRun(self.log.clone()))
    }

    /// What hosts have sent to the run.
    pub fn inbox(&self) -> SideLog {
        self.side_log(INBOX_PREFIX)
    }

    /// What the run has reported.
    pub fn updates(&self) -> SideLog {
        self.side_log(UPDATES_PREFIX)
    }

    /// Whether the name is really that of another run's inbox or updates.
    pub fn is_side_log(&self) -> bool {
        let is_hash = |text: &str| {
            text.len() == HASH_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        [INBOX_PREFIX, UPDATES_PREFIX]
            .into_iter()
            .filter_map(|prefix| self.log.name().strip_prefix(prefix))
            .any(is_hash)
    }

    pub async fn has_side_logs(&self) -> io::Result<bool> {
        Ok(self.inbox().exists().await? || self.updates().exists().await?)
    }

    pub async fn delete_side_logs(&self) -> io::Result<()> {
        self.inbox().delete().await?;
        self.updates().delete().await
    }

    /// The journal goes last, so that after a failure the run is still listed, and can be deleted again.
    pub async fn delete(&self) -> io::Result<()> {
        self.delete_side_logs().await?;
        self.store.delete(&self.log).await.map_err(io_error)
    }

    /// The run's name may be as long as a name can be, so this has its hash.
    fn side_log(&self, prefix: &str) -> SideLog {
        let hash = BlobId::of(self.log.name().as_bytes());
        let name = format!("{prefix}{}", &hash.as_str()[..HASH_DIGITS]);
        SideLog::new(self.store.clone(), LogId::new(self.log.tenant(), name))
    }
}
