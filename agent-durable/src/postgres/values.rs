//! What goes into a row, and what comes out of one.

use std::fmt::Display;
use std::io::{self, ErrorKind};

use sqlx::postgres::PgRow;
use sqlx::{Decode, Postgres, Row, Type};

/// Both parts of a key must fit in a row of an index, which holds some 2,700 bytes.
const MAX_KEY_BYTES: usize = 1000;
/// As for a line of a journal in a file. Postgres takes no message of 1 GiB.
const MAX_VALUE_BYTES: usize = 512 << 20;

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
