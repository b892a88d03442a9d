//! Recording a real provider's answers, and giving them again offline.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use crate::provider::{
    ErrorKind, ModelInfo, OnDelta, Provider, ProviderError, Rate, Reply, Request, Settings,
};
use crate::stored::lines::{LineFile, Queued, read_lines};
use crate::stored::version::RecordingVersion;
use crate::stored::with_path;
use crate::text::Redactor;

/// One line of a recording.
#[derive(Debug, Serialize, Deserialize)]
struct Exchange {
    version: RecordingVersion,
    request: Fingerprint,
    answer: Result<Reply, ProviderError>,
    /// A run compacts its history to fit the window, and must do so alike when replayed.
    #[serde(skip_serializing_if = "Option::is_none")]
    context_window: Option<u64>,
    /// A hard budget is kept by these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    rates: Vec<Rate>,
}

/// Writes each answer of a real provider to a file, for [`Replay`] to give again offline.
///
/// The file holds the model's replies, with registered secrets masked, and of the requests only hashes.
#[derive(Debug)]
pub struct Recorder<P> {
    inner: P,
    file: Queued<LineFile>,
    redactor: Mutex<Redactor>,
}

impl<P: Provider> Recorder<P> {
    /// Starts a recording. It refuses a file that already holds one.
    pub fn create(inner: P, path: impl AsRef<Path>) -> io::Result<Self> {
        let file = LineFile::open(path.as_ref(), |_| {
            Err("the file is not empty; delete it to record again".into())
        });
        Ok(Self {
            inner,
            file: Queued::new(file.map_err(with_path(path.as_ref()))?),
            redactor: Mutex::default(),
        })
    }

    fn masked(&self, exchange: &Exchange) -> io::Result<Vec<u8>> {
        let redactor = self.redactor.lock().unwrap_or_else(PoisonError::into_inner);
        self.inner.register_secrets(&redactor);
        let mut json = serde_json::to_value(exchange)?;
        redactor.mask_registered_in_json(&mut json["answer"]);
        Ok(serde_json::to_vec(&json)?)
    }
}

#[async_trait]
impl<P: Provider> Provider for Recorder<P> {
    async fn complete(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ProviderError> {
        let answer = self.inner.complete(request, on_delta).await;
        let ModelInfo {
            context_window,
            rates,
            ..
        } = self.inner.info(request.settings);
        let exchange = Exchange {
            version: RecordingVersion::default(),
            request: Fingerprint::of(request),
            answer,
            context_window,
            rates,
        };
        let write = async {
            let line = self.masked(&exchange)?;
            self.file.with(|file| file.append(line)).await
        };
        write
            .await
            .map_err(|error| permanent(format!("the recording could not be written: {error}")))?;
        exchange.answer
    }

    fn info(&self, settings: &Settings) -> ModelInfo {
        self.inner.info(settings)
    }

    fn register_secrets(&self, redactor: &Redactor) {
        self.inner.register_secrets(redactor);
        *self.redactor.lock().unwrap_or_else(PoisonError::into_inner) = redactor.clone();
    }
}

/// Gives the answers that a [`Recorder`] wrote, in order, and fails on a request that differs from the recorded one.
///
/// Tools get reworded between releases, so the text of results counts only in a recording that this release made.
#[derive(Debug)]
pub struct Replay {
    exchanges: Mutex<VecDeque<Exchange>>,
    compares_requests: bool,
}

impl Replay {
    /// Reads a recording.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let mut exchanges = VecDeque::new();
        let keep = |line: &[u8]| {
            exchanges.push_back(
                serde_json::from_slice(line)
                    .map_err(|error| format!("not a recording: {error}"))?,
            );
            Ok(())
        };
        File::open(&path)
            .and_then(|file| read_lines(&file, keep))
            .map_err(with_path(path.as_ref()))?;
        Ok(Self {
            exchanges: Mutex::new(exchanges),
            compares_requests: true,
        })
    }

    /// Answers whatever is asked, for tools whose results hold times or temporary paths.
    #[must_use]
    pub fn ignoring_requests(self) -> Self {
        Self {
            compares_requests: false,
            ..self
        }
    }
}

#[async_trait]
impl Provider for Replay {
    async fn complete(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ProviderError> {
        let next = self
            .exchanges
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .pop_front();
        let exchange = next.ok_or_else(|| {
            permanent("the recording has no more answers; record it again".into())
        })?;
        match exchange.request.first_difference(request) {
            Some(part) if self.compares_requests => Err(permanent(format!(
                "the request differs from the recorded one in its {part}; record again, or use `ignoring_requests`"
            ))),
            _ => exchange
                .answer
                .inspect(|reply| super::stream(reply, on_delta)),
        }
    }

    fn info(&self, _: &Settings) -> ModelInfo {
        let exchanges = self
            .exchanges
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let next = exchanges.front();
        ModelInfo {
            context_window: next.and_then(|next| next.context_window),
            rates: next.map(|next| next.rates.clone()).unwrap_or_default(),
            ..super::test_double("replay")
        }
    }
}

fn permanent(message: String) -> ProviderError {
    ProviderError::new(ErrorKind::Permanent, message)
}
