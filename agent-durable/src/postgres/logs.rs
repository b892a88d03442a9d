//! Logs: a row for each, whose length an append compares and raises, and a row for each entry.

use std::io;

use agent_core::store::{LogId, LogInfo, LogState, Query, StoreError};
use serde_json::Value;
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, query};
use uuid::Uuid;

use super::database::{Database, Statement, durably};
use super::values::{bigint, check_key, check_value, column, damage, text};

const CREATE: &str = concat!(
    "WITH log AS (
        INSERT INTO agent_logs (tenant, name, state, length) SELECT $1, $2, $4, 1 WHERE ",
    durably!(),
    " ON CONFLICT DO NOTHING RETURNING id
    )
    INSERT INTO agent_entries (log, position, token, entry) SELECT id, $3, $5, $6 FROM log RETURNING true"
);

const EXTEND: &str = concat!(
    "WITH log AS (
        UPDATE agent_logs SET length = length + 1, state = $4, updated_at = now()
        WHERE tenant = $1 AND name = $2 AND length = $3 AND ",
    durably!(),
    " RETURNING id
    )
    INSERT INTO agent_entries (log, position, token, entry) SELECT id, $3, $5, $6 FROM log RETURNING true"
);

const FIND_OWN: &str = "
    SELECT length = position + 1 AS is_last FROM agent_logs JOIN agent_entries ON log = id
    WHERE tenant = $1 AND name = $2 AND position = $3 AND token = $4";

const LOAD: &str = "
    SELECT length, entry FROM agent_logs LEFT JOIN agent_entries ON log = id AND position >= $3
    WHERE tenant = $1 AND name = $2 ORDER BY position";

const FIND: &str = "SELECT id FROM agent_logs WHERE tenant = $1 AND name = $2";

const DELETE: &str = concat!("DELETE FROM agent_logs WHERE id = $1 AND ", durably!());

/// A statement whose first two parameters name `log`.
fn about<'q>(log: &LogId, sql: &'static str) -> Statement<'q> {
    query(sql)
        .bind(log.tenant().as_bytes())
        .bind(log.name().as_bytes())
}

pub(super) async fn append(
    database: &Database,
    log: &LogId,
    position: u64,
    state: LogState,
    entry: &str,
) -> Result<(), StoreError> {
    check_key("a tenant", log.tenant())?;
    check_key("a log's name", log.name())?;
    check_value("an entry", entry.as_bytes())?;
    let sql = if position == 0 { CREATE } else { EXTEND };
    let position = bigint(position);
    let state = name_of(state)?;
    let token = Uuid::new_v4().into_bytes();
    let append = || {
        about(log, sql)
            .bind(position)
            .bind(&state)
            .bind(token)
            .bind(entry.as_bytes())
    };
    if !database.fetch(append).await?.is_empty() {
        return Ok(());
    }

    // The position may have gone to an attempt of this very append whose answer was lost. This is a statement of its own,
    // as the one above cannot see what was committed while it waited.
    let find_own = || about(log, FIND_OWN).bind(position).bind(token);
    match database.fetch(find_own).await?.first() {
        None => Err(StoreError::Conflict),
        Some(own) if column(own, "is_last")? => Ok(()),
        // Success would let this writer make a call in a run that it has lost, and `Conflict` says that nothing changed.
        Some(_) => {
            let cause = "the entry is stored, but another writer has since taken the log further; load it again";
            Err(io::Error::new(io::ErrorKind::ResourceBusy, cause).into())
        }
    }
}

pub(super) async fn load(database: &Database, log: &LogId, from: u64) -> io::Result<Vec<String>> {
    let from = bigint(from);
    let rows = database.fetch(|| about(log, LOAD).bind(from)).await?;
    let length: i64 = rows.first().map_or(Ok(0), |row| column(row, "length"))?;
    if length <= from {
        return Ok(Vec::new());
    }
    if bigint(rows.len()) != length - from {
        return Err(damage("an entry of the log is missing"));
    }
    rows.into_iter().map(|row| text(&row, "entry")).collect()
}

pub(super) async fn list(database: &Database, wanted: &Query) -> io::Result<Vec<LogInfo>> {
    // A condition that is left out, rather than made optional in SQL, lets a cached plan use the index.
    let by_state = match wanted.state {
        Some(_) => "state = $1",
        None => "true",
    };
    let by_id = match (&wanted.tenant, &wanted.after) {
        (None, None) => "true",
        (None, Some(_)) => "(tenant, name) > ($3, $4)",
        (Some(_), None) => "tenant = $2",
        (Some(tenant), Some(after)) if tenant == after.tenant() => "tenant = $2 AND name > $4",
        (Some(_), Some(_)) => "tenant = $2 AND $2 > $3",
    };
    let sql = format!(
        "SELECT tenant, name, state FROM agent_logs WHERE {by_state} AND {by_id} ORDER BY tenant, name LIMIT $5"
    );
    let state = wanted.state.map(name_of).transpose()?;
    let after = wanted.after.as_ref();
    let list = || {
        query(AssertSqlSafe(sql.as_str()))
            .bind(&state)
            .bind(wanted.tenant.as_deref().map(str::as_bytes))
            .bind(after.map(|after| after.tenant().as_bytes()))
            .bind(after.map(|after| after.name().as_bytes()))
            .bind(bigint(wanted.limit))
    };
    database.fetch(list).await?.iter().map(info_of).collect()
}

/// It goes by the row's id, so that a repeat cannot remove a new log of the same name.
pub(super) async fn delete(database: &Database, log: &LogId) -> io::Result<()> {
    for row in database.fetch(|| about(log, FIND)).await? {
        let id: i64 = column(&row, "id")?;
        database.fetch(|| query(DELETE).bind(id)).await?;
    }
    Ok(())
}

fn info_of(row: &PgRow) -> io::Result<LogInfo> {
    let id = LogId::new(text(row, "tenant")?, text(row, "name")?);
    let state = serde_json::from_value(Value::String(column(row, "state")?));
    Ok(LogInfo::new(id, state.unwrap_or(LogState::Unreadable)))
}

fn name_of(state: LogState) -> io::Result<String> {
    Ok(serde_json::from_value(serde_json::to_value(state)?)?)
}
