//! Sends statements through the pool, again if a connection is lost, until a deadline.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::time::Duration;

use sqlx::postgres::{PgArguments, PgConnectOptions, PgRow};
use sqlx::{Decode, PgPool, Postgres, Row, Type};
use tokio::time::{Instant, sleep, timeout};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// Both parts of a key must fit in a row of an index, which holds some 2,700 bytes.
const MAX_KEY_BYTES: usize = 1000;
/// As for a line of a journal in a file. Postgres takes no message of 1 GiB.
const MAX_VALUE_BYTES: usize = 512 << 20;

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
    NoConnection,
    NoAnswer,
    Driver(sqlx::Error),
}

impl Database {
    /// The rows of a statement, which must be safe to repeat: a lost connection does not say whether it was committed.
    pub async fn fetch<'q>(&self, statement: impl Fn() -> Statement<'q>) -> io::Result<Vec<PgRow>> {
        let started = Instant::now();
        let time_left = || self.timeout.saturating_sub(started.elapsed());
        let mut pause = FIRST_PAUSE;
        loop {
            let cause = match self.attempt(&statement, time_left).await {
                Ok(rows) => return Ok(rows),
                Err(Failure::Driver(error)) if !may_pass(&error) => {
                    return Err(driver_error(&self.pool.connect_options(), &error));
                }
                Err(Failure::NoConnection | Failure::Driver(sqlx::Error::PoolTimedOut)) => {
                    "it is down or unreachable, or all of the pool's connections are busy".into()
                }
                Err(Failure::NoAnswer) => "it does not answer".into(),
                Err(Failure::Driver(error)) => describe(&error),
            };
            // An attempt with next to no time would only hide this cause behind its own timeout.
            if time_left() <= pause * 2 {
                let cause = format!(
                    "gave up within {:?}: {cause}; what was stored before stands, so try again once it is back",
                    self.timeout
                );
                return Err(self.error(ErrorKind::TimedOut, cause));
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn attempt<'q>(
        &self,
        statement: impl Fn() -> Statement<'q>,
        time_left: impl Fn() -> Duration,
    ) -> Result<Vec<PgRow>, Failure> {
        let acquired = timeout(time_left(), self.pool.acquire()).await;
        let acquired = acquired.map_err(|_| Failure::NoConnection)?;
        let mut connection = acquired.map_err(Failure::Driver)?;
        // A connection can die in silence, so one gets only half of the time.
        let patience = time_left().min(self.timeout / 2);
        let failure = match timeout(patience, statement().fetch_all(&mut *connection)).await {
            Ok(Ok(rows)) => return Ok(rows),
            Ok(Err(error)) => Failure::Driver(error),
            Err(_) => Failure::NoAnswer,
        };
        // The pool would wait for ever on a silent connection, and would keep one to a demoted primary.
        drop(connection.detach());
        Err(failure)
    }

    pub fn error(&self, kind: ErrorKind, cause: impl Display) -> io::Error {
        error_at(&self.pool.connect_options(), kind, cause)
    }
}

/// Whether another attempt, on another connection, could succeed.
fn may_pass(error: &sqlx::Error) -> bool {
    match error {
        // These are how a bad certificate, or one that cannot be read, shows.
        sqlx::Error::Io(error) => !matches!(
            error.kind(),
            ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::PermissionDenied
        ),
        sqlx::Error::Database(error) => error.code().is_some_and(|code| {
            let is_disconnected = code.starts_with("08") || code.starts_with("57P");
            let has_lost_race = matches!(&*code, "40001" | "40P01" | "55P03");
            let is_standby = code == "25006";
            is_disconnected || has_lost_race || is_standby
        }),
        sqlx::Error::PoolTimedOut => true,
        _ => false,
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

pub(super) fn column<'r, T>(row: &'r PgRow, name: &str) -> io::Result<T>
where
    T: Decode<'r, Postgres> + Type<Postgres>,
{
    row.try_get(name).map_err(damage)
}

/// A column of UTF-8 that is kept as `bytea`.
pub(super) fn text(row: &PgRow, name: &str) -> io::Result<String> {
    String::from_utf8(column(row, name)?).map_err(damage)
}

pub(super) fn damage(cause: impl Display) -> io::Error {
    let cause = format!("a row in Postgres is damaged: {cause}; restore it from a backup");
    io::Error::new(ErrorKind::InvalidData, cause)
}

/// A count or a position as Postgres takes it. No table reaches the largest.
pub(super) fn bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(super) fn check_key(what: &str, key: &str) -> io::Result<()> {
    check_size(what, key.len(), MAX_KEY_BYTES)
}

pub(super) fn check_value(what: &str, value: &[u8]) -> io::Result<()> {
    check_size(what, value.len(), MAX_VALUE_BYTES)
}

fn check_size(what: &str, bytes: usize, limit: usize) -> io::Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    let cause = format!("{what} of {bytes} bytes is too long to store; keep it to {limit}");
    Err(io::Error::new(ErrorKind::InvalidInput, cause))
}
