//! The sink that writes to a file.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;

use super::chain::{Chain, ChainHead};
use super::plain::Plain;
use super::{AuditRecord, AuditSink};
use crate::stored::{unblock, with_path};

/// Appends each record to a file as one line of JSON. Clones share the file.
///
/// Keep the file outside the jail, where the agent cannot rewrite it. Opening it blocks.
#[derive(Debug, Clone)]
pub struct JsonLinesSink {
    path: Arc<PathBuf>,
    log: Arc<Mutex<Log>>,
}

#[derive(Debug)]
enum Log {
    Plain(Plain),
    Chained(Chain),
    /// A chain that is opened for each record.
    SharedChain,
}

impl JsonLinesSink {
    /// Opens or creates a log of bare [`AuditRecord`]s, which any number of processes may share.
    ///
    /// If the file is renamed, as by `logrotate`, the next record starts a new one.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::new(path.as_ref(), |path| Plain::open(path).map(Log::Plain))
    }

    /// Opens or creates a log in which each record is tied to the one before by SHA-256, and synced to disk.
    ///
    /// It has one writer at a time, and this call blocks while it reads the log through.
    /// [`verify_chain`](super::verify_chain) checks it.
    pub fn open_chained(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::new(path.as_ref(), |path| Chain::open(path).map(Log::Chained))
    }

    /// Like [`open_chained`](Self::open_chained), for any number of processes on one machine.
    ///
    /// They take turns by a file beside the log, whose name ends in `.head`. It also holds the chain's end, so if
    /// the log is renamed, as by `logrotate`, the chain goes on in a new file.
    pub fn open_chained_shared(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::new(path.as_ref(), |path| {
            Chain::with_shared_lock(path, |_| Ok(Log::SharedChain))
        })
    }

    fn new(path: &Path, open: impl FnOnce(&Path) -> io::Result<Log>) -> io::Result<Self> {
        let absolute = std::path::absolute(path).map_err(with_path(path))?;
        let log = open(&absolute).map_err(with_path(path))?;
        Ok(Self {
            path: Arc::new(absolute),
            log: Arc::new(Mutex::new(log)),
        })
    }

    /// The end of the chain, or `None` for a plain log or one that cannot be read. Store it elsewhere to detect a
    /// rewritten or shortened log.
    pub async fn head(&self) -> Option<ChainHead> {
        let head =
            self.with_log(|log, path| log.with_chain(path, |chain| Ok(chain.head().clone())));
        head.await.ok().flatten()
    }

    /// Moves the log to `to`, which must be a new name on the same file system, and goes on in an empty file.
    ///
    /// Those who share the log follow. A chain continues, and this returns its head at the end of the old file;
    /// [`verify_rotated_chain`](super::verify_rotated_chain) checks across files.
    pub async fn rotate(&self, to: impl Into<PathBuf>) -> io::Result<Option<ChainHead>> {
        let to = to.into();
        self.with_log(move |log, path| match log {
            Log::Plain(plain) => plain.rotate(&to).map(|()| None),
            chained => chained.with_chain(path, |chain| chain.rotate(&to)),
        })
        .await
    }

    async fn with_log<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Log, &Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let Self { path, log } = self.clone();
        unblock(move || {
            let mut log = log.lock().unwrap_or_else(PoisonError::into_inner);
            job(&mut log, &path).map_err(with_path(&path))
        })
        .await
    }
}

impl Log {
    fn with_chain<T>(
        &mut self,
        path: &Path,
        job: impl FnOnce(&mut Chain) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        match self {
            Self::Plain(_) => Ok(None),
            Self::Chained(chain) => job(chain).map(Some),
            Self::SharedChain => Chain::with_shared_lock(path, job).map(Some),
        }
    }
}

#[async_trait]
impl AuditSink for JsonLinesSink {
    async fn record(&self, record: &AuditRecord) -> io::Result<()> {
        let json = serde_json::value::to_raw_value(record)?;
        let is_start = record.is_start;
        self.with_log(move |log, path| match log {
            // The call is about to run, so its record must be on disk first.
            Log::Plain(plain) if is_start => plain.append(&json).and_then(|()| plain.sync()),
            Log::Plain(plain) => plain.append(&json),
            chained => chained
                .with_chain(path, |chain| chain.append(&json))
                .map(drop),
        })
        .await
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.path)
    }
}
