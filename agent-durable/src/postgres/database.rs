//! Sends statements through the pool, again if a connection is lost, until a deadline.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::time::Duration;

use sqlx::postgres::{PgArguments, PgConnectOptions, PgRow};
use sqlx::{PgPool, Postgres};
use tokio::time::{Instant, sleep, timeout};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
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
    pub pool: PgPool,
    pub timeout: Duration,
}

/// Why one attempt failed.
enum Failure {
    /// The connection that the pool gave is of no use, and has been closed.
    BadConnection(String),
    Transient(String),
    Permanent(io::Error),
}

/// What an error of the driver's says of another attempt.
#[derive(PartialEq)]
enum Remedy {
    None,
    Repeat,
    Reconnect,
}

impl Database {
    /// The rows of a statement, which must be safe to repeat: a lost connection does not say whether it was committed.
    pub async fn fetch<'q>(&self, statement: impl Fn() -> Statement<'q>) -> io::Result<Vec<PgRow>> {
        let started = Instant::now();
        let time_left = || self.timeout.saturating_sub(started.elapsed());
        // A connection can die in silence, so no wait gets more than half of the time.
        let patience = || time_left().min(self.timeout / 2);
        let mut pause = FIRST_PAUSE;
        loop {
            let (cause, is_next_at_hand) = match self.attempt(&statement, patience).await {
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
            if !is_next_at_hand {
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }

    async fn attempt<'q>(
        &self,
        statement: impl Fn() -> Statement<'q>,
        patience: impl Fn() -> Duration,
    ) -> Result<Vec<PgRow>, Failure> {
        let mut connection = match timeout(patience(), self.pool.acquire()).await {
            Ok(Ok(connection)) => connection,
            Err(_) | Ok(Err(sqlx::Error::PoolTimedOut)) => {
                let cause = "it is down or unreachable, or all of the pool's connections are busy";
                return Err(Failure::Transient(cause.into()));
            }
            Ok(Err(error)) => return Err(self.failure(&error)),
        };
        let cause = match timeout(patience(), statement().fetch_all(&mut *connection)).await {
            Ok(Ok(rows)) => return Ok(rows),
            Ok(Err(error)) if remedy(&error) == Remedy::Reconnect => describe(&error),
            Ok(Err(error)) => return Err(self.failure(&error)),
            Err(_) => "it does not answer".into(),
        };
        // The pool would wait for ever on a silent connection, and would keep one to a demoted primary.
        drop(connection.detach());
        Err(Failure::BadConnection(cause))
    }

    fn failure(&self, error: &sqlx::Error) -> Failure {
        match remedy(error) {
            Remedy::None => Failure::Permanent(driver_error(&self.pool.connect_options(), error)),
            Remedy::Repeat | Remedy::Reconnect => Failure::Transient(describe(error)),
        }
    }

    pub fn error(&self, kind: ErrorKind, cause: impl Display) -> io::Error {
        error_at(&self.pool.connect_options(), kind, cause)
    }
}

fn remedy(error: &sqlx::Error) -> Remedy {
    match error {
        sqlx::Error::Io(error) => match error.kind() {
            // These are how a bad certificate, or one that cannot be read, shows.
            ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::PermissionDenied => {
                Remedy::None
            }
            _ => Remedy::Reconnect,
        },
        sqlx::Error::Database(error) => match &*error.code().unwrap_or_default() {
            // A serialization failure, a deadlock, or the host's `lock_timeout`.
            "40001" | "40P01" | "55P03" => Remedy::Repeat,
            // The server is read-only, as after a failover.
            "25006" => Remedy::Reconnect,
            // The connection failed, or the server is stopping or starting.
            code if code.starts_with("08") || code.starts_with("57P") => Remedy::Reconnect,
            _ => Remedy::None,
        },
        _ => Remedy::None,
    }
}

fn describe(error: &sqlx::Error) -> String {
    match error {
        // The driver would add a line number in the server's own source.
        sqlx::Error::Database(error) => error.message().to_owned(),
        other => other.to_string(),
    }
}

pub(super) fn driver_error(options: &PgConnectOptions, error: &sqlx::Error) -> io::Error {
    let kind = match error {
        sqlx::Error::Io(error) => error.kind(),
        _ => ErrorKind::Other,
    };
    error_at(options, kind, describe(error))
}

/// Names the server by its address alone, as the options hold the password.
pub(super) fn error_at(
    options: &PgConnectOptions,
    kind: ErrorKind,
    cause: impl Display,
) -> io::Error {
    let host = match options.get_socket() {
        Some(folder) => folder.to_string_lossy(),
        None => options.get_host().into(),
    };
    let port = options.get_port();
    io::Error::new(kind, format!("Postgres at {host}:{port}: {cause}"))
}
