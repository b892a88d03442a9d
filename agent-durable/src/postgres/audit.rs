//! Audit records: a row for each.

use std::io;
use std::time::Duration;

use agent_core::audit::AuditRecord;
use agent_core::{AuditSink, async_trait};
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, query};
use uuid::Uuid;

use super::database::{Database, durably};
use super::values::{bigint, check_value, column, damage};

const INSERT: &str = concat!(
    "INSERT INTO agent_audit (token, tenant, run, record) SELECT $1, $2, $3, $4 WHERE ",
    durably!(),
    " ON CONFLICT DO NOTHING"
);

/// Keeps audit records in the table `agent_audit`. It comes from [`audit_sink`](super::PostgresStore::audit_sink).
///
/// A record is stored once, however often it has to be sent. A call waits for that up to the store's
/// [timeout](super::PostgresStore::with_timeout), so a restart of the server loses none.
#[derive(Debug, Clone)]
pub struct PostgresSink(pub(super) Database);

impl PostgresSink {
    /// The first records that `wanted` admits, by their numbers.
    ///
    /// A number is taken just before its record is committed, so a reader at the very end may see a later one first.
    pub async fn records(&self, wanted: &AuditQuery) -> io::Result<Vec<AuditRow>> {
        let by_tenant = match wanted.tenant {
            Some(_) => "sha256(tenant) = sha256($1)",
            None => "true",
        };
        let by_run = match wanted.run {
            Some(_) => "sha256(run) = sha256($2)",
            None => "true",
        };
        let sql = format!(
            "SELECT number, record FROM agent_audit WHERE {by_tenant} AND {by_run} AND number > $3
            ORDER BY number LIMIT $4"
        );
        let select = || {
            query(AssertSqlSafe(sql.as_str()))
                .bind(wanted.tenant.as_deref().map(str::as_bytes))
                .bind(wanted.run.as_deref().map(str::as_bytes))
                .bind(bigint(wanted.after))
                .bind(bigint(wanted.limit))
        };
        let rows = self.0.fetch(select).await?;
        rows.iter().map(AuditRow::of).collect()
    }
}

#[async_trait]
impl AuditSink for PostgresSink {
    async fn record(&self, record: &AuditRecord) -> io::Result<()> {
        let json = serde_json::to_vec(record)?;
        check_value("an audit record", &json)?;
        let token = Uuid::new_v4().into_bytes();
        let insert = || {
            query(INSERT)
                .bind(token)
                .bind(record.tenant.as_deref().map(str::as_bytes))
                .bind(record.run.as_deref().map(str::as_bytes))
                .bind(&json)
        };
        self.0.fetch(insert).await?;
        Ok(())
    }

    fn timeout(&self) -> Duration {
        // A moment longer, as the database's own error names the cause.
        self.0.timeout.saturating_add(Duration::from_secs(1))
    }
}

/// One stored record.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct AuditRow {
    /// Its place in the table. Numbers rise, with gaps.
    pub number: u64,
    /// The record.
    pub record: AuditRecord,
}

impl AuditRow {
    fn of(row: &PgRow) -> io::Result<Self> {
        let number: i64 = column(row, "number")?;
        let record = serde_json::from_slice(column(row, "record")?);
        Ok(Self {
            number: number.try_into().map_err(damage)?,
            record: record.map_err(|error| damage(format!("audit record {number}: {error}")))?,
        })
    }
}

/// Which records to read. The default is the first 1,000 of any tenant and run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AuditQuery {
    tenant: Option<String>,
    run: Option<String>,
    after: u64,
    limit: usize,
}

impl Default for AuditQuery {
    fn default() -> Self {
        Self {
            tenant: None,
            run: None,
            after: 0,
            limit: 1000,
        }
    }
}

impl AuditQuery {
    /// Only those of this tenant's [`TenantScope`](agent_core::TenantScope)s.
    #[must_use]
    pub fn with_tenant(mut self, tenant: impl Into<String>) -> Self {
        self.tenant = Some(tenant.into());
        self
    }

    /// Only those of the run with this [id](agent_core::run::Run::id).
    #[must_use]
    pub fn with_run(mut self, id: impl Into<String>) -> Self {
        self.run = Some(id.into());
        self
    }

    /// Only those after this [number](AuditRow::number), which is the last of the page before.
    #[must_use]
    pub fn with_after(mut self, number: u64) -> Self {
        self.after = number;
        self
    }

    /// Sets the most to return.
    #[must_use]
    pub fn with_limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }
}
