//! Blobs: a row for each, under its tenant and its hash.

use std::io;

use agent_core::store::BlobId;
use sqlx::query;
use tokio::task::spawn_blocking;

use super::database::{Database, Statement, durably};
use super::values::{check_key, check_value, column, damage};

const PUT: &str = concat!(
    "INSERT INTO agent_blobs (tenant, id, content) SELECT $1, $2, $3 WHERE ",
    durably!(),
    " ON CONFLICT DO NOTHING"
);

const GET: &str = "SELECT content FROM agent_blobs WHERE tenant = $1 AND id = $2";

const DELETE: &str = concat!(
    "DELETE FROM agent_blobs WHERE tenant = $1 AND id = $2 AND ",
    durably!()
);

/// A statement whose first two parameters name a blob.
fn about<'q>(tenant: &str, id: &BlobId, sql: &'static str) -> Statement<'q> {
    query(sql).bind(tenant.as_bytes()).bind(id.as_str())
}

pub(super) async fn put(database: &Database, tenant: &str, content: &[u8]) -> io::Result<BlobId> {
    check_key("a tenant", tenant)?;
    check_value("a blob", content)?;
    let copy = content.to_vec();
    let id = spawn_blocking(move || BlobId::of(&copy)).await?;
    let put = || about(tenant, &id, PUT).bind(content);
    database.fetch(put).await?;
    Ok(id)
}

pub(super) async fn get(
    database: &Database,
    tenant: &str,
    id: &BlobId,
) -> io::Result<Option<Vec<u8>>> {
    let Some(row) = database.fetch(|| about(tenant, id, GET)).await?.pop() else {
        return Ok(None);
    };
    let id = id.clone();
    spawn_blocking(move || {
        let content: Vec<u8> = column(&row, "content")?;
        if BlobId::of(&content) != id {
            return Err(damage(format!("the blob {id} does not match its hash")));
        }
        Ok(Some(content))
    })
    .await?
}

pub(super) async fn delete(database: &Database, tenant: &str, id: &BlobId) -> io::Result<()> {
    database.fetch(|| about(tenant, id, DELETE)).await?;
    Ok(())
}
