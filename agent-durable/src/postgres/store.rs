//! The store that a host holds.

use std::io;
use std::time::Duration;

use agent_core::async_trait;
use agent_core::store::{BlobId, LogId, LogInfo, LogState, Query, Store, StoreError};

use super::audit::PostgresSink;
use super::database::Database;
use super::{blobs, connect, logs, schema};

/// Keeps logs and blobs in tables named `agent_*`, which it finds by the `search_path`. Clones share a pool of connections.
///
/// It holds a connection only for the length of a statement. One whose connection is lost is sent again, and an append
/// is stored once however often that happens.
///
/// A tenant and a log's name may each be 1,000 bytes, and an entry or a blob 512 MiB. All of them may hold NUL.
#[derive(Debug, Clone)]
pub struct PostgresStore(Database);

impl PostgresStore {
    /// Connects, and creates or upgrades the tables if need be. Replicas may do that at the same time. It fails at once if
    /// the server refuses it. Tables of a newer release are an error, and are left as they are.
    ///
    /// `url` is `postgres://USER:PASSWORD@HOST:PORT/DATABASE`, and what it leaves out comes from the `PG*` environment
    /// variables and `~/.pgpass`. Across a network, add `?sslmode=verify-full`, and `&sslrootcert=FILE` for a private
    /// authority: as with `psql`, the default uses TLS if it is offered and checks no certificate.
    pub async fn connect(url: &str) -> io::Result<Self> {
        let database = Database::new(connect::checked_options(url).await?);
        schema::migrate(&database).await?;
        Ok(Self(database))
    }

    /// Gives the store a new pool, of up to this many connections. The default is 10, the least 1 and the most 10,000.
    #[must_use]
    pub fn with_max_connections(self, connections: u32) -> Self {
        Self(self.0.with_max_connections(connections.clamp(1, 10_000)))
    }

    /// Sets how long a statement may take in all, with its waits for a connection and its repeats. The default is 30
    /// seconds. One that is unanswered for half of that is sent again on another connection.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.0.timeout = timeout;
        self
    }

    /// A sink with the same pool and timeout.
    pub fn audit_sink(&self) -> PostgresSink {
        PostgresSink(self.0.clone())
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn append(
        &self,
        log: &LogId,
        position: u64,
        state: LogState,
        entry: &str,
    ) -> Result<(), StoreError> {
        logs::append(&self.0, log, position, state, entry).await
    }

    async fn load(&self, log: &LogId, from: u64) -> Result<Vec<String>, StoreError> {
        Ok(logs::load(&self.0, log, from).await?)
    }

    async fn list(&self, query: &Query) -> Result<Vec<LogInfo>, StoreError> {
        Ok(logs::list(&self.0, query).await?)
    }

    async fn delete(&self, log: &LogId) -> Result<(), StoreError> {
        Ok(logs::delete(&self.0, log).await?)
    }

    async fn put_blob(&self, tenant: &str, content: &[u8]) -> Result<BlobId, StoreError> {
        Ok(blobs::put(&self.0, tenant, content).await?)
    }

    async fn get_blob(&self, tenant: &str, id: &BlobId) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(blobs::get(&self.0, tenant, id).await?)
    }

    async fn delete_blob(&self, tenant: &str, id: &BlobId) -> Result<(), StoreError> {
        Ok(blobs::delete(&self.0, tenant, id).await?)
    }
}
