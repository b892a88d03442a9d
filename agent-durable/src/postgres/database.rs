//! Sends statements through the pool, again if a connection is lost, until a deadline.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::{PgPool, Postgres};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep, timeout};

use super::error::{Retry, describe, driver_error, error_at, retry_after};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_MAX_CONNECTIONS: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub(super) type Statement<'q> = sqlx::query::Query<'q, Postgres, PgArguments>;

/// An SQL condition that always holds, and makes its statement wait for the disk even where the host has turned that off.
macro_rules! durably {
    () => {
        "CASE current_setting('synchronous_commit')
            WHEN 'off' THEN set_config('synchronous_commit', 'on', true) = 'on' ELSE true END"
    };
}
pub(super) use durably;

#[derive(Debug, Clone)]
pub(super) struct Database {
    pool: PgPool,
    /// A new pool spawns a task, and a host may ask for one outside the runtime.
    runtime: Handle,
    pub timeout: Duration,
}

/// Why one attempt failed.
enum Failure {
    /// The connection that the pool gave is of no use, and has been closed.
    BadConnection(String),
    Transient(String),
    Permanent(io::Error),
}

impl Database {
    pub fn new(options: PgConnectOptions) -> Self {
        Self {
            pool: new_pool(options, DEFAULT_MAX_CONNECTIONS),
            runtime: Handle::current(),
            timeout: DEFAULT_TIMEOUT,
        }
    }

    pub fn with_max_connections(mut self, max_connections: u32) -> Self {
        let options = PgConnectOptions::clone(&self.pool.connect_options());
        let runtime = self.runtime.clone();
        let _context = runtime.enter();
        self.pool = new_pool(options, max_connections);
        self
    }

    /// The rows of a statement, which must be safe to repeat: a lost connection does not say whether it was committed.
    pub async fn fetch<'q>(&self, statement: impl Fn() -> Statement<'q>) -> io::Result<Vec<PgRow>> {
        let started = Instant::now();
        let time_left = || self.timeout.saturating_sub(started.elapsed());
        // A connection can die in silence, so no wait gets more than half of the time.
        let longest_wait = || time_left().min(self.timeout / 2);
        let mut pause = FIRST_PAUSE;
        loop {
            let (cause, has_idle_connection) = match self.attempt(&statement, longest_wait).await {
                Ok(rows) => return Ok(rows),
                Err(Failure::BadConnection(cause)) => (cause, self.pool.num_idle() > 0),
                Err(Failure::Transient(cause)) => (cause, false),
                Err(Failure::Permanent(error)) => return Err(error),
            };
            // An attempt with next to no time would only hide this cause behind its own timeout.
            if time_left() <= pause * 2 {
                let cause = format!(
                    "gave up within {:?}: {cause}; what was stored before stands, so try again once it is back",
                    self.timeout
                );
                return Err(self.error(ErrorKind::TimedOut, cause));
            }
            // A restart leaves the pool full of dead connections, and a pause for each could use up the time.
            if !has_idle_connection {
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }

    async fn attempt<'q>(
        &self,
        statement: impl Fn() -> Statement<'q>,
        longest_wait: impl Fn() -> Duration,
    ) -> Result<Vec<PgRow>, Failure> {
        let connection = match timeout(longest_wait(), self.pool.acquire()).await {
            Ok(Ok(connection)) => connection,
            Err(_) | Ok(Err(sqlx::Error::PoolTimedOut)) => {
                let cause = "it is down or unreachable, or all of the pool's connections are busy";
                return Err(Failure::Transient(cause.into()));
            }
            Ok(Err(error)) => return Err(self.failure(&error)),
        };
        let mut guard = CloseOnDrop::default();
        let connection = guard.0.insert(connection);
        let fetch = statement().fetch_all(&mut **connection);
        match timeout(longest_wait(), fetch).await {
            Err(_) => Err(Failure::BadConnection("it does not answer".into())),
            Ok(Err(error)) if retry_after(&error) == Retry::OnAnotherConnection => {
                Err(Failure::BadConnection(describe(&error)))
            }
            Ok(answer) => {
                guard.give_back();
                answer.map_err(|error| self.failure(&error))
            }
        }
    }

    fn failure(&self, error: &sqlx::Error) -> Failure {
        if retry_after(error) == Retry::No {
            return Failure::Permanent(driver_error(&self.pool.connect_options(), error));
        }
        Failure::Transient(describe(error))
    }

    pub fn error(&self, kind: ErrorKind, cause: impl Display) -> io::Error {
        error_at(&self.pool.connect_options(), kind, cause)
    }
}

/// Closes the connection unless it is given back, also when the caller drops its future.
///
/// The pool would wait for ever on a silent connection, and would keep one to a demoted primary.
#[derive(Default)]
struct CloseOnDrop(Option<PoolConnection<Postgres>>);

impl CloseOnDrop {
    fn give_back(mut self) {
        self.0 = None;
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        drop(self.0.take().map(PoolConnection::detach));
    }
}

fn new_pool(options: PgConnectOptions, max_connections: u32) -> PgPool {
    PgPoolOptions::new()
        .max_connections(max_connections)
        // A statement that meets a dead connection is sent again, so testing each one first would only cost a round trip.
        .test_before_acquire(false)
        .connect_lazy_with(options)
}
