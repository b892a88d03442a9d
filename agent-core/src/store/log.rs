//! How logs are named and found.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Names a log. Ids are ordered by the bytes of their tenant, and then of their name.
///
/// Every store takes any text of up to 80 bytes, but for NUL, as either part. A host with one tenant may leave that
/// empty.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LogId {
    tenant: String,
    name: String,
}

impl LogId {
    /// The log `name` of `tenant`.
    pub fn new(tenant: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            tenant: tenant.into(),
            name: name.into(),
        }
    }

    /// Whose it is.
    pub fn tenant(&self) -> &str {
        &self.tenant
    }

    /// What tells it from that tenant's others.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for LogId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the log {:?} of tenant {:?}", self.name, self.tenant)
    }
}

/// Where the work in a log stands, as of its last entry. It serializes as its name in lower case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LogState {
    /// It is being driven, or needs a driver.
    Running,
    /// A call waits for a person.
    Waiting,
    /// Nothing is left to do.
    Ended,
    /// Only in a listing: the log is damaged or of a newer format, and loading it says which.
    Unreadable,
}

/// One row of a listing.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogInfo {
    /// The log.
    pub id: LogId,
    /// Its state.
    pub state: LogState,
}

impl LogInfo {
    /// A row, for a store to return.
    pub fn new(id: LogId, state: LogState) -> Self {
        Self { id, state }
    }
}

/// Which logs to list. The default is the first 1,000 of any tenant, in any state.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Query {
    /// Only this tenant's.
    pub tenant: Option<String>,
    /// Only those in this state.
    pub state: Option<LogState>,
    /// Only those that come after this one, which is the last of the page before.
    pub after: Option<LogId>,
    /// The most to return.
    pub limit: usize,
}

impl Default for Query {
    fn default() -> Self {
        Self {
            tenant: None,
            state: None,
            after: None,
            limit: 1000,
        }
    }
}

impl Query {
    /// Sets [`tenant`](Self::tenant).
    #[must_use]
    pub fn with_tenant(mut self, tenant: impl Into<String>) -> Self {
        self.tenant = Some(tenant.into());
        self
    }

    /// Sets [`state`](Self::state).
    #[must_use]
    pub fn with_state(mut self, state: LogState) -> Self {
        self.state = Some(state);
        self
    }

    /// Sets [`after`](Self::after).
    #[must_use]
    pub fn with_after(mut self, last: LogId) -> Self {
        self.after = Some(last);
        self
    }

    /// Sets [`limit`](Self::limit).
    #[must_use]
    pub fn with_limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }

    pub(super) fn admits_id(&self, id: &LogId) -> bool {
        self.admits_tenant(&id.tenant) && self.after.as_ref().is_none_or(|last| id > last)
    }

    pub(super) fn admits_tenant(&self, tenant: &str) -> bool {
        self.tenant.as_ref().is_none_or(|wanted| wanted == tenant)
    }

    pub(super) fn admits_state(&self, state: LogState) -> bool {
        self.state.is_none_or(|wanted| wanted == state)
    }
}
