//! Follows a growing file.

use std::error::Error;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::time::{Duration, SystemTime};

use agent_core::event::{Envelope, StatusMachine};

use super::position::{Trail, read_at};
use super::{Counts, Position, Relay, Timers};

/// The most that one poll reads, which bounds a batch.
const CHUNK: u64 = 256 << 10;

/// What one poll found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Batch {
    /// The new envelopes, in order.
    pub envelopes: Vec<Envelope>,
    /// Where to resume once they are delivered.
    pub position: Position,
    /// What has been read and skipped so far.
    pub counts: Counts,
    /// Whether there was nothing more to read, so that the next poll can wait.
    pub caught_up: bool,
}

/// Why a [`Tailer`] stopped. Resuming from the last delivered position loses nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TailError {
    /// The file exists and cannot be read.
    #[error("cannot read {}: {source}", path.display())]
    #[non_exhaustive]
    Read {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The host's sink refused a batch.
    #[error("cannot publish envelopes: {0}")]
    Sink(#[source] Box<dyn Error + Send + Sync>),
}

/// Follows one session's file from its start, and turns it into envelopes.
///
/// It waits for a file that does not exist yet and for a line that is half written. A truncated file is read
/// again from its start. A rotated one is read to its end, and then its successor is.
#[derive(Debug)]
pub struct Tailer {
    path: PathBuf,
    relay: Relay,
    poll_interval: Duration,
    file: Option<File>,
    trail: Trail,
    /// The end of the last whole record.
    position: Position,
    resuming: bool,
}

impl Tailer {
    /// A tailer for the file at `path`, which is not opened until the first poll.
    pub fn new(path: impl Into<PathBuf>, relay: Relay) -> Self {
        let path = path.into();
        Self {
            relay: relay.with_source(&path),
            path,
            poll_interval: Timers::default().poll,
            file: None,
            trail: Trail::default(),
            position: Position::start(),
            resuming: false,
        }
    }

    /// A tailer that carries on the run which gave `position`, under the same wrapper session id.
    ///
    /// Its first poll silently reads up to that point again, to recover open calls and the like, and then
    /// announces the status. A file that has been replaced since is published from its start.
    pub fn resume(path: impl Into<PathBuf>, relay: Relay, position: Position) -> Self {
        let relay = relay.with_envelopes(|builder| {
            builder
                .with_wrapper_session_id(&position.wrapper_session_id)
                .with_next_seq(position.next_seq)
        });
        Self {
            position,
            resuming: true,
            ..Self::new(path, relay)
        }
    }

    /// Sets the timers, including those of the relay's status machine. Call it before the first poll.
    #[must_use]
    pub fn with_timers(mut self, timers: Timers) -> Self {
        self.poll_interval = timers.poll;
        self.relay.machine = StatusMachine::new()
            .with_idle_after(timers.idle_after)
            .with_heartbeat(timers.heartbeat);
        self
    }

    /// Gives every batch that has envelopes to `sink`, until `stop` completes. Returns where to resume.
    ///
    /// It reads on tokio's blocking pool, and no further while the sink is busy.
    pub async fn follow<Sent, E>(
        mut self,
        mut sink: impl FnMut(Batch) -> Sent,
        stop: impl Future,
    ) -> Result<Position, TailError>
    where
        Sent: Future<Output = Result<(), E>>,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        let mut stop = pin!(stop);
        let path = self.path.clone();
        loop {
            let polled =
                tokio::task::spawn_blocking(move || (self.poll(SystemTime::now()), self)).await;
            let (batch, tailer) = polled.map_err(|error| TailError::Read {
                path: path.clone(),
                source: error.into(),
            })?;
            self = tailer;
            let batch = batch?;
            let position = batch.position.clone();
            let caught_up = batch.caught_up;
            if !batch.envelopes.is_empty() {
                sink(batch)
                    .await
                    .map_err(|error| TailError::Sink(error.into()))?;
            }
            let pause = async {
                if caught_up {
                    tokio::time::sleep(self.poll_interval).await;
                }
            };
            tokio::select! {
                biased;
                _ = &mut stop => return Ok(position),
                () = pause => {}
            }
        }
    }

    /// Reads the next piece of the file, or ticks if there is none. This blocks: it is for hosts with a loop
    /// of their own. After an error, polling again carries on where it was.
    pub fn poll(&mut self, now: SystemTime) -> Result<Batch, TailError> {
        let (envelopes, caught_up) = self.advance(now).map_err(|source| TailError::Read {
            path: self.path.clone(),
            source,
        })?;
        self.relay
            .envelopes
            .wrapper_session_id()
            .clone_into(&mut self.position.wrapper_session_id);
        self.position.next_seq = self.relay.envelopes.next_seq();
        Ok(Batch {
            envelopes,
            position: self.position.clone(),
            counts: self.relay.mapper.counts(),
            caught_up,
        })
    }

    fn advance(&mut self, now: SystemTime) -> io::Result<(Vec<Envelope>, bool)> {
        if self.resuming {
            let Some(file) = self.open()? else {
                return Ok(self.tick(now));
            };
            self.catch_up(&file, now)?;
            self.resuming = false;
            // A heartbeat sent after the position was saved used the next sequence number. Announcing the status
            // takes that number again, so that a receiver that drops repeats loses no event.
            return Ok((vec![self.relay.announce(now)], false));
        }
        if let Some(envelopes) = self.read(now)? {
            return Ok((envelopes, false));
        }
        if let Some(file) = self.open()? {
            let is_same = self.trail.is_in(&file)?;
            self.file = Some(file);
            if !is_same {
                return Ok((self.restart(now), false));
            }
            if let Some(envelopes) = self.read(now)? {
                return Ok((envelopes, false));
            }
        }
        Ok(self.tick(now))
    }

    fn tick(&mut self, now: SystemTime) -> (Vec<Envelope>, bool) {
        (self.relay.tick(now).into_iter().collect(), true)
    }

    fn open(&self) -> io::Result<Option<File>> {
        // Opening a named pipe would block until it had a writer.
        let opened = self
            .path
            .metadata()
            .and_then(|metadata| match metadata.is_file() {
                true => File::open(&self.path),
                false => Err(io::Error::other("only a regular file can be followed")),
            });
        match opened {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Relays the next piece of the open file, unless that has ended or been rewritten.
    fn read(&mut self, now: SystemTime) -> io::Result<Option<Vec<Envelope>>> {
        let Some(file) = &self.file else {
            return Ok(None);
        };
        let bytes = read_at(file, self.trail.offset, CHUNK)?;
        // Checking after the read also catches a rewrite during it.
        if bytes.is_empty() || !self.trail.is_in(file)? {
            return Ok(None);
        }
        let envelopes = self.relay.push(&bytes, now);
        match (bytes.len() as u64).checked_sub(self.relay.mapper.unfinished()) {
            Some(whole) => {
                let (whole, rest) = bytes.split_at(whole as usize);
                self.trail.extend(whole);
                self.commit();
                self.trail.extend(rest);
            }
            None => self.trail.extend(&bytes),
        }
        Ok(Some(envelopes))
    }

    /// Ends the old file, whose last line will get no line break now.
    fn restart(&mut self, now: SystemTime) -> Vec<Envelope> {
        let envelopes = self.relay.push_last(&[], now);
        self.relay.mapper.restart();
        self.trail = Trail::default();
        self.commit();
        envelopes
    }

    /// Rebuilds what the earlier run knew, which keeps mappers' state out of the stored format.
    fn catch_up(&mut self, file: &File, now: SystemTime) -> io::Result<()> {
        let end = self.position.offset;
        if file.metadata()?.len() >= end
            && Trail::of(file, end)?.fingerprint() == self.position.fingerprint
        {
            while self.trail.offset < end {
                let bytes = read_at(file, self.trail.offset, CHUNK.min(end - self.trail.offset))?;
                if bytes.is_empty() {
                    break;
                }
                self.relay.push(&bytes, now);
                self.trail.extend(&bytes);
            }
            self.relay.push_last(&[], now);
        }
        self.relay.envelopes = self
            .relay
            .envelopes
            .clone()
            .with_next_seq(self.position.next_seq);
        self.commit();
        Ok(())
    }

    fn commit(&mut self) {
        self.position.offset = self.trail.offset;
        self.position.fingerprint = self.trail.fingerprint();
    }
}
