//! The one writer of a conversation's log, which its journal and its handles share.

use std::fmt::Display;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_core::checkpoint::LOG_PREFIX;
use agent_core::store::{BlobId, LogId, Store, StoreError};
use agent_core::text::Redactor;
use tokio::sync::OwnedMutexGuard;

use super::error::{ConversationError, Result};
use super::record::{Change, InheritedRun, Record, RunStart};
use super::timeline::Timeline;
use crate::stored::unblock;

pub(super) struct Log {
    pub store: Arc<dyn Store>,
    pub id: LogId,
    pub session_id: String,
    redactor: Redactor,
    state: Mutex<State>,
    end: Arc<tokio::sync::Mutex<End>>,
    has_other_writer: AtomicBool,
}

#[derive(Default)]
pub(super) struct State {
    /// It holds only what the store has taken.
    pub timeline: Timeline,
    /// The run that the journal's next entry begins.
    pub begins: Option<RunStart>,
    /// The pending messages that are in the run, and will be in that entry.
    pub takes: Vec<u64>,
    /// The pending messages that are being withdrawn.
    pub withdrawing: Vec<u64>,
}

/// Where the next record goes.
#[derive(Default)]
struct End {
    position: u64,
    /// A record whose append failed. The store may have kept it anyway.
    in_doubt: Option<(String, Change)>,
}

/// The right to append the next record.
pub(super) struct Writer {
    log: Arc<Log>,
    end: OwnedMutexGuard<End>,
}

impl Log {
    pub async fn load(store: Arc<dyn Store>, id: LogId, redactor: &Redactor) -> Result<Arc<Self>> {
        if id.name().starts_with(LOG_PREFIX) {
            return Err(ConversationError::Invalid(format!(
                "names that begin with {LOG_PREFIX:?} are kept for checkpoints; give the conversation another"
            )));
        }
        let mut log = Self {
            store,
            id,
            session_id: uuid::Uuid::new_v4().to_string(),
            redactor: redactor.clone(),
            state: Mutex::default(),
            end: Arc::default(),
            has_other_writer: AtomicBool::new(false),
        };
        let lines = log.store.load(&log.id, 0).await;
        let lines = lines.map_err(|error| log.failure(error))?;
        let parse = |line: String| serde_json::from_str::<Record>(&line);
        let records = unblock(move || Ok(Vec::from_iter(lines.into_iter().map(parse)))).await;
        let records = records.map_err(|error| log.failure(error))?;
        log.end.lock().await.position = records.len() as u64;
        for (position, record) in (0..).zip(records) {
            let record = record.map_err(|error| {
                log.damage(format!(
                    "entry {position} is no conversation's record: {error}"
                ))
            })?;
            if let Some(session_id) = record.session_id {
                log.session_id = session_id;
            }
            if let Change::Forked(blobs) = &record.change {
                for blob in blobs {
                    log.inherit(blob).await?;
                }
            }
            log.apply(position, record.change)?;
        }
        Ok(Arc::new(log))
    }

    async fn inherit(&self, blob: &BlobId) -> Result<()> {
        let missing = || {
            self.damage(format!(
                "it is a fork, and the blob {blob} or one before it is missing; restore it from a backup"
            ))
        };
        let content = self.store.get_blob(self.id.tenant(), blob).await;
        let content = content.map_err(|error| self.failure(error))?;
        let content = content.ok_or_else(missing)?;
        let parsed = unblock(move || Ok(serde_json::from_slice::<InheritedRun>(&content)?)).await;
        let run = parsed.map_err(|error| self.failure(error))?.run;
        self.state().timeline.inherit(run).ok_or_else(missing)
    }

    fn apply(&self, position: u64, change: Change) -> Result<()> {
        let applied = self.state().timeline.apply(position, change);
        applied.ok_or_else(|| {
            self.damage(format!(
                "an entry before entry {position} is missing; restore the log from a backup"
            ))
        })
    }

    pub async fn is_empty(&self) -> bool {
        self.end.lock().await.position == 0
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for earlier appends, and checks whether one that failed was stored after all.
    pub async fn writer(self: &Arc<Self>) -> Result<Writer> {
        let mut end = self.end.clone().lock_owned().await;
        if end.in_doubt.is_some() {
            let found = self.store.load(&self.id, end.position).await;
            let found = found.map_err(|error| self.failure(error))?;
            if let Some((line, change)) = end.in_doubt.take()
                && found.first() == Some(&line)
            {
                self.apply(end.position, change)?;
                end.position += 1;
            }
        }
        self.state().withdrawing.clear();
        Ok(Writer {
            log: self.clone(),
            end,
        })
    }

    pub async fn append(self: &Arc<Self>, change: Change) -> Result<()> {
        self.writer().await?.append(change).await
    }

    /// An error of the store's or the journal's, without secrets.
    pub fn failure(&self, error: impl Into<StoreError>) -> ConversationError {
        let error = error.into();
        if matches!(error, StoreError::Conflict) {
            self.has_other_writer.store(true, Ordering::Relaxed);
        }
        if self.has_other_writer.load(Ordering::Relaxed) {
            return ConversationError::OtherWriter;
        }
        let kind = match &error {
            StoreError::Io(error) => error.kind(),
            _ => io::ErrorKind::Other,
        };
        let cause = error.to_string();
        let cause = self.redactor.without_registered(&cause);
        ConversationError::Store(io::Error::new(kind, cause))
    }

    fn damage(&self, cause: impl Display) -> ConversationError {
        let cause = format!("{}: {cause}", self.id);
        self.failure(io::Error::new(io::ErrorKind::InvalidData, cause))
    }
}

impl Writer {
    /// The append goes on if this future is dropped, so the timeline never falls behind the store.
    pub async fn append(self, change: Change) -> Result<()> {
        let log = self.log.clone();
        let appended = tokio::spawn(self.write(change)).await;
        appended.map_err(|error| log.failure(io::Error::from(error)))?
    }

    async fn write(mut self, change: Change) -> Result<()> {
        let log = &self.log;
        let position = self.end.position;
        let state = log.state().timeline.state_after(&change);
        let record = Record {
            conversation: Default::default(),
            session_id: (position == 0).then(|| log.session_id.clone()),
            change,
        };
        let line = serde_json::to_string(&record);
        let line = line.map_err(|error| log.failure(io::Error::from(error)))?;
        match log.store.append(&log.id, position, state, &line).await {
            Ok(()) => {
                self.end.position += 1;
                log.apply(position, record.change)
            }
            Err(StoreError::Conflict) => Err(log.failure(StoreError::Conflict)),
            Err(error) => {
                self.end.in_doubt = Some((line, record.change));
                Err(log.failure(error))
            }
        }
    }
}

impl State {
    /// The positions of the pending messages that are neither taken nor being withdrawn, oldest first.
    pub fn unclaimed(&self) -> impl Iterator<Item = u64> {
        let positions = self.timeline.pending.keys().copied();
        positions.filter(|it| !self.takes.contains(it) && !self.withdrawing.contains(it))
    }
}
