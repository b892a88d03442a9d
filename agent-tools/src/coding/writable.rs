//! Keeps the agent's folders apart from the host's store and audit logs.

use std::path::{Path, PathBuf};

use agent_jail::fs::Jail;
use agent_jail::process::{Guarantee, Reach, ReachError, Sandbox};

use super::error::CodingError;

/// Where the agent can write.
#[derive(Debug, Clone)]
pub(super) struct Writable {
    reach: Reach,
    /// The workspace and the write grants.
    places: Vec<PathBuf>,
}

impl Writable {
    pub fn of(jail: &Jail, sandbox: Option<&Sandbox>) -> Self {
        let grants = sandbox.iter().flat_map(|it| it.spec().write_grants());
        let mut places = Vec::from_iter(grants.map(|grant| jail.root().join(grant)));
        let reach = match sandbox.filter(|it| it.report().enforces(Guarantee::Writes)) {
            Some(confining) => Reach::from(confining),
            // No place is sure to be safe, so only those that the agent was given are refused.
            None => {
                let granted = places.iter().flat_map(Jail::open);
                granted.fold(Reach::from(jail), |reach, folder| reach.and(&folder))
            }
        };
        places.push(jail.root().into());
        Self { reach, places }
    }

    /// Refuses an audit log that lies in one of these places. This blocks.
    pub fn check_audit_log(&self, path: &Path) -> Result<(), CodingError> {
        // A log that was just rotated away is judged by its folder. One that is a pipe, as `/dev/stderr` may be, passes.
        for step in path.ancestors().take(2) {
            if let Err(reason @ ReachError::Within { .. }) = self.reach.resolve_outside(step) {
                let path = path.to_owned();
                return Err(CodingError::AuditLog { path, reason });
            }
        }
        Ok(())
    }

    /// Refuses a store's folder that lies in one of these places, or that holds one. This blocks.
    pub fn check_apart_from(&self, store: &Path) -> Result<(), CodingError> {
        let store = self.reach.resolve_outside(store);
        let store = store.map_err(CodingError::Store)?;
        // Any name in the store's folder may be a tenant's, now or later.
        let mut places = self.places.iter().flat_map(|place| place.canonicalize());
        match places.find(|place| place.starts_with(&store)) {
            Some(path) => Err(CodingError::InsideStore { path, store }),
            None => Ok(()),
        }
    }
}
