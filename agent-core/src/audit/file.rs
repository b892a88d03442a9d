use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use super::chain::{Chain, ChainHead};
use super::{AuditRecord, AuditSink};
use crate::stored::{ends_mid_line, naming, open_private, unblock};

/// Appends each record to a file as one line of JSON. Clones share the file.
///
/// Keep the file outside the jail, where the agent cannot rewrite it. Opening it blocks.
#[derive(Debug, Clone)]
pub struct JsonLinesSink(Arc<Mutex<Log>>);

#[derive(Debug)]
enum Log {
    Plain(File),
    Chained(Chain),
}

impl JsonLinesSink {
    /// Opens or creates a log of bare [`AuditRecord`]s, which several writers may share.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let file = open_private(path.as_ref()).map_err(naming(path.as_ref()))?;
        Ok(Self(Arc::new(Mutex::new(Log::Plain(file)))))
    }

    /// Opens or creates a log in which each record is tied to the one before by SHA-256, and synced to disk.
    ///
    /// It has one writer at a time, and this call blocks while it reads the log through.
    /// [`verify_chain`](super::verify_chain) checks it.
    pub fn open_chained(path: impl AsRef<Path>) -> io::Result<Self> {
        let chain = Chain::open(path.as_ref()).map_err(naming(path.as_ref()))?;
        Ok(Self(Arc::new(Mutex::new(Log::Chained(chain)))))
    }

    /// The end of the chain, or `None` for a plain log. Store it elsewhere to detect a rewritten or shortened log.
    pub async fn head(&self) -> Option<ChainHead> {
        let sink = self.clone();
        let head = unblock(move || match &*sink.log() {
            Log::Plain(_) => Ok(None),
            Log::Chained(chain) => Ok(Some(chain.head().clone())),
        });
        head.await.ok().flatten()
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl AuditSink for JsonLinesSink {
    async fn record(&self, record: &AuditRecord) -> io::Result<()> {
        let (sink, json) = (self.clone(), serde_json::value::to_raw_value(record)?);
        unblock(move || match &mut *sink.log() {
            Log::Chained(chain) => chain.append(&json),
            Log::Plain(file) => {
                let fresh_line = if ends_mid_line(file, file.metadata()?.len())? {
                    "\n"
                } else {
                    ""
                };
                file.write_all(format!("{fresh_line}{json}\n").as_bytes())
            }
        })
        .await
    }
}
