//! What the driver's errors mean, and how they are worded.

use std::fmt::Display;
use std::io::{self, ErrorKind};

use sqlx::postgres::PgConnectOptions;

/// Whether a statement that failed is sent again.
#[derive(PartialEq)]
pub(super) enum Retry {
    No,
    OnAnyConnection,
    OnAnotherConnection,
}

pub(super) fn retry_after(error: &sqlx::Error) -> Retry {
    match error {
        sqlx::Error::Io(error) => match error.kind() {
            // These are how a bad certificate, or one that cannot be read, shows.
            ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::PermissionDenied => {
                Retry::No
            }
            _ => Retry::OnAnotherConnection,
        },
        sqlx::Error::Database(error) => match &*error.code().unwrap_or_default() {
            // A serialization failure, a deadlock, or the host's `lock_timeout`.
            "40001" | "40P01" | "55P03" => Retry::OnAnyConnection,
            // The server is read-only, as after a failover.
            "25006" => Retry::OnAnotherConnection,
            // The connection failed, or the server is stopping or starting.
            code if code.starts_with("08") || code.starts_with("57P") => Retry::OnAnotherConnection,
            _ => Retry::No,
        },
        _ => Retry::No,
    }
}

pub(super) fn describe(error: &sqlx::Error) -> String {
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
