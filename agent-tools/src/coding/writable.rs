//! Keeps the agent's folders apart from the host's store and audit logs.

use std::path::Path;

use agent_jail::fs::Jail;
use agent_jail::process::{Reach, ReachError, Sandbox};

use super::error::CodingError;

/// Where the agent can write.
#[derive(Debug, Clone)]
pub(super) struct Writable(Reach);

impl Writable {
    pub fn of(jail: &Jail, sandbox: Option<&Sandbox>) -> Self {
        let reach = sandbox.into_iter().fold(Reach::from(jail), Reach::and);
        // Where writes are a gap no place is sure to be safe, and the host has accepted that.
        Self(reach.ignoring_gaps())
    }

    /// Refuses an audit log that lies in one of these places. This blocks.
    pub fn check_audit_log(&self, path: &Path) -> Result<(), CodingError> {
        // A log that does not exist is judged by the nearest folder that does. So is a pipe, as `/dev/stderr` may be.
        let from_here = Path::new(".").join(path);
        for step in from_here.ancestors() {
            match self.0.resolve_outside(step) {
                Ok(_) => break,
                Err(ReachError::Io(_)) => {}
                Err(reason) => {
                    let path = path.to_owned();
                    return Err(CodingError::AuditLog { path, reason });
                }
            }
        }
        Ok(())
    }

    /// Refuses a store's folder that lies in one of these places, or that holds one. This blocks.
    pub fn check_apart_from(&self, store: &Path) -> Result<(), CodingError> {
        let store = self.0.resolve_outside(store);
        let store = store.map_err(CodingError::Store)?;
        // Any name in the store's folder may be a tenant's, now or later.
        let mut places = self.0.places().flat_map(Path::canonicalize);
        match places.find(|place| place.starts_with(&store)) {
            Some(path) => Err(CodingError::InsideStore { path, store }),
            None => Ok(()),
        }
    }
}
