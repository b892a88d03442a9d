//! Brings the tables up to this release's version.

use std::io;

use sqlx::query;

use super::database::Database;
use super::values::column;

/// Each is safe to repeat and to race. One that has been released is never edited.
const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];

/// It only reads if the tables are current, so a role that cannot create tables can use them.
pub(super) async fn migrate(database: &Database) -> io::Result<()> {
    let version = version(database).await?;
    let Some(missing) = MIGRATIONS.get(version..) else {
        let cause = format!(
            "the `agent_` tables have schema version {version}, and this release reads up to {}; open them with a \
             newer release",
            MIGRATIONS.len()
        );
        return Err(database.error(io::ErrorKind::InvalidData, cause));
    };
    for &migration in missing {
        let applied = database.fetch(|| query(migration)).await;
        applied.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot create the tables: {error}"))
        })?;
    }
    Ok(())
}

async fn version(database: &Database) -> io::Result<usize> {
    let table = || query("SELECT WHERE to_regclass('agent_migrations') IS NOT NULL");
    if database.fetch(table).await?.is_empty() {
        return Ok(0);
    }
    let latest = || query("SELECT version FROM agent_migrations ORDER BY version DESC LIMIT 1");
    let rows = database.fetch(latest).await?;
    let version: i32 = rows.first().map_or(Ok(0), |row| column(row, "version"))?;
    Ok(version.try_into().unwrap_or(0))
}
